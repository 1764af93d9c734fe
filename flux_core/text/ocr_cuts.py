"""Where one character of a line ends and the next begins.

The recogniser places a character only to within about a third of the line's height, which is wider than a comma, and
a gap in the ink may as well lie inside a character (川, %). So all the cuts of a line are chosen together: each
character should get ink of about its usual width, near where it was read.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from .fonts import faces_for
from .ocr_lines import Line
from .ocr_models import Array
from .patches import runs
from .typeset import set_text

REACH = 0.5  # how far past a character's place its cuts are looked for, as a share of the line's height
PLACE_WEIGHT, STROKE_WEIGHT = 1.0, 0.5


def _usual_length(character: str, column: bool) -> float:
    left, top, right, bottom = set_text(character, faces_for(None), False).ink
    return bottom - top if column else right - left


def _candidates(ink: Array) -> Array:
    """[n, 3]: where ink ends, where it begins again, and how much is cut. Gaps, and thin places of ink."""
    gaps = [(start, stop, 0) for start, stop in runs(ink == 0) if start > 0 and stop < len(ink)]
    dips = np.pad((ink[1:-1] <= ink[:-2]) & (ink[1:-1] <= ink[2:]) & (ink[1:-1] > 0), 1)
    thin = [((start + stop) / 2, (start + stop) / 2, ink[start]) for start, stop in runs(dips)]
    return np.array(sorted(gaps + thin), float).reshape(-1, 3)


@lru_cache(maxsize=8)
def extents(line: Line) -> dict[int, tuple[float, float]]:
    """Start and stop of the ink of each character that is no space, by its index, in the pixels of `line.ink`."""
    left, top, right, bottom = line.bounds
    height, ink = bottom - top, line.ink[:, left:right].sum(axis=0)
    inked = {index: character for index, character in enumerate(line.characters) if character.text.strip()}
    places = np.array([character.position * line.ink.shape[1] - left for character in inked.values()])
    lengths = np.array([_usual_length(character.text, line.column) for character in inked.values()])
    lengths *= np.count_nonzero(ink) / lengths.sum()
    candidates = _candidates(ink)
    choices = [np.zeros((1, 3))]
    for before, after in pairwise(places):
        near = candidates[(candidates[:, 1] > before - REACH * height) & (candidates[:, 0] < after + REACH * height)]
        choices.append(np.vstack([near, [(before + after) / 2] * 2 + [height]]))  # halfway is the last resort
    choices.append(np.array([[len(ink), len(ink), 0]], float))
    cuts = _cheapest(choices, places / height, lengths / height, height)
    return {index: (left + cuts[n][1], left + cuts[n + 1][0]) for n, index in enumerate(inked)}


def _cheapest(choices: list[Array], places: Array, lengths: Array, height: float) -> list[Array]:
    """One cut out of each of `choices`, by Viterbi's algorithm."""
    costs, trail = np.zeros(1), []
    for (first, second), place, length in zip(pairwise(choices), places, lengths, strict=True):
        starts, stops = first[:, None, 1] / height, second[None, :, 0] / height
        misfit = (stops - starts - length) ** 2 + PLACE_WEIGHT * ((starts + stops) / 2 - place) ** 2
        totals = costs[:, None] + misfit + 100 * (stops <= starts) + STROKE_WEIGHT * second[:, 2] / height
        costs = totals.min(axis=0)
        trail.append(totals.argmin(axis=0))
    picks = [0]
    for step in reversed(trail):
        picks.append(step[picks[-1]])
    return [choice[pick] for choice, pick in zip(choices, reversed(picks), strict=True)]
