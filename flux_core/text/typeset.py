"""One line or column of text as placed pieces. Lengths are in ems, y points down."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from . import bidi
from .fonts import MEASURING_SIZE, Face, Faces, can_shape, face_of, sized_font
from .scripts import clusters, first_shaped

Box = tuple[float, float, float, float]  # left, top, right, bottom

COLUMN_PITCH = 1.05
_INK_SIZE = 256
_MIDDLE = 0.36  # from the baseline up to the middle of a capital or a Chinese character
_TURNED_IN_COLUMNS = frozenset("ー－—–―‐-~～〜…‥=＝()（）[]［］{}｛｝<>〈〉《》「」『』【】〔〕〖〗")
_CORNERED_IN_COLUMNS = frozenset("、。，．")


class Run(NamedTuple):
    """Characters that one call draws. Without a face it can be measured, as a square, but not drawn."""

    text: str
    face: Face | None
    direction: Literal["ltr", "rtl"] | None = None  # set where the run is shaped


class Piece(NamedTuple):
    """A run and the top-left of its ink; `turned` lays it a quarter turn clockwise."""

    run: Run
    x: float
    y: float
    turned: bool = False


@dataclass(frozen=True)
class Setting:
    pieces: tuple[Piece, ...]
    ink: Box
    gaps: int  # the places where letter spacing goes


@lru_cache(maxsize=65536)
def _advance(run: Run) -> float:
    if run.face is None:
        return 1.0
    font = sized_font(run.face, MEASURING_SIZE, run.direction is not None)
    return font.getlength(run.text, direction=run.direction) / MEASURING_SIZE


@lru_cache(maxsize=65536)
def ink_of(run: Run) -> Box:
    """The box of a run's ink, from the start of its baseline. Pillow's own box would include the side bearings."""
    if run.face is None:
        return 0.0, -0.5 - _MIDDLE, 1.0, 0.5 - _MIDDLE
    font = sized_font(run.face, _INK_SIZE, run.direction is not None)
    drawn, (x, y) = font.getmask2(run.text, "L", run.direction, anchor="ls")
    left, top, right, bottom = drawn.getbbox() or (0, 0, 0, 0)
    return (x + left) / _INK_SIZE, (y + top) / _INK_SIZE, (x + right) / _INK_SIZE, (y + bottom) / _INK_SIZE


@lru_cache(maxsize=4096)
def set_text(text: str, faces: Faces, column: bool, spacing: float = 0.0) -> Setting:
    """Set a line or a column. Shaped scripts take no letter spacing across, as it would break their joins."""
    if column:
        runs = [_run(cluster, faces) for cluster in clusters(text)]
        pieces = [_in_cell(run, index * (COLUMN_PITCH + spacing)) for index, run in enumerate(runs)]
        return _setting(pieces, len(runs) - 1)
    if first_shaped(text) and can_shape():
        return _setting(_in_line(_shaped_runs(text, faces), 0.0), 0)
    runs = [_run(cluster, faces) for cluster in clusters(text)]
    return _setting(_in_line(runs, spacing), len(runs) - 1)


def _run(cluster: str, faces: Faces) -> Run:
    has_marks = len(cluster) > 1
    return Run(cluster, face_of(cluster, faces), "ltr" if has_marks and can_shape() else None)


def _shaped_runs(text: str, faces: Faces) -> list[Run]:
    characters = clusters(text)
    styled = zip(characters, bidi.levels(characters), strict=True)
    runs, levels = [], []
    for (level, face), group in groupby(styled, lambda item: (item[1], face_of(item[0], faces))):
        runs.append(Run("".join(character for character, _ in group), face, "rtl" if level % 2 else "ltr"))
        levels.append(level)
    return [runs[index] for index in bidi.visual_order(levels)]


def _in_line(runs: list[Run], spacing: float) -> list[Piece]:
    pieces, x = [], 0.0
    for index, run in enumerate(runs):
        left, top, _, _ = ink_of(run)
        if index and not spacing:
            x += _kerning(runs[index - 1], run)
        pieces.append(Piece(run, x + left, top))
        x += _advance(run) + spacing
    return pieces


def _kerning(first: Run, second: Run) -> float:
    if first.face is None or first.face != second.face or first.direction or second.direction:
        return 0.0
    return _advance(Run(first.text + second.text, first.face)) - _advance(first) - _advance(second)


def _in_cell(run: Run, middle: float) -> Piece:
    """A character of a column whose axis is x = 0."""
    left, top, right, bottom = ink_of(run)
    if run.text in _TURNED_IN_COLUMNS:
        return Piece(run, (top - bottom) / 2, middle - (right - left) / 2, turned=True)
    if run.text in _CORNERED_IN_COLUMNS:
        return Piece(run, 0.1, middle - 0.4)
    return Piece(run, (left - right) / 2, middle + _MIDDLE + top)


def _setting(pieces: list[Piece], gaps: int) -> Setting:
    inked, boxes = [], []
    for piece in pieces:
        left, top, right, bottom = ink_of(piece.run)
        if bottom > top:
            width, height = (bottom - top, right - left) if piece.turned else (right - left, bottom - top)
            inked.append(piece)
            boxes.append((piece.x, piece.y, piece.x + width, piece.y + height))
    lefts, tops, rights, bottoms = zip(*boxes or [(0.0, -0.1, 0.1, 0.0)], strict=True)
    return Setting(tuple(inked), (min(lefts), min(tops), max(rights), max(bottoms)), max(0, gaps))
