"""Regions as pixels. A box is (left, top, right, bottom), without its right and bottom edge."""

import math
from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np

from .regions import Region

PixelBox = tuple[int, int, int, int]


@lru_cache(maxsize=2048)
def bounds(region: Region) -> PixelBox:
    xs, ys = zip(*region.polygon, strict=True)
    return math.floor(min(xs)), math.floor(min(ys)), math.ceil(max(xs)) + 1, math.ceil(max(ys)) + 1


def grown(box: PixelBox, margin: int) -> PixelBox:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def common(a: PixelBox, b: PixelBox) -> PixelBox:
    """The part of `a` inside `b`, of size zero where they do not meet."""
    left, top = max(a[0], b[0]), max(a[1], b[1])
    return left, top, max(left, min(a[2], b[2])), max(top, min(a[3], b[3]))


def around(boxes: Iterable[PixelBox]) -> PixelBox:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def extent(box: PixelBox) -> tuple[int, int]:
    return box[2] - box[0], box[3] - box[1]


def meet(a: PixelBox, b: PixelBox) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def window(box: PixelBox, within: PixelBox = (0, 0, 0, 0)) -> tuple[slice, slice]:
    """The rows and columns of `box` in an array that covers `within`."""
    return slice(box[1] - within[1], box[3] - within[1]), slice(box[0] - within[0], box[2] - within[0])


def rings(region: Region) -> list[np.ndarray]:
    """The outline, then the holes."""
    return [np.array(ring) for ring in (region.polygon, *region.holes)]


def rasterise(regions: Iterable[Region], box: PixelBox) -> np.ndarray:
    """uint8 over `box`: 1 in the regions, outlines included."""
    mask = np.zeros(extent(box)[::-1], np.uint8)
    for region in regions:
        own = bounds(region)
        if not meet(own, box):
            continue
        # OpenCV moves a slanted edge by a pixel when it clips it, so draw the whole region where that is affordable.
        canvas = common(own, grown(box, 4096))
        pixels = np.zeros(extent(canvas)[::-1], np.uint8)
        cv2.fillPoly(pixels, [(np.rint(ring) - canvas[:2]).astype(np.int32) for ring in rings(region)], (1,))
        part = common(own, box)
        mask[window(part, box)] |= pixels[window(part, canvas)]
    return mask
