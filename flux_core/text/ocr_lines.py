"""Every line of text in a picture: what it says, which way it runs and where its characters stand."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import cv2
import numpy as np
import regex

from .frames import level_frame, sides, tilt
from .ocr_models import Array, Character, recognise, resized
from .patches import Patch, in_a_row, runs, straighten, to_picture
from .scripts import has_square_script
from .spelling import plain_form

LINE_PIXELS = 400_000
LEAST_CONFIDENCE = 0.6
UPRIGHT = math.radians(30)  # a stack that leans further than this is taken for a turned line
_CURRENCY, _BARE_PRICE = regex.compile(r"[\p{Sc}元]"), regex.compile(r"\d[^\p{Sc}元]{0,11}$")


@dataclass(frozen=True, eq=False)
class Line:
    corners: Array  # loose, from the top left of the text; a column's are those of a line that runs downwards
    characters: tuple[Character, ...]  # none where the line is illegible
    ink: Array  # bool [h, w] over `corners`, without what reaches in from the neighbours
    column: bool = False

    @cached_property
    def text(self) -> str:
        return "".join(character.text for character in self.characters)

    @cached_property
    def bounds(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the ink, in its own pixels."""
        h, w = self.ink.shape
        x, y, width, height = cv2.boundingRect(self.ink.astype(np.uint8))
        # Ink that misses the middle of the line, or its first or last character, was not told from the background.
        top, bottom = (y, y + height) if y < 0.4 * h and y + height > 0.6 * h else (h // 10, h - h // 10)
        places = [character.position * w for character in self.characters if character.text.strip()] or [w / 2]
        left = x if width and x < places[0] + 0.2 * h else 0
        right = x + width if x + width > places[-1] - 0.2 * h else w
        return left, top, right, bottom

    def place(self, left: float, top: float, right: float, bottom: float) -> Array:
        """A rectangle in the pixels of `ink` as four corners in the picture."""
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        return to_picture(self.corners, corners / self.ink.shape[::-1])


def _own_ink(patch: Patch) -> Array:
    """Leave out specks and what is not of this line: its neighbours, frames, ornaments, the edge of a sign."""
    h, w = patch.ink.shape
    _, labels, boxes, centres = cv2.connectedComponentsWithStats(patch.faint_ink.astype(np.uint8))
    x, y, width, height, area = boxes.T
    at_top_or_bottom = (y == 0) | (y + height == h)
    from_above_or_below = at_top_or_bottom & (np.abs(centres[:, 1] / h - 0.5) > 0.25)
    from_the_side = ((x == 0) | (x + width == w)) & (width < 0.3 * h) & (at_top_or_bottom | (width < 0.08 * h))
    keep = ~from_above_or_below & ~from_the_side & (area > h * h / 1000)
    keep &= np.bincount(labels[patch.ink], minlength=len(keep)) > 0
    keep[0] = False
    body = keep & (y < 0.62 * h) & (y + height > 0.38 * h)
    top, bottom = y[body].min(initial=round(0.3 * h)), (y + height)[body].max(initial=round(0.7 * h))
    distance = np.maximum(top - y - height, y - bottom)
    # Dots, accents and the loose strokes of a Chinese character are thin and lie close.
    keep &= (distance < 0) | ((distance < 0.2 * (bottom - top)) & (height < 0.35 * (bottom - top)))
    return _cut_loose(_cut_loose(keep[labels])[::-1])[::-1]


def _cut_loose(ink: Array) -> Array:
    """Where the ink runs on into something above the line, cut it off at the narrowest rows."""
    profile = ink[: max(1, len(ink) // 5)].sum(axis=1)
    if profile[0] > 0.2 * len(ink):
        ink[: np.flatnonzero(profile <= 1.15 * profile.min() + 1)[-1]] = False
    return ink


def _read_across(pixels: Array, corners: Array) -> Line:
    patch = Patch.of(straighten(pixels, corners, LINE_PIXELS))
    return Line(corners, tuple(recognise(patch.pixels)[0]), _own_ink(patch))


def _read_stacked(pixels: Array, downwards: Line) -> Line:
    """Latin letters and digits one below another, which the recogniser only reads once they are laid in a row."""
    patch = Patch.of(straighten(pixels, downwards.corners, LINE_PIXELS))
    cells = runs(downwards.ink.max(axis=0))
    characters = []
    if len(cells) > 1:
        row = in_a_row([patch.part(columns=slice(start, stop)).turned(-1) for start, stop in cells])
        characters = [c for c in recognise(row.with_margin(0.2))[0] if c.text.strip()]
    places = cells.mean(axis=1) / patch.ink.shape[1] if len(characters) == len(cells) else []
    placed = tuple(Character(c.text, c.confidence, place) for c, place in zip(characters, places, strict=False))
    return Line(downwards.corners, placed, downwards.ink, column=True)


def merit(line: Line) -> float:
    """Sure characters count for a reading, and guesses against it."""
    return sum(c.confidence - LEAST_CONFIDENCE for c in line.characters if c.text.strip())


def _levelled(corners: Array) -> Array:
    """The detector's angle is a degree or two out, and more for a short word. Most such lines are level."""
    width, height = sides(corners)
    angle = abs(tilt(corners))
    if angle < math.radians(8) and angle * max(width, height) < 0.15 * min(width, height):
        return corners.mean(axis=0) + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2)
    return corners


def _with_currency(pixels: Array, line: Line) -> Line:
    """Shops set a small ¥ beside a large price, and the detector leaves it out. Look past both ends for one."""
    if line.column or not _BARE_PRICE.match(plain_form(line.text)):
        return line
    h, w = line.ink.shape
    for end, start, stop in ((0, -0.5 * h, w), (-1, 0, w + 0.5 * h)):
        corners = line.place(start, 0, stop, h)
        patch = Patch.of(straighten(pixels, corners, LINE_PIXELS))
        ink = _own_ink(patch)
        pieces = runs(ink.max(axis=0))
        if len(pieces) < 2:
            continue
        columns = pieces[end]
        sign = patch.part(columns=slice(*columns)).trimmed().pixels
        rest = slice(columns[0]) if end else slice(columns[1], None)
        digits = patch.part(columns=rest).trimmed().on_paper(0, 0, h // 10)
        # Alone, a ¥ reads as 夫; before digits of its own size, it does not.
        sign = resized(sign, sign.shape[1] * len(digits) / len(sign), len(digits))
        row = replace(Patch.of(np.hstack([digits, sign] if end else [sign, digits])), paper=patch.paper)
        read = [c for c in recognise(row.with_margin(0.2))[0] if c.text.strip()]
        if read and _CURRENCY.match(read[end].text):
            moved = [replace(c, position=(c.position * w - start) / (stop - start)) for c in line.characters]
            moved.insert(len(moved) if end else 0, replace(read[end], position=columns.mean() / ink.shape[1]))
            return Line(corners, tuple(moved), ink)
    return line


def read_line(pixels: Array, rectangle: Array) -> Line:
    """What one of the detector's rectangles holds, in an RGB picture in 0..1."""
    corners = _levelled(level_frame(rectangle.astype(np.float64)))
    width, height = sides(corners)
    readings = [_read_across(pixels, corners)] if height < 2.5 * width else []
    if height > 1.3 * width:
        down = _read_across(pixels, np.roll(corners, -1, axis=0))
        if abs(tilt(corners)) < UPRIGHT:
            readings += [Line(down.corners, down.characters, down.ink, has_square_script(down.text))]
            readings += [] if readings[-1].column else [_read_stacked(pixels, down)]
        readings += [down, _read_across(pixels, np.roll(corners, 1, axis=0))]
    best = max(readings, key=merit)
    return _with_currency(pixels, best) if merit(best) > 0 else Line(best.corners, (), best.ink)


def _are_in_a_row(a: Array, b: Array) -> bool:
    """Whether two rectangles could be words or spread characters of one line."""
    a, b = sorted((level_frame(a), level_frame(b)), key=lambda corners: -sides(corners)[0])
    (a_width, a_height), (b_width, b_height) = sides(a), sides(b)
    x, y = b.mean(axis=0) - a.mean(axis=0)
    cos, sin = math.cos(tilt(a)), math.sin(tilt(a))
    gap = abs(x * cos + y * sin) - (a_width + b_width) / 2
    alike = 0.5 < a_height / b_height < 2 and a_height < 2 * a_width
    return alike and abs(y * cos - x * sin) < 0.3 * a_height and gap < 1.5 * a_height


def joined_across(rectangles: list[Array]) -> list[Array]:
    """One rectangle for the pieces that stand in a row."""
    row_of = np.arange(len(rectangles))
    for (i, a), (j, b) in combinations(enumerate(rectangles), 2):
        near = np.abs(a.mean(axis=0) - b.mean(axis=0)).max() < 2 * (np.ptp(a, axis=0) + np.ptp(b, axis=0)).max()
        if near and _are_in_a_row(a, b):
            row_of[row_of == row_of[j]] = row_of[i]
    rows = [np.concatenate([rectangles[i] for i in np.flatnonzero(row_of == row)]) for row in np.unique(row_of)]
    return [cv2.boxPoints(cv2.minAreaRect(points.astype(np.float32))) for points in rows]


def joined_down(rectangles: list[Array]) -> list[Array]:
    return [column[:, ::-1] for column in joined_across([rectangle[:, ::-1] for rectangle in rectangles])]


def _is_stroke_of(line: Line, other: Line) -> bool:
    """The detector now and then marks one stroke of a huge character as a line of its own."""
    if len(line.text) > 1 or len(other.text) <= len(line.text):
        return False
    return cv2.pointPolygonTest(other.place(*other.bounds).astype(np.float32), line.corners.mean(axis=0), False) > 0


def _without_neighbours(line: Line, lines: list[Line]) -> Line:
    """Give up the ink that is cut off at either end, where that end lies in the next piece of the row."""
    _, labels, _, centres = cv2.connectedComponentsWithStats(line.ink.astype(np.uint8))
    others = [other.corners.astype(np.float32) for other in lines if other is not line]
    ink = line.ink.copy()
    for label in set(map(int, labels[:, [0, -1]].flat)) - {0}:
        centre = to_picture(line.corners, centres[[label]] / ink.shape[::-1])[0]
        if any(cv2.pointPolygonTest(corners, centre, False) > 0 for corners in others):
            ink[labels == label] = False
    return replace(line, ink=ink)


def tidied(lines: list[Line]) -> list[Line]:
    """A picture's lines, with no stroke counted twice."""
    lines = [line for line in lines if not any(_is_stroke_of(line, other) for other in lines)]
    return [_without_neighbours(line, lines) for line in lines]
