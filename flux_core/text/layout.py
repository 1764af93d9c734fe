"""Fit a region's text into the visible part of its shape, one strip per line, in the training data's style."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from .. import limits
from ..errors import FluxError
from ..options import check_number
from .fonts import Faces, check_characters
from .frames import frame, is_column, sides
from .regions import Region, naming_region
from .scripts import clusters, has_joined_script
from .shapes import bounds, common, meet, rings
from .typeset import COLUMN_PITCH, Box, Setting, set_text
from .wrapping import wrap

SMALLEST_EM = 5.0  # pixels; below this no letter keeps its shape
# In training the em is 0.8 of a line's box, and spare length is filled with whole spaces of 0.28 em.
_EM_SHARE, _SPACE = 0.8, 0.28
_INK_LENGTH, _INK_THICKNESS = 0.93, 0.9


@dataclass(frozen=True, eq=False)
class Strip:
    """One line or column. `to_picture` is the 3x3 perspective from its ems to the picture's pixels."""

    text: str
    setting: Setting
    to_picture: np.ndarray


@dataclass(frozen=True)
class Layout:
    strips: tuple[Strip, ...]
    em: float  # in the picture's pixels; infinite where there is nothing to write


def check_picture_size(width: int, height: int) -> None:
    check_number("width", width, 1, whole=True)
    check_number("height", height, 1, whole=True)
    limits.PICTURE_PIXELS.check(int(width) * int(height))


def lay_out_all(
    width: int, height: int, regions: Sequence[Region], faces: Faces, to_draw: Container[int] | None = None
) -> list[Layout]:
    """Every region's layout, or a refusal that names the region.

    Only the regions in `to_draw`, by default all, must have all their characters in the fonts.
    """
    check_picture_size(width, height)
    if not isinstance(regions, Sequence) or not all(isinstance(region, Region) for region in regions):
        raise FluxError(f"The regions are {regions!r:.60}. Give a list of Region(text, polygon).")
    limits.REGIONS.check(len(regions))
    layouts = []
    for index, region in enumerate(regions):
        with naming_region(index):
            if to_draw is None or index in to_draw:
                check_characters(region.lines, faces)
            layouts.append(lay_out(region, width, height, faces))
    return layouts


@lru_cache(maxsize=2048)
def lay_out(region: Region, width: int, height: int, faces: Faces) -> Layout:
    corners = frame(region)
    size = sides(corners)
    flat = np.array([[0, 0], [size[0], 0], size, [0, size[1]]], np.float32)
    to_picture = cv2.getPerspectiveTransform(flat, corners.astype(np.float32))
    room = _room(region, corners, to_picture, width, height)
    if not region.lines:
        return Layout((), math.inf)
    if is_column(region) and has_joined_script(region.text):
        raise FluxError("Arabic letters are joined and cannot be stacked. Set the direction to auto.")
    layout = _fit(region, faces, size, room, to_picture)
    if layout.em < SMALLEST_EM:
        raise FluxError(
            f"The text would be {layout.em:.1f} px high, too small to draw (the least is {SMALLEST_EM:g}). "
            "Shorten the text or enlarge the region."
        )
    return layout


def _fit(region: Region, faces: Faces, size: tuple[float, float], room: Box, to_picture: np.ndarray) -> Layout:
    """Axis `along` runs with the text and `across` from line to line: x and y for lines, y and x for columns."""
    column = is_column(region)
    along, across = (1, 0) if column else (0, 1)
    length, thickness = _INK_LENGTH * _span(room, along), _span(room, across)
    spacing = 0.0 if isinstance(region.spacing, str) else region.spacing

    def length_of(text: str) -> float:
        if column:
            return len(clusters(text)) * (COLUMN_PITCH + spacing)
        setting = set_text(text, faces, column, spacing)
        return _span(setting.ink, along) + spacing + _SPACE * text.endswith(" ")

    texts = wrap(region.lines, length_of, length, min(_EM_SHARE * size[across], thickness))
    settings = [set_text(text, faces, column, spacing) for text in texts]
    # All lines share their extent across, which keeps the baselines evenly apart.
    low, high = min(s.ink[across] for s in settings), max(s.ink[across + 2] for s in settings)
    pitch = thickness / len(texts)
    longest = max(_span(setting.ink, along) for setting in settings)
    em = min(_EM_SHARE * size[across] / len(texts), _INK_THICKNESS * pitch / (high - low), length / longest)
    if region.spacing == "auto" and not column and (spread := _spread(settings, length / em)):
        settings = [set_text(text, faces, column, spread) for text in texts]
    strips = []
    for index, (text, setting) in enumerate(zip(texts, settings, strict=True)):
        place = len(texts) - 1 - index if column else index  # columns follow each other from right to left
        to_frame = np.diag([em, em, 1.0])
        to_frame[along, 2] = _middle(room, along) - em * _middle(setting.ink, along)
        to_frame[across, 2] = room[across] + (place + 0.5) * pitch - em * (low + high) / 2
        strips.append(Strip(text, setting, to_picture @ to_frame))
    return Layout(tuple(strip for strip in strips if strip.setting.pieces), em)


