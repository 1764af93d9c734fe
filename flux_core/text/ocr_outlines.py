"""From some characters of a line that was read to a region that covers them and spares everything else."""

from collections.abc import Sequence

import cv2
import numpy as np

from .frames import frame, is_column, sides
from .ocr_cuts import extents
from .ocr_lines import Line
from .ocr_models import Array
from .patches import straighten, to_picture
from .regions import Region
from .scripts import has_square_script

# Room around the ink, as shares of its height. Glyphs fill about 0.7 of a region in Chinese and 0.6 in Latin
# capitals, so with this much the new text comes out at about the size of the old.
SQUARE_MARGIN, LATIN_MARGIN, END_MARGIN = 0.16, 0.25, 0.15
_GROUND_PIXELS, _GROUND_TOLERANCE = 100_000, 0.2


def _ends(line: Line, span: range, margin: float) -> tuple[float, float]:
    """Left and right end of the characters in `span`, with a margin that stops halfway to the next character."""
    inks = extents(line)
    start, stop = inks[span.start][0], inks[span.stop - 1][1]
    before = max((ink[1] for index, ink in inks.items() if index < span.start), default=-np.inf)
    after = min((ink[0] for index, ink in inks.items() if index >= span.stop), default=np.inf)
    left, right = max(start - margin, (before + start) / 2), min(stop + margin, (stop + after) / 2)
    return left, max(right, left + 3)


def _edge_points(line: Line, others: Sequence[Line]) -> Array:
    """x, y and thickness of the nearby lines, at points along the edges of their ink, in the pixels of `line.ink`."""
    h, w = line.ink.shape
    own = np.array([[0, 0], [w, 0], [w, h], [0, h]], np.float32)
    matrix = cv2.getPerspectiveTransform(line.corners.astype(np.float32), own)
    low, high = line.corners.min(axis=0), line.corners.max(axis=0)
    reach = (high - low).min() / 2
    points = [np.empty((0, 3))]
    for other in others:
        near = (other.corners.max(axis=0) > low - reach).all() and (other.corners.min(axis=0) < high + reach).all()
        if near and other is not line:
            corners = cv2.perspectiveTransform(other.place(*other.bounds)[None], matrix)[0]
            edges = np.linspace(corners, np.roll(corners, -1, axis=0), 128).reshape(-1, 2)
            points.append(np.column_stack([edges, np.full(len(edges), sides(corners)[1])]))
    return np.concatenate(points)


def _corners(line: Line, span: range, others: Sequence[Line]) -> Array:
    first, top, last, bottom = line.bounds
    height, middle = bottom - top, (top + bottom) / 2
    left, right = _ends(line, span, END_MARGIN * height)
    margin = height * (SQUARE_MARGIN if line.column or has_square_script(line.text) else LATIN_MARGIN)
    margin = min(margin, (1.25 * len(line.ink) - height) / 2)  # ink that fills its rectangle holds more than the text
    x, y, thickness = _edge_points(line, others).T
    beside = x[(y > top) & (y < bottom)]
    left = max(left, (beside[beside < first].max(initial=-np.inf) + first) / 2)
    right = min(right, (beside[beside > last].min(initial=np.inf) + last) / 2)
    # A gap is shared equally. Where two lines overlap, the larger one is likelier to have taken in too much.
    gaps = np.maximum(top - y, y - bottom)
    rooms = np.maximum(gaps * np.where(gaps > 0, 0.5, height / (height + thickness)), -0.2 * height)
    # What only grazes an end stands beside the line, and says nothing about its height.
    facing = (x > left) & (x < right) & ((gaps > 0) | ((x > first + height / 2) & (x < last - height / 2)))
    above, below = (rooms[facing & side].min(initial=margin) for side in (y < middle, y >= middle))
    return line.place(left, top - above, right, bottom + below)


def _on_its_ground(pixels: Array, corners: Array) -> Array:
    """Text may nearly fill a sign, a tag or a button. Keep the region on it, or the model would paint it away."""
    patch = straighten(pixels, corners, _GROUND_PIXELS)
    h, w = patch.shape[:2]
    rows, columns = slice(h // 6, h - h // 6), slice(w // 6, w - w // 6)
    ground = np.linalg.norm(patch - np.median(patch[rows, columns], axis=(0, 1)), axis=2) < _GROUND_TOLERANCE
    across = ground[:, columns].mean(axis=1)
    top, bottom = (int((shares > 0.3).argmax()) for shares in (across, across[::-1]))
    down = ground[top : h - bottom].mean(axis=0)  # even a letter's stem has some ground above and below it
    left, right = (int((shares > 0.08).argmax()) for shares in (down, down[::-1]))
    # Without a clear row above and below the letters, the commonest colour may be their own.
    clear = [
        shares[start : start + 2 + h // 10].max() > 0.9 for shares, start in ((across, top), (across[::-1], bottom))
    ]
    if not all(clear) or not 0 < max(top, bottom, left, right) <= 0.35 * h:
        return corners
    # Half of the clear ground stays outside the region, for the model to continue.
    across = ground[:, left : w - right].mean(axis=1)
    edges = ((across, top), (across[::-1], bottom), (down, left), (down[::-1], right))
    top, bottom, left, right = (start + int((shares[start + 1 :] < 0.99).argmax()) // 2 for shares, start in edges)
    x0, y0, x1, y1 = left / w, top / h, 1 - right / w, 1 - bottom / h
    return to_picture(corners, np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]]))


def region_around(pixels: Array, line: Line, span: range, text: str, others: Sequence[Line]) -> Region:
    """A region for `text` over `line.characters[span]`, running the way that the old text runs."""
    corners = _on_its_ground(pixels, _corners(line, span, others))
    # The outermost pixels' centres: the edges found above lie between pixels.
    inwards = corners.mean(axis=0) - corners
    polygon = (corners - 0.5 + np.clip(inwards / 4, -0.25, 0.25)).round(1)
    polygon = np.roll(polygon, 1, axis=0) if line.column else polygon
    # Spread letters would stand out from the rest of their line.
    spacing = "auto" if len(span) >= len(line.text.strip()) else "off"
    plain = Region(text, polygon, spacing=spacing)
    if is_column(plain) == line.column and np.allclose(frame(plain), polygon, atol=0.1):
        return plain
    return Region(text, polygon, "vertical" if line.column else "horizontal", spacing, oriented=True)
