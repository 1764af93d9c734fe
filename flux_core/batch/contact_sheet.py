"""Small before-and-after pictures, and the sheet that shows the first of them side by side."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import FluxError
from ..picture_files import read_picture
from ..pictures import from_bytes, side_by_side, to_bytes
from ..text.fonts import can_shape, face_of, faces_for
from ..text.glyphs import glyph_overlay
from ..text.ocr_models import resized
from ..text.regions import Region
from ..text.scripts import clusters, first_shaped
from ..text.shapes import around, bounds, common, extent, grown, window
from ..text.typeset import set_text
from .paths import CONTACT_PAGE

COLUMNS, MOST_TILES = 3, 48
HALF_WIDTH, PREVIEW_HEIGHT = 280, 200
TILE_WIDTH, BAR, LINE, LINES, GAP = 570, 6, 20, 3, 16
TILE_HEIGHT = BAR + PREVIEW_HEIGHT + LINE * LINES
_COLOURS = {"failed": (200, 30, 40), "wrong": (235, 130, 0), "not verified": (130, 130, 130), "right": (30, 150, 80)}


@dataclass(frozen=True)
class Tile:
    status: str
    title: str
    notes: tuple[str, ...]
    preview: Path | None

    @property
    def colour(self) -> tuple[int, int, int]:
        return _COLOURS[self.status]


def before_and_after(before: Tensor, after: Tensor, regions: Sequence[Region]) -> Tensor:
    """The surroundings of the regions in both pictures: shown whole, a large picture's text would be illegible."""
    edited = around([bounds(region) for region in regions])
    box = common(grown(edited, max(24, max(extent(edited)) // 4)), (0, 0, before.shape[2], before.shape[1]))
    width, height = extent(box)
    scale = min(HALF_WIDTH / width, PREVIEW_HEIGHT / height)
    halves = (resized(image[0][window(box)].numpy(), width * scale, height * scale) for image in (before, after))
    return side_by_side(*(torch.from_numpy(half)[None] for half in halves))


def _write_line(canvas: np.ndarray, text: str, left: int, top: int) -> None:
    """One line in black, cut short at the tile's width."""
    faces, em = faces_for(None), 0.8 * (LINE - 1)
    characters = [
        c if face_of(c, faces) and (can_shape() or not first_shaped(c)) else "?"
        for c in clusters(" ".join(text[:200].split()))
    ]
    while (width := round(1.08 * em * set_text("".join(characters), faces, False).ink[2]) + 2) >= TILE_WIDTH:
        characters[-5:] = "…"
    box = [(0, 0), (width, 0), (width, LINE - 1), (0, LINE - 1)]
    line = Region("".join(characters), box, "horizontal", "off")
    with suppress(FluxError):  # a tower of accents does not fit a line; the page shows it
        ink = glyph_overlay(TILE_WIDTH, LINE, [line], None, TILE_WIDTH)
        ink = ink[:, ink.max(axis=0).astype(bool).argmax() :]  # the layout centres it
        canvas[top : top + LINE, left : left + ink.shape[1]] = 255 - ink[..., None]


def _draw_tile(canvas: np.ndarray, tile: Tile, left: int, top: int) -> None:
    canvas[top : top + BAR, left : left + TILE_WIDTH] = tile.colour
    if tile.preview is None:
        for row, line in enumerate([tile.title, *textwrap.wrap(tile.notes[0], 60, max_lines=10)]):
            _write_line(canvas, line, left, top + 2 * BAR + row * LINE)
        return
    with suppress(FluxError):  # somebody deleted the previews
        preview = to_bytes(read_picture(tile.preview).pixels[0, :PREVIEW_HEIGHT, :TILE_WIDTH])
        height, width = preview.shape[:2]
        y = top + BAR + (PREVIEW_HEIGHT - height) // 2
        canvas[y : y + height, left : left + width] = preview
    for row, line in enumerate([tile.title, *tile.notes][:LINES]):
        _write_line(canvas, line, left, top + BAR + PREVIEW_HEIGHT + row * LINE)


def contact_sheet(tiles: Sequence[Tile]) -> Tensor:
    shown = tiles[:MOST_TILES]
    rows, columns = -(-len(shown) // COLUMNS), min(COLUMNS, len(shown))
    height, width = GAP + rows * (TILE_HEIGHT + GAP), GAP + columns * (TILE_WIDTH + GAP)
    canvas = np.full((height + LINE, width, 3), 255, np.uint8)
    for index, tile in enumerate(shown):
        row, column = divmod(index, COLUMNS)
        _draw_tile(canvas, tile, GAP + column * (TILE_WIDTH + GAP), GAP + row * (TILE_HEIGHT + GAP))
    if len(tiles) > len(shown):
        _write_line(canvas, f"{len(tiles) - len(shown):,} more are in {CONTACT_PAGE}.", GAP, height - GAP // 2)
    return from_bytes(canvas)
