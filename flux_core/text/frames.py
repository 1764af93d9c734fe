"""Which way up a region's text stands, and the four corners that it is fitted to."""

import math
from functools import lru_cache

import cv2
import numpy as np

from .regions import Region
from .scripts import clusters, first_shaped, has_square_script

_UPRIGHT = math.radians(9.5)  # training stacks the characters in boxes less than 10 degrees from upright
# How many times larger the text must get before it leaves the level. Two digits never reach the last.
_GAIN_TO_TURN, _GAIN_TO_STACK_SQUARE, _GAIN_TO_STACK_OTHER = 1.25, 1.4, 2.1


def frame(region: Region) -> np.ndarray:
    """The text's top-left, top-right, bottom-right and bottom-left, [4, 2] in the picture's pixels."""
    return _stance(region)[0].copy()


def is_column(region: Region) -> bool:
    """Whether the characters stand upright, one below another."""
    return _stance(region)[1]


def sides(corners: np.ndarray) -> tuple[float, float]:
    """The mean width and height of a frame."""
    a, b, c, d = corners.tolist()
    return (math.dist(a, b) + math.dist(d, c)) / 2, (math.dist(a, d) + math.dist(b, c)) / 2


def tilt(corners: np.ndarray) -> float:
    """Radians from the level to a frame's baseline, clockwise on the screen."""
    x, y = corners[1] - corners[0] + corners[2] - corners[3]
    return math.atan2(y, x)


def level_frame(points: np.ndarray) -> np.ndarray:
    """The four corners round a polygon, starting so that the baseline is as level as it can be."""
    corners = points if len(points) == 4 and _is_plane(points) else _fit_corners(points)
    if cv2.contourArea(corners.astype(np.float32), oriented=True) < 0:
        corners = corners[::-1]
    turns = [corners[[i, (i + 1) % 4, (i + 2) % 4, (i + 3) % 4]] for i in range(4)]
    # A box at exactly 45 degrees has two level sides: the longer one wins.
    return min(turns, key=lambda turn: (round(abs(tilt(turn)), 6), -sides(turn)[0]))


@lru_cache(maxsize=2048)
def _stance(region: Region) -> tuple[np.ndarray, bool]:
    points = np.array(region.polygon)
    corners = points if region.oriented else level_frame(points)
    if region.direction == "vertical" or not region.lines:
        return corners, region.direction == "vertical"
    width, height = sides(corners)
    if height <= width:
        return corners, False
    downwards = corners[[1, 2, 3, 0]]
    upright = abs(tilt(downwards) - math.pi / 2) < _UPRIGHT
    if region.oriented or upright:
        if region.direction == "horizontal":
            return corners, False
        if not first_shaped(region.text):
            return corners, _prefers_stacking(region.lines, width, height)
    longest = max(len(clusters(line)) for line in region.lines)
    if region.oriented or _gain(region.lines, longest, width, height) < _GAIN_TO_TURN:
        return corners, False
    return (downwards if upright or tilt(downwards) < math.pi / 2 else corners[[3, 0, 1, 2]]), False


def _prefers_stacking(lines: tuple[str, ...], width: float, height: float) -> bool:
    square = has_square_script("".join(lines))
    unbroken = lines if square else " ".join(lines).split()
    longest = max(len(clusters(part)) for part in unbroken)
    return _gain(lines, longest, width, height) >= (_GAIN_TO_STACK_SQUARE if square else _GAIN_TO_STACK_OTHER)


def _gain(lines: tuple[str, ...], level_length: int, width: float, height: float) -> float:
    """The character size along the tall side, over the size in level lines of `level_length` characters."""
    along = min(width / len(lines), height / max(len(clusters(line)) for line in lines))
    return along / min(height / len(lines), width / level_length)


def _cosines(corners: np.ndarray) -> np.ndarray:
    """Per corner: 0 for a right angle, 1 for a spike or a straight line."""
    edges = corners[[1, 2, 3, 0]] - corners
    edges /= np.maximum(np.hypot(*edges.T), 1e-9)[:, None]
    return np.abs((edges * edges[[3, 0, 1, 2]]).sum(axis=1))


def _is_plane(corners: np.ndarray) -> bool:
    """Whether four corners could be a rectangle seen in perspective, with text still legible on it."""
    lengths = np.hypot(*(corners[[1, 2, 3, 0]] - corners).T)
    no_vanishing_side = (lengths > 0.25 * lengths[[2, 3, 0, 1]]).all()
    return bool(no_vanishing_side and cv2.isContourConvex(corners.astype(np.float32)) and _cosines(corners).max() < 0.9)


def _fit_corners(points: np.ndarray) -> np.ndarray:
    """A painted quadrilateral keeps its perspective; any other shape gets a rectangle."""
    outline = points.astype(np.float32)
    rectangle = _rectangle(outline)
    corners = cv2.approxPolyDP(outline, max(1.5, 0.04 * min(sides(rectangle))), True).reshape(-1, 2)
    if len(corners) != 4 or not _is_plane(corners):
        return rectangle
    square = _cosines(corners) < 0.06
    cut_rectangle = (square & square[[1, 2, 3, 0]]).any()  # by the picture's border, as a rule
    nearly_fills = cv2.contourArea(outline) > 0.93 * math.prod(sides(rectangle))
    return rectangle if cut_rectangle or nearly_fills else corners.astype(np.float64)


def _rectangle(outline: np.ndarray) -> np.ndarray:
    """Round shapes fit many rectangles about as well, so prefer the level one, then the shape's own axis."""
    hull = cv2.convexHull(outline).reshape(-1, 2)
    tightest = cv2.boxPoints(cv2.minAreaRect(hull)).astype(np.float64)
    moments = cv2.moments(hull)
    for angle in (0.0, math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2):
        axes = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        turned = hull @ axes.T
        (left, top), (right, bottom) = turned.min(axis=0), turned.max(axis=0)
        round_shape = moments["m00"] < 0.9 * math.prod(sides(tightest))
        if (right - left) * (bottom - top) <= (1.05 if round_shape else 1.01) * math.prod(sides(tightest)):
            return np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) @ axes
    return tightest