def _span(box: Box, axis: int) -> float:
    return box[axis + 2] - box[axis]


def _middle(box: Box, axis: int) -> float:
    return (box[axis + 2] + box[axis]) / 2


def _spread(settings: Sequence[Setting], length: float) -> float:
    """The most whole spaces, in ems, that fit between all the characters of every line."""
    spare = [(length - _span(setting.ink, 0)) / setting.gaps for setting in settings if setting.gaps]
    return max(0, math.floor(min(spare, default=0) / _SPACE)) * _SPACE


def _room(region: Region, corners: np.ndarray, to_picture: np.ndarray, width: int, height: int) -> Box:
    """The largest box, in the frame's own flat space, that lies inside both the shape and the picture."""
    size = sides(corners)
    box, picture = bounds(region), (0, 0, width, height)
    is_its_frame = (
        not region.holes and len(region.polygon) == 4 and {*region.polygon} == {*map(tuple, corners.tolist())}
    )
    if is_its_frame and common(box, (0, 0, width + 1, height + 1)) == box and meet(box, picture):
        return 0.0, 0.0, *size
    cells = _inside_cells(region, size, to_picture, width, height)
    if not cells.any():
        raise FluxError(
            f"It spans x {box[0]} to {box[2] - 1} and y {box[1]} to {box[3] - 1}, which leaves no room inside the "
            f"{width}x{height} picture. Give an area in this picture's pixels."
        )
    left, top, right, bottom = _largest_box(cells)
    x, y = size[0] / cells.shape[1], size[1] / cells.shape[0]
    return left * x, top * y, right * x, bottom * y


def _inside_cells(region: Region, size: tuple[float, float], to_picture: np.ndarray, w: int, h: int) -> np.ndarray:
    """A coarse grid over the frame: true where a cell's middle is in the shape and in the picture."""
    columns, rows = (160, 48) if size[0] >= size[1] else (48, 160)
    x, y = size[0] / columns, size[1] / rows
    from_grid = to_picture @ np.array([[x, 0, x / 2], [0, y, y / 2], [0, 0, 1]])
    outlines = [cv2.perspectiveTransform(ring[None], np.linalg.inv(from_grid))[0] for ring in rings(region)]
    cells = np.zeros((rows, columns), np.uint8)
    cv2.fillPoly(cells, [np.rint(ring.clip(-1e4, 1e4) * 16).astype(np.int32) for ring in outlines], (1,), shift=4)
    grid = np.stack(np.meshgrid(np.arange(columns, dtype=float), np.arange(rows, dtype=float)), axis=-1)
    points = cv2.perspectiveTransform(grid, from_grid)
    return (cells > 0) & ((points >= -0.5) & (points <= (w - 0.5, h - 0.5))).all(axis=-1)


def _largest_box(cells: np.ndarray) -> tuple[int, int, int, int]:
    if cells.shape[0] > cells.shape[1]:
        top, left, bottom, right = _largest_box(cells.T)
        return left, top, right, bottom
    rows, columns = cells.shape
    if cells.all():
        return 0, 0, columns, rows
    stops = np.arange(1, columns + 1)
    runs = stops - np.maximum.accumulate(np.where(cells, 0, stops), axis=1)  # true cells up to here in each row
    best, most = (0, 0, 0, 0), 0
    for top in range(rows):
        widths = np.minimum.accumulate(runs[top:], axis=0)
        areas = widths * np.arange(1, rows - top + 1)[:, None]
        row, last = divmod(int(areas.argmax()), columns)
        if areas[row, last] > most:
            best, most = (last + 1 - int(widths[row, last]), top, last + 1, top + row + 1), areas[row, last]
    return best
