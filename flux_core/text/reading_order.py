"""The order in which a reader meets regions: rows from the top, each from the left."""

import math
from collections.abc import Sequence

import numpy as np

from .frames import level_frame, tilt

_SAME_TILT = math.radians(6)


def reading_order(outlines: Sequence[np.ndarray]) -> list[int]:
    """Indices of the polygons, [n, 2] each."""
    boxes = _boxes(outlines)
    if _any_meet(boxes):  # tilted lines of one block reach into each other's rows, so level the block
        tilts = [tilt(level_frame(outline)) for outline in outlines]
        if max(tilts) - min(tilts) < _SAME_TILT:
            cos, sin = math.cos(np.median(tilts)), math.sin(np.median(tilts))
            boxes = _boxes([outline @ np.array([[cos, -sin], [sin, cos]]) for outline in outlines])
    rows: list[list[int]] = []
    for index in np.argsort(boxes[:, 1] + 0.25 * (boxes[:, 3] - boxes[:, 1]), kind="stable").tolist():
        if rows and _joins(boxes[index], boxes[rows[-1]]):
            rows[-1].append(index)
        else:
            rows.append([index])
    return [index for row in rows for index in sorted(row, key=lambda member: boxes[member, 0])]


def _boxes(outlines: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([[*outline.min(axis=0), *outline.max(axis=0)] for outline in outlines], float).reshape(-1, 4)


def _any_meet(boxes: np.ndarray) -> bool:
    before = (boxes[:, None, :2] < boxes[None, :, 2:]).all(axis=-1)
    return bool(np.triu(before & before.T, 1).any())


def _joins(box: np.ndarray, row: np.ndarray) -> bool:
    """Whether a box is level with something in the row, and lies under nothing in it."""
    shared = np.minimum(box[2:], row[:, 2:]) - np.maximum(box[:2], row[:, :2])
    share = shared / np.maximum(1, np.minimum(box[2:] - box[:2], row[:, 2:] - row[:, :2]))
    return bool((share[:, 1] >= 0.5).any() and (share[:, 0] < 0.5).all())
