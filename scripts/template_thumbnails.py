"""The templates' thumbnails. They show what goes in, or a diagram; the one result among them is labelled."""

from collections.abc import Callable

from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from flux_core import Pipeline, find_text
from flux_core.bundled import DEMO, FONTS
from flux_core.picture_files import read_picture
from flux_core.pictures import to_bytes
from flux_core.sampling.schedule import BASE_SHIFT, MAX_SHIFT, schedule, shift_for
from flux_core.text.find import parse_pairs
from flux_core.text.preview import numbered_preview
from flux_core.text.regions import parse_regions

from .template_graphs import PAIRS, REGIONS

_SIDE, _SAVED_SIDE = 800, 400  # drawn large and reduced, for smooth lines
_ART = 512
_GROUND, _INK, _FAINT, _ACCENT = "#171a2e", "#ffffff", "#aab0d0", "#3d9bff"


def _write(picture: Image.Image, place: tuple[int, int], text: str, size: int, colour: str, anchor: str = "mm") -> None:
    font = ImageFont.truetype(FONTS / "LiberationSans-Regular.ttf", size)
    ImageDraw.Draw(picture).text(place, text, colour, font, anchor)


def _poster() -> Tensor:
    return read_picture(DEMO / "demo.png").pixels


def _as_picture(pixels: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(pixels[0]))


def _miniature_result() -> Image.Image:
    return _as_picture(Pipeline.demo().edit(_poster(), parse_regions(REGIONS), "gold text", steps=4).image)


def _boxes() -> Image.Image:
    return _as_picture(numbered_preview(_poster(), parse_regions(REGIONS)))


def _found() -> Image.Image:
    return _as_picture(numbered_preview(_poster(), find_text(_poster(), parse_pairs(PAIRS))))


def _painted() -> Image.Image:
    picture = _as_picture(_poster())
    for region in parse_regions(REGIONS):
        ImageDraw.Draw(picture, "RGBA").rounded_rectangle((region.polygon[0], region.polygon[2]), 28, "#ff70b0a0")
    return picture


def _table() -> Image.Image:
    picture = Image.new("RGB", (_ART, _ART), "#f4f5fa")
    rows = [("image", "find", "text"), *((f"{n:03}.jpg", f"¥{n}99", f"¥{n}49") for n in range(1, 6))]
    for row, cells in enumerate(rows):
        ImageDraw.Draw(picture).line((0, 85 * row, _ART, 85 * row), "#c5c9dd", 2)
        for x, cell in zip((28, 230, 380), cells, strict=True):
            _write(picture, (x, 85 * row + 43), cell, 38, _GROUND if row else "#1670d6", "lm")
    return picture


def _curve(steps: int, shift: float) -> Image.Image:
    picture = Image.new("RGB", (_ART, _ART), "#222744")
    draw = ImageDraw.Draw(picture)
    sigmas = schedule(steps, shift, 1.0).tolist()
    points = [(56 + 400 * step / steps, 456 - 400 * sigma) for step, sigma in enumerate(sigmas)]
    draw.line(points, _ACCENT, 5, "curve")
    for x, y in points:
        draw.ellipse((x - 7, y - 7, x + 7, y + 7), _INK)
    _write(picture, (56, 456), f"{steps} steps", 44, _FAINT, "ls")
    return picture


def _noised() -> Image.Image:
    picture = _as_picture(_poster())
    noise = Image.effect_noise((_ART // 8, _ART // 8), 70).resize(picture.size, Image.Resampling.NEAREST)
    return Image.composite(noise.convert("RGB"), picture, Image.linear_gradient("L").rotate(90).resize(picture.size))


# By the number that starts a template's name: the picture, the title, and what the picture is.
_CARDS: dict[str, tuple[Callable[[], Image.Image], str, str]] = {
    "1": (_miniature_result, "Try it now", "painted by the toy miniature, not by FLUX"),
    "2": (_boxes, "Draw a box and type", "the boxes and their glyph guide"),
    "3": (_painted, "Paint a mask", "the picture with its painted areas"),
    "4": (_boxes, "12 GB card: fp8", "the boxes and their glyph guide"),
    "5": (_found, "Find and replace", "what was found, with its glyph guide"),
    "6": (_table, "A table of edits", "CSV or XLSX"),
    "7": (lambda: _curve(28, shift_for(4096, BASE_SHIFT, MAX_SHIFT)), "FLUX.1 dev", "its noise schedule"),
    "8": (lambda: _curve(4, 0), "FLUX.1 schnell", "its noise schedule"),
    "9": (_noised, "Image to image", "the starting picture and its noise"),
}


def thumbnail(name: str) -> Image.Image:
    art, title, legend = _CARDS[name.split()[0]]
    card = Image.new("RGB", (_SIDE, _SIDE), _GROUND)
    card.paste(art(), ((_SIDE - _ART) // 2, 170))
    _write(card, (_SIDE // 2, 112), title, 64, _INK)
    _write(card, (_SIDE // 2, 724), legend, 36, _FAINT)
    return card.resize((_SAVED_SIDE, _SAVED_SIDE), Image.Resampling.LANCZOS)
