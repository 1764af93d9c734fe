"""A place in a picture with the text to write there, and its JSON form."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .. import limits
from ..errors import FluxError
from ..options import DIRECTIONS, SPACINGS, check_choice, check_number
from .scripts import visible

Polygon = tuple[tuple[float, float], ...]

_EXAMPLE = '[{"text": "OPEN", "polygon": [[10, 10], [200, 10], [200, 60], [10, 60]]}]'
_FARTHEST = 1_000_000  # keeps fixed-point drawing inside 32 bits
_SPACING_RANGE = (-0.2, 10)


@dataclass(frozen=True, init=False)
class Region:
    """`text` goes inside `polygon`, whose points are pixel centres. A blank text erases.

    `spacing` is "auto" (spread out, as in training), "off" or extra ems between characters.
    `oriented` takes four corners as the text's top-left, top-right, bottom-right and bottom-left;
    without it their order means nothing. `holes` are polygons inside the region that stay as they are.
    """

    text: str
    polygon: Polygon
    direction: str
    spacing: str | float
    oriented: bool
    holes: tuple[Polygon, ...]

    def __init__(
        self,
        text: str,
        polygon: Any,
        direction: str = "auto",
        spacing: str | float = "auto",
        oriented: bool = False,
        holes: Sequence[Any] = (),
    ) -> None:
        if not isinstance(text, str):
            raise FluxError(f'The text is {text!r:.40}. Give it in quotes, or "" to erase.')
        limits.TEXT_LENGTH.check(len(text))
        check_choice("direction", direction, DIRECTIONS)
        if not isinstance(holes, list | tuple):
            raise FluxError(f"holes is {holes!r:.40}. Give a list of polygons.")
        points = _points(polygon)
        _check_orientation(points, oriented)
        vars(self).update(
            text=text,
            polygon=_outline(points),
            direction=direction,
            spacing=_spacing(spacing),
            oriented=oriented,
            holes=tuple(_outline(_points(hole)) for hole in holes),
        )

    def __hash__(self) -> int:
        return hash((self.text, self._outline_hash))

    @cached_property
    def _outline_hash(self) -> int:
        """Kept, because regions are cache keys and a painted outline has thousands of points."""
        return hash(self.polygon)

    @cached_property
    def lines(self) -> tuple[str, ...]:
        """The text as it is drawn: composed, split at line breaks, with plain spaces and no blank ends."""
        text = unicodedata.normalize("NFC", visible(self.text)).strip()
        return tuple("".join(" " if c.isspace() else c for c in line.strip()) for line in text.splitlines())


@contextmanager
def naming_region(index: int) -> Iterator[None]:
    try:
        yield
    except FluxError as error:
        raise FluxError(f"Region {index + 1}: {error}") from error


def _spacing(spacing: str | float) -> str | float:
    if isinstance(spacing, str) and spacing in SPACINGS:
        return spacing
    try:
        ems = float(str(spacing))  # a text widget or a table cell holds its number as a string
    except ValueError:
        raise FluxError(f"spacing is {spacing!r:.40}. Give auto, off or a number of ems, such as 0.1.") from None
    check_number("spacing", ems, *_SPACING_RANGE)
    return ems


def _points(polygon: Any) -> np.ndarray:
    try:
        points = np.array(polygon.tolist() if hasattr(polygon, "tolist") else polygon, np.float64)
    except (TypeError, ValueError, OverflowError):
        points = np.empty(0)
    if points.shape[1:] not in ((2,), (1, 2)) or len(points) < 3:
        raise FluxError(f"The polygon is {polygon!r:.80}. Give three or more [x, y] points, in pixels.")
    limits.POLYGON_POINTS.check(len(points))
    if not (np.abs(points) <= _FARTHEST).all():
        raise FluxError(f"The polygon has a point that is no number or lies past {_FARTHEST:,}. Give pixels.")
    points = points.reshape(-1, 2)
    return points[:-1] if len(points) > 3 and (points[0] == points[-1]).all() else points


def _outline(points: np.ndarray) -> Polygon:
    hull = cv2.convexHull(points.astype(np.float32), returnPoints=False).ravel().astype(int)
    if cv2.contourArea(points[hull].astype(np.float32)) <= 1:
        raise FluxError("The polygon encloses no area. Give its corners in pixels, not as shares of the picture.")
    if len(points) == len(hull) == 4 and not cv2.isContourConvex(points.astype(np.float32)):
        points = points[hull]  # corners listed row by row would draw a bow tie
    return tuple((x, y) for x, y in points.tolist())


def _check_orientation(points: np.ndarray, oriented: bool) -> None:
    if not isinstance(oriented, bool):
        raise FluxError(f"oriented is {oriented!r:.40}. Give true or false.")
    if oriented:
        corners = points.astype(np.float32)
        if len(corners) != 4 or not cv2.isContourConvex(corners) or cv2.contourArea(corners, oriented=True) <= 0:
            raise FluxError("An oriented region needs four convex corners, clockwise from the text's top-left.")


def parse_regions(json_text: str | bytes, direction: str = "auto", spacing: str | float = "auto") -> list[Region]:
    """Read regions JSON. `direction` and `spacing` serve the entries that do not give their own."""
    if not isinstance(json_text, str | bytes):
        raise FluxError(f"The regions are a {type(json_text).__name__}. Give JSON text such as {_EXAMPLE}")
    if not json_text.strip():
        return []
    try:
        entries = json.loads(json_text)
    except UnicodeDecodeError as error:
        raise FluxError("The regions are not UTF-8 text. Save the file as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise FluxError(f"The regions are not valid JSON ({error}). Write them like {_EXAMPLE}") from error
    if isinstance(entries, dict):
        entries = entries.get("regions", [entries])
    if not isinstance(entries, list):
        raise FluxError(f"The regions are {entries!r:.40}. Give a list such as {_EXAMPLE}")
    limits.REGIONS.check(len(entries))
    return [_region(number, entry, direction, spacing) for number, entry in enumerate(entries, 1)]


def _region(number: int, entry: Any, direction: str, spacing: str | float) -> Region:
    if not isinstance(entry, dict) or not {"text", "polygon"} <= entry.keys():
        raise FluxError(f'Region {number} needs the keys "text" and "polygon", as in {_EXAMPLE}')
    defaults: dict[str, Any] = {"direction": direction, "spacing": spacing, "oriented": False, "holes": ()}
    settings = {key: default if entry.get(key) is None else entry[key] for key, default in defaults.items()}
    with naming_region(number - 1):
        return Region(entry["text"], entry["polygon"], **settings)


def read_regions(path: str | Path, direction: str = "auto", spacing: str | float = "auto") -> list[Region]:
    try:
        return parse_regions(Path(path).read_bytes(), direction, spacing)
    except (OSError, ValueError) as error:
        raise FluxError(f"Cannot read the regions file {path} ({error}). Check the path.") from error
    except FluxError as error:
        raise FluxError(f"{path}: {error}") from error


def dump_regions(regions: Sequence[Region]) -> str:
    """Regions JSON, one region a line, without the keys that hold their default."""
    lines = [json.dumps(_entry(region), ensure_ascii=False) for region in regions]
    return "[\n" + ",\n".join(lines) + "\n]" if lines else "[]"


def _entry(region: Region) -> dict[str, Any]:
    def plain(polygon: Polygon) -> list[list[float]]:
        return [[int(value) if value.is_integer() else value for value in point] for point in polygon]

    optional = {
        "direction": region.direction != "auto",
        "spacing": region.spacing != "auto",
        "oriented": region.oriented,
    }
    entry = {"text": region.text, "polygon": plain(region.polygon)}
    entry |= {key: getattr(region, key) for key, is_set in optional.items() if is_set}
    return entry | ({"holes": [plain(hole) for hole in region.holes]} if region.holes else {})
