"""The glyph image: the new text as binary white strokes on black, which is what the model was trained on."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..options import check_number
from .fonts import faces_for, sized_font
from .layout import Layout, Strip, lay_out_all
from .regions import Region
from .shapes import PixelBox, common, extent, window
from .typeset import Run, Setting, ink_of

_RASTER_SIZES = (32, 64, 128, 256, 512)  # few, so that drawn characters can be reused
_INK, _HAIRLINE = 128, 64


def draw_glyphs(width: int, height: int, regions: Sequence[Region], font: Path | None = None) -> Tensor:
    """The regions' texts, white on black, as [1, H, W, 3] holding only 0 and 1."""
    layouts = lay_out_all(width, height, regions, faces_for(font))
    return draw_layouts(layouts, (0, 0, width, height), (width, height))


def draw_layouts(layouts: Iterable[Layout], box: PixelBox, size: tuple[int, int]) -> Tensor:
    """The same for the part `box` of the picture, drawn at `size`."""
    glyphs = np.zeros((1, size[1], size[0], 3), np.float32)  # unlike torch's zeros, these cost nothing until written
    for place, coverage in _tiles(layouts, box, size):
        glyphs[0][window(place)][_binary(coverage)] = 1
    return torch.from_numpy(glyphs)


def glyph_overlay(
    width: int, height: int, regions: Sequence[Region], font: Path | None, longest_side: int
) -> np.ndarray:
    """The same layout, smooth and no larger than `longest_side`, as uint8 [h, w] with 255 = ink."""
    layouts = lay_out_all(width, height, regions, faces_for(font))
    check_number("longest_side", longest_side, 1, whole=True)
    scale = min(1.0, longest_side / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    overlay = np.zeros(size[::-1], np.uint8)
    for place, coverage in _tiles(layouts, (0, 0, width, height), size):
        overlay[window(place)] = np.maximum(overlay[window(place)], coverage)
    return overlay


def scaling(x: float, y: float, left: float = 0, top: float = 0) -> np.ndarray:
    """The 3x3 map between pixel centres when a picture is cut at (left, top) and resized by (x, y)."""
    return np.array([[x, 0, (0.5 - left) * x - 0.5], [0, y, (0.5 - top) * y - 0.5], [0, 0, 1]])


def _binary(coverage: np.ndarray) -> np.ndarray:
    """Pixels that are half covered, and the crest of every stroke too thin for that."""
    padded = np.pad(coverage, 1)
    crest = (coverage >= padded[:-2, 1:-1]) & (coverage > padded[2:, 1:-1])
    crest |= (coverage >= padded[1:-1, :-2]) & (coverage > padded[1:-1, 2:])
    return (coverage >= _INK) | (crest & (coverage >= _HAIRLINE))


def _tiles(layouts: Iterable[Layout], box: PixelBox, size: tuple[int, int]) -> Iterable[tuple[PixelBox, np.ndarray]]:
    """Each strip's ink, 0..255, on a tile of its own, so that the work does not grow with the picture."""
    width, height = extent(box)
    to_output = scaling(size[0] / width, size[1] / height, *box[:2])
    for layout in layouts:
        for strip in layout.strips:
            left, top, right, bottom = strip.setting.ink
            ink = np.array([[[left, top], [right, top], [right, bottom], [left, bottom]]])
            corners = cv2.perspectiveTransform(ink, to_output @ strip.to_picture)[0]
            (x0, y0), (x1, y1) = np.floor(corners.min(axis=0)) - 1, np.ceil(corners.max(axis=0)) + 2
            place = common((int(x0), int(y0), int(x1), int(y1)), (0, 0, *size))
            if min(extent(place)):
                to_place = scaling(1, 1, *place[:2]) @ to_output
                yield place, _warped(strip, layout.em * size[0] / width, to_place, extent(place))


def _warped(strip: Strip, em: float, to_place: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    raster_size = next((candidate for candidate in _RASTER_SIZES if candidate >= 2 * em), _RASTER_SIZES[-1])
    flat, to_flat = _flat(strip.setting, raster_size)
    if raster_size > 1.5 * em:  # warping skips pixels, so average them first
        height, width = flat.shape
        smaller = max(1, round(width * 1.5 * em / raster_size)), max(1, round(height * 1.5 * em / raster_size))
        flat = cv2.resize(flat, smaller, interpolation=cv2.INTER_AREA)
        to_flat = scaling(smaller[0] / width, smaller[1] / height) @ to_flat
    return cv2.warpPerspective(flat, to_place @ strip.to_picture @ np.linalg.inv(to_flat), size)


def _flat(setting: Setting, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A setting drawn level at `size` pixels an em, and the map from its ems to that drawing's pixels."""
    left, top, right, bottom = setting.ink
    flat = np.zeros((math.ceil((bottom - top) * size) + 8, math.ceil((right - left) * size) + 8), np.uint8)
    for piece in setting.pieces:
        stamp = _stamp(piece.run, size)
        stamp = np.rot90(stamp, -1) if piece.turned else stamp
        x, y = (piece.x - left) * size, (piece.y - top) * size
        if not piece.turned:  # round the baseline and not the ink's top, so that all letters stand on one row
            bearing, rise = (edge * size for edge in ink_of(piece.run)[:2])
            x, y = round(x - bearing) + round(bearing), round(y - rise) + round(rise)
        x, y = round(x) + 1, round(y) + 1
        under = flat[y : y + stamp.shape[0], x : x + stamp.shape[1]]
        np.maximum(under, stamp, out=under)
    return flat, np.array([[size, 0, 2.5 - left * size], [0, size, 2.5 - top * size], [0, 0, 1]])


@lru_cache(maxsize=512)
def _stamp(run: Run, size: int) -> np.ndarray:
    """A run's ink with two pixels to spare on every side."""
    assert run.face is not None, "characters are checked before they are drawn"
    left, top, right, bottom = (edge * size for edge in ink_of(run))
    stamp = Image.new("L", (math.ceil(right - left) + 4, math.ceil(bottom - top) + 4))
    font = sized_font(run.face, size, run.direction is not None)
    ImageDraw.Draw(stamp).text((2 - round(left), 2 - round(top)), run.text, 255, font, "ls", direction=run.direction)
    return np.asarray(stamp)
