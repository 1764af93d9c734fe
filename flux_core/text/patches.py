"""A piece of a picture turned upright, and where its ink lies."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .frames import sides
from .ocr_models import Array, resized

LEAST_CONTRAST = 0.06  # distance from the background, in RGB of 0..1, below which nothing counts as ink


def to_picture(corners: Array, points: Array) -> Array:
    """Map points of the unit square into the quadrilateral `corners`."""
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    matrix = cv2.getPerspectiveTransform(square, corners.astype(np.float32))
    return cv2.perspectiveTransform(np.asarray(points, np.float64)[None], matrix)[0]


def straighten(pixels: Array, corners: Array, most_pixels: int) -> Array:
    """The quadrilateral `corners` (from the top left, clockwise) as a rectangle. Reads only the pixels under it."""
    width, height = np.maximum(sides(corners), 1)
    scale = min(1.0, (most_pixels / (width * height)) ** 0.5)
    size = np.array(pixels.shape[1::-1])
    low = np.clip(np.floor(corners.min(axis=0)) - 1, 0, size - 1).astype(int)
    high = np.clip(np.ceil(corners.max(axis=0)) + 1, low + 1, size).astype(int)
    # Warping alone would skip pixels when it shrinks, and lose thin strokes.
    window = resized(pixels[low[1] : high[1], low[0] : high[0]], *((high - low) * scale))
    source = (corners - low) * np.array(window.shape[1::-1]) / (high - low)
    w, h = max(2, round(width * scale)), max(2, round(height * scale))
    target = np.array([[0, 0], [w, 0], [w, h], [0, h]])
    matrix = cv2.getPerspectiveTransform((source - 0.5).astype(np.float32), (target - 0.5).astype(np.float32))
    return cv2.warpPerspective(window, matrix, (w, h), borderMode=cv2.BORDER_REPLICATE)


def _background(pixels: Array) -> Array:
    """A linear gradient through the colours at the rim, leaving out those that belong to something else."""
    h, w = pixels.shape[:2]
    rows, columns = np.mgrid[:h, :w].astype(np.float32)
    terms = np.dstack([np.ones_like(rows), rows / h - 0.5, columns / w - 0.5])
    rim = np.ones((h, w), bool)
    depth = max(1, min(h, w) // 12)
    rim[depth:-depth, depth:-depth] = False
    colours, places = pixels[rim], terms[rim]
    fitted = np.median(colours, axis=0)
    for _ in range(3):
        error = np.linalg.norm(colours - fitted, axis=1)
        usual = error <= 2 * np.median(error) + 0.01
        plane = np.linalg.lstsq(places[usual], colours[usual], rcond=None)[0]
        fitted = places @ plane
    return (terms @ plane).clip(0, 1)


def runs(marks: Array) -> Array:
    """Start and stop, [n, 2], of each stretch of true values."""
    return np.flatnonzero(np.diff(marks.astype(int), prepend=0, append=0)).reshape(-1, 2)


@dataclass(frozen=True)
class Patch:
    pixels: Array  # RGB [h, w, 3] in 0..1
    strength: Array  # [h, w]: the distance from the background, with 1 as the threshold for ink
    paper: Array  # the background's mean colour

    @classmethod
    def of(cls, pixels: Array, inside: Array | None = None) -> "Patch":
        """Separate ink from background. What is not `inside` is painted over with the background."""
        background = _background(pixels)
        if inside is not None:
            pixels = np.where(inside[..., None], pixels, background)
        distance = np.linalg.norm(cv2.GaussianBlur(pixels - background, (3, 3), 0.6), axis=2)
        top = max(float(distance.max()), LEAST_CONTRAST)
        level, _ = cv2.threshold((distance * (255 / top)).astype(np.uint8), 0, 1, cv2.THRESH_OTSU)
        return cls(pixels, distance / max(level * top / 255, LEAST_CONTRAST), background.mean(axis=(0, 1)))

    @property
    def ink(self) -> Array:
        return self.strength > 1

    @property
    def faint_ink(self) -> Array:
        """With soft edges, outlines and paler colours, as far as they stand out from the background's grain."""
        grain = np.quantile(self.strength, 0.35)
        return self.strength > np.clip(5 * grain, 0.45, 1)

    def part(self, rows: slice = slice(None), columns: slice = slice(None)) -> "Patch":
        return Patch(self.pixels[rows, columns], self.strength[rows, columns], self.paper)

    def trimmed(self) -> "Patch":
        x, y, w, h = cv2.boundingRect(self.ink.astype(np.uint8))
        if min(w, h) < 1:
            return self
        slack = 1 + min(w, h) // 16  # soft edges and faint thin strokes lie just outside the ink
        return self.part(slice(max(0, y - slack), y + h + slack), slice(max(0, x - slack), x + w + slack))

    def turned(self, quarters: int = 1) -> "Patch":
        """Anticlockwise. The recogniser learnt to read columns turned by one quarter."""
        return Patch(np.rot90(self.pixels, quarters), np.rot90(self.strength, quarters), self.paper)

    def bands(self, count: int) -> list["Patch"]:
        """Cut into `count` strips of about equal height, along the emptiest rows."""
        whole = self.trimmed()
        ink = whole.ink.sum(axis=1)
        pitch = len(ink) / count
        if pitch < 4:
            return [whole]
        cuts = [0]
        for index in range(1, count):
            rows = np.arange(round((index - 0.4) * pitch), round((index + 0.4) * pitch))
            cuts.append(int(rows[np.argmin(ink[rows] + np.abs(rows - index * pitch) / pitch)]))
        return [whole.part(slice(top, bottom)) for top, bottom in zip(cuts, [*cuts[1:], len(ink)], strict=True)]

    def closed_up(self) -> "Patch":
        """Without the wide gaps of spread letters."""
        whole = self.trimmed()
        reach = np.ones((1, 1 + len(whole.ink) // 4), np.uint8)
        keep = cv2.dilate(whole.ink.max(axis=0, keepdims=True).astype(np.uint8), reach)[0] > 0
        return Patch(whole.pixels[:, keep], whole.strength[:, keep], self.paper) if keep.any() else whole

    def on_paper(self, above: int, below: int, beside: int) -> Array:
        pixels = np.ascontiguousarray(self.pixels)
        return cv2.copyMakeBorder(pixels, above, below, beside, beside, cv2.BORDER_CONSTANT, value=self.paper.tolist())

    def with_margin(self, share: float) -> Array:
        margin = round(share * len(self.pixels))
        return self.on_paper(margin, margin, margin + len(self.pixels) // 8)


def in_a_row(cells: Sequence[Patch]) -> Patch:
    """Lay the stacked characters of a column out as one line."""
    cells = [cell.trimmed() for cell in cells]
    height = max(len(cell.pixels) for cell in cells)
    spare = [height - len(cell.pixels) for cell in cells]
    pieces = [cell.on_paper(n // 2, n - n // 2, height // 12) for cell, n in zip(cells, spare, strict=True)]
    return Patch.of(np.hstack(pieces))
