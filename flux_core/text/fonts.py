"""Which font draws each character, and the refusal when none can."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from fontTools.ttLib import TTFont
from PIL import ImageFont, features

from ..bundled import FONTS
from ..errors import FluxError
from .scripts import JOINERS, clusters, first_shaped

FONT_SUFFIXES = (".ttf", ".otf", ".ttc")
MEASURING_SIZE = 1024
# Of the free fonts, the first two come closest to the training font in width and stroke.
_BUNDLED = (
    "LiberationSans-Regular.ttf",
    "DroidSansFallback.ttf",
    "NotoSansCJK-Signs.otf",
    "NotoSansArabic-Regular.ttf",
    "NotoSansThai-Regular.ttf",
    "NotoSansDevanagari-Regular.ttf",
)


@dataclass(frozen=True)
class Face:
    """A font file. Its time of change is part of every cache key, so a replaced file is read again."""

    path: str
    changed: int = 0


Faces = tuple[Face, ...]
_FALLBACKS = tuple(Face(str(FONTS / name)) for name in _BUNDLED)


def find_fonts(folders: Iterable[str | Path]) -> dict[str, Path]:
    """The font files in and below the folders, by their relative names. An earlier folder wins."""
    found: dict[str, Path] = {}
    for folder in map(Path, folders):
        for path in sorted(folder.rglob("*")):
            if path.suffix.lower() in FONT_SUFFIXES and path.is_file():
                found.setdefault(path.relative_to(folder).as_posix(), path)
    return found


def faces_for(font: str | Path | None) -> Faces:
    """The fonts to try for each character: the user's own, then the bundled ones."""
    if font is None:
        return _FALLBACKS
    try:
        face = Face(os.fspath(font), Path(font).stat().st_mtime_ns)
    except (OSError, TypeError, ValueError) as error:
        raise FluxError(f"Cannot find the font {font}. Give the path of a .ttf, .otf or .ttc file.") from error
    _code_points(face)
    return (face, *_FALLBACKS)


@lru_cache(maxsize=1)
def can_shape() -> bool:
    return bool(features.check("raqm"))


@lru_cache(maxsize=128)
def sized_font(face: Face, size: int, shaped: bool = False) -> ImageFont.FreeTypeFont:
    # The basic engine is on every machine, so the trained scripts come out the same everywhere.
    engine = ImageFont.Layout.RAQM if shaped else ImageFont.Layout.BASIC
    return ImageFont.FreeTypeFont(face.path, size, layout_engine=engine)


@lru_cache(maxsize=32)
def _code_points(face: Face) -> frozenset[int]:
    try:
        sized_font(face, MEASURING_SIZE)
        with Path(face.path).open("rb") as file:
            font = TTFont(file, fontNumber=0, lazy=True)
            # Numbering the glyphs spares fontTools from working out tens of thousands of names.
            font.setGlyphOrder(list(map(str, range(font["maxp"].numGlyphs))))
            return frozenset(font.getBestCmap() or ())
    except Exception as error:  # a damaged font can raise nearly anything inside fontTools
        raise FluxError(
            f"Cannot use the font {face.path} ({error}). Give a .ttf, .otf or .ttc file with outlines."
        ) from error


@lru_cache(maxsize=65536)
def face_of(cluster: str, faces: Faces) -> Face | None:
    """The first font that has a character together with its marks."""
    needed = [c for c in cluster if c not in JOINERS]
    return next((face for face in faces if all(_draws(face, c) for c in needed)), None)


def _draws(face: Face, character: str) -> bool:
    if ord(character) not in _code_points(face) or unicodedata.category(character) == "Cc":
        return False
    # Display fonts often list characters for which they hold an empty outline.
    _, top, _, bottom = sized_font(face, MEASURING_SIZE).getbbox(character, anchor="ls")
    return character == " " or bottom > top


def check_characters(lines: Sequence[str], faces: Faces) -> None:
    """Refuse text that would come out as empty boxes or as unjoined letters."""
    missing = list(dict.fromkeys(c for line in lines for c in clusters(line) if face_of(c, faces) is None))
    if missing:
        more = f" and {len(missing) - 8} more" if len(missing) > 8 else ""
        raise FluxError(
            f"No font has {', '.join(map(_name, missing[:8]))}{more}. "
            "Take it out of the text, or choose a font that has it."
        )
    if (character := first_shaped("".join(lines))) and not can_shape():
        raise FluxError(
            f"{_name(character)} needs text shaping, which Pillow cannot do on this machine. Install FriBiDi "
            "(Linux: apt install libfribidi0; macOS: brew install fribidi; Windows: put fribidi.dll "
            "beside python.exe) and restart."
        )


def _name(cluster: str) -> str:
    codes = " + ".join(f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip() for c in cluster[:4])
    return f"{cluster} ({codes})" if cluster.isprintable() else codes
