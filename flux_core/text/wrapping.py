"""Where a text that is long for its box breaks into lines."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import regex

from .scripts import clusters

TRAINED_LINE_LENGTH = 20
_WORTH_A_LINE = 1.2  # one more line must make the characters this much larger
_IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff01-\uff60]"
_NO_START = r"[ \p{M}\p{Pe}\p{Pf}.,;:!?%、。，．；：！？％…ー々ぁぃぅぇぉっゃゅょァィゥェォッャュョ]"
_NO_END = r"[\p{Ps}\p{Pi}\p{Sc}]"
_BREAK = regex.compile(rf"(?:(?<= |{_IDEOGRAPH}|\p{{L}}-)|(?={_IDEOGRAPH}))(?<!{_NO_END})(?!{_NO_START})")


def wrap(lines: Sequence[str], length_of: Callable[[str], float], along: float, across: float) -> list[str]:
    """Balanced lines that let the text be largest, where `count` lines of `length` ems allow an em of
    min(along / length, across / count). Breaks that were typed are kept, and added to only in overlong lines.
    """
    overlong = any(len(clusters(line)) > TRAINED_LINE_LENGTH for line in lines)
    best, best_em = list(lines), min(along / max(map(length_of, lines)), across / len(lines))
    if (len(lines) > 1 and not overlong) or across / (len(lines) + 1) <= best_em:
        return best
    words = [_words(line) for line in lines]
    ends = [list(accumulate(map(length_of, line), initial=0.0)) for line in words]
    needed = best_em * (1.0 if overlong else _WORTH_A_LINE)
    for count in range(len(lines) + 1, sum(max(1, len(line)) for line in words) + 1):
        if across / count <= needed:
            break
        length = _shortest_length(ends, count)
        if (em := min(along / length, across / count)) > needed:
            best = [
                "".join(line[start:stop]).strip()
                for line, line_ends in zip(words, ends, strict=True)
                for start, stop in _fill(line_ends, length)
            ]
            needed = em * 1.05
    return best


def _words(line: str) -> list[str]:
    """The parts that stay whole. A word longer than any trained line may break anywhere."""
    words = [clusters(word) for word in _BREAK.split(line) if word]
    return [part for word in words for part in (word if len(word) > TRAINED_LINE_LENGTH else ["".join(word)])]


def _fill(ends: list[float], length: float) -> list[tuple[int, int]]:
    """The spans of words on each line, taking as many as fit."""
    spans, start = [], 0
    while start < len(ends) - 1:
        stop = max(start + 1, bisect_right(ends, ends[start] + length) - 1)
        spans.append((start, stop))
        start = stop
    return spans or [(0, 0)]


def _shortest_length(ends: list[list[float]], count: int) -> float:
    low = max(b - a for line in ends for a, b in pairwise(line))
    high = max(line[-1] for line in ends)
    while high - low > 0.05:
        middle = (low + high) / 2
        low, high = (low, middle) if sum(len(_fill(line, middle)) for line in ends) <= count else (middle, high)
    return high + 1e-6
