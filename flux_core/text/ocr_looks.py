"""Looking at a picture at several sizes, because the detector is sure only of text that is neither huge nor tiny."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from .frames import sides
from .ocr_lines import Line, joined_across, joined_down, merit, read_line, tidied
from .ocr_models import Array, detect
from .spelling import search_form

SHORT_SIDE, LONG_SIDES = 736, (2000, 3200)  # the sizes that the detector looks at: usually, and for small print
HEADLINE_THICKNESS = 24  # pixels of a reduced picture; thinner lines are seen better at the usual size
HEADLINE_CONFIDENCE = 0.85  # several small lines, taken for one, read less surely than this
_TIE = 0.2  # in merit: half a sure character


def looks(pixels: Array) -> Iterator[list[Line]]:
    """The picture's lines as usually read, then in the ways that help with spread, faint and tiny text."""
    short, long = sorted(pixels.shape[:2])
    usual = min(max(1.0, SHORT_SIDE / short), LONG_SIDES[0] / long)
    rectangles = detect(pixels, usual)
    from_afar = {scale: detect(pixels, scale) for scale in (usual / 2, usual / 4)}
    headlines = [line for scale, found in from_afar.items() for line in _headlines(pixels, found, scale)]

    def read(found: list[Array]) -> list[Line]:
        lines = [read_line(pixels, rectangle) for rectangle in found]
        for headline in headlines:
            lines = _mended(lines, headline)
        for join in (joined_across, joined_down):
            for row in join([line.corners for line in lines if _is_letter(line)]):
                if max(sides(row)) > 3 * _thickness(row):
                    lines = _mended(lines, read_line(pixels, row))
        return tidied(lines)

    yield read(rectangles)
    for join in (joined_across, joined_down):
        if len(joined := join(rectangles)) < len(rectangles):
            yield read(joined)
    yield read(joined_across(from_afar[usual / 2]))
    yield read(joined_across(detect(pixels, min(usual * 2, LONG_SIDES[1] / long))))


def _thickness(corners: Array) -> float:
    return min(sides(corners))


def _is_letter(line: Line) -> bool:
    """Letters that stand alone in a row are one spread word. Digits may be a calendar's."""
    return len(line.text.strip()) <= 1 and not line.text.strip().isdigit()


def _headlines(pixels: Array, rectangles: list[Array], scale: float) -> list[Line]:
    lines = [read_line(pixels, corners) for corners in rectangles if _thickness(corners) * scale >= HEADLINE_THICKNESS]
    legible = [line for line in lines if search_form(line.text)]
    return [line for line in legible if np.mean([c.confidence for c in line.characters]) >= HEADLINE_CONFIDENCE]


def _shared(a: Line, b: Line) -> float:
    """How much of the smaller line's rectangle lies in the other's, from 0 to 1."""
    first, second = (line.corners.astype(np.float32) for line in (a, b))
    return cv2.intersectConvexConvex(first, second)[0] / max(1.0, min(map(cv2.contourArea, (first, second))))


def _mended(lines: Sequence[Line], whole: Line) -> list[Line]:
    """From close by, large or spread text falls to pieces and loses characters. Put the whole in their place."""
    text, thickness = search_form(whole.text), _thickness(whole.corners)
    under = [line for line in lines if _shared(line, whole) > 0.5]
    pieces = [line for line in under if _thickness(line.corners) > 0.4 * thickness or search_form(line.text) in text]
    # Words or numbers that stand apart were read rightly, and as one line their digits could run together.
    apart = [line for line in pieces if not any(_shared(line, other) for other in pieces if other is not line)]
    words = sum(merit(line) for line in apart if not _is_letter(line))
    if words > merit(whole) - _TIE or any(len(search_form(line.text)) > len(text) for line in pieces):
        return list(lines)
    return [*(line for line in lines if line not in pieces), whole]
