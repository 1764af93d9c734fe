"""Find old text in a picture, and give the regions that replace it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import regex
from torch import Tensor

from .. import limits
from ..errors import FluxError
from ..pictures import check_picture
from .ocr_lines import Line
from .ocr_looks import looks
from .ocr_models import Array, require_ocr
from .ocr_outlines import region_around
from .reading_order import reading_order
from .regions import Region
from .spelling import can_read, plain_form, search_form

Pair = tuple[str, str]

LINES_LISTED = 40
_ARROW = regex.compile("[=＝][>＞》]")  # a Chinese keyboard types the wide forms, or a title mark
# Patterns for the one place in a line where a match starts or stops.
_INSIDE_NUMBER = regex.compile(r"(?<=\d)(?=\d|,\d{3})|(?<=\d[.,])(?=\d)")
_INSIDE_WORD = regex.compile(r"(?<=\p{Latin})(?=[\p{Latin}\d])|(?<=\d)(?=\p{Latin}|[.,]\d)")


@dataclass(frozen=True)
class _Match:
    line: Line
    span: range  # of the line's characters
    new: str

    def overlaps(self, other: "_Match") -> bool:
        return self.line is other.line and self.span.start < other.span.stop and other.span.start < self.span.stop

    def is_cut_from(self, inside: regex.Pattern) -> bool:
        forms = [plain_form(character.text) or " " for character in self.line.characters]
        ends = [len("".join(forms[:end])) for end in (self.span.start, self.span.stop)]
        return any(inside.match("".join(forms), pos=end) for end in ends)


def parse_pairs(lines: str | Iterable[str]) -> list[Pair]:
    """Read one 'OLD=>NEW' from each line of a text, or from each item of a list. An empty NEW erases."""
    pairs = []
    for line in lines.splitlines() if isinstance(lines, str) else lines:
        sides = [side.strip() for side in _ARROW.split(line)]
        if len(sides) == 2:
            pairs.append((sides[0], sides[1]))
        elif search_form(line):
            raise FluxError(f"{line.strip()!r:.80} needs exactly one =>. Write one pair a line, such as ¥199=>¥149.")
        limits.REGIONS.check(len(pairs))
    return check_pairs(pairs)


def check_pairs(pairs: Iterable[Pair]) -> list[Pair]:
    """The pairs without repeats."""
    seen: dict[str, Pair] = {}
    for old, new in pairs:
        limits.TEXT_LENGTH.check(max(len(old), len(new)))
        if not search_form(old):
            raise FluxError(f"Nothing to find for the new text {new!r:.80}. Give the old text too, as in ¥199=>¥149.")
        _, earlier = seen.setdefault(search_form(old), (old, new))
        if earlier != new:
            raise FluxError(f"{old!r:.80} is to become both {earlier!r:.80} and {new!r:.80}. Keep one of the two.")
    return list(seen.values())


def _occurrences(lines: Sequence[Line], old: str, new: str) -> Iterator[_Match]:
    pattern = regex.compile(regex.escape(search_form(old)))
    for line in lines:
        forms = [search_form(character.text) for character in line.characters]
        owners = [index for index, form in enumerate(forms) for _ in form]
        for found in pattern.finditer("".join(forms), overlapped=True):
            yield _Match(line, range(owners[found.start()], owners[found.end() - 1] + 1), new)


def _match(lines: Sequence[Line], pairs: Sequence[Pair]) -> tuple[list[_Match], list[str]]:
    """The matches, and the old texts that have none. The longest old text has first pick."""
    taken: list[_Match] = []
    missing = []
    for old, new in sorted(pairs, key=lambda pair: -len(search_form(pair[0]))):
        # ¥199 must never turn ¥1999 into ¥1499. Words are less strict, because the OCR drops spaces.
        found = [match for match in _occurrences(lines, old, new) if not match.is_cut_from(_INSIDE_NUMBER)]
        found = [match for match in found if not any(map(match.overlaps, taken))]
        missing += [] if found else [old]
        for match in [match for match in found if not match.is_cut_from(_INSIDE_WORD)] or found:
            if not any(map(match.overlaps, taken)):
                taken.append(match)
        limits.REGIONS.check(len(taken))
    return taken, missing


def _whole(line: Line) -> _Match:
    return _Match(line, range(len(line.text) - len(line.text.lstrip()), len(line.text.rstrip())), line.text.strip())


def _not_found(missing: Sequence[str], lines: Sequence[Line]) -> FluxError:
    texts = [repr(line.text.strip()) for line in lines if line.characters]
    more = f" and {len(texts) - LINES_LISTED} more lines" if len(texts) > LINES_LISTED else ""
    read = f"The picture reads: {', '.join(texts[:LINES_LISTED])}{more}." if texts else "No text was read in it."
    if not all(map(can_read, missing)):
        cure = "The OCR reads Chinese, Japanese and Latin letters only: mark the place with a region or a mask."
    elif any(any(_occurrences(lines, old, "")) for old in missing):
        cure = "It occurs only inside a longer number or another pair's text: give that whole text."
    else:
        cure = "Spell the old text as it was read, within one line, or mark the place with a region or a mask."
    return FluxError(f"Cannot find {', '.join(map(repr, missing))} in the picture. {read} {cure}")


def _regions(pixels: Array, matches: Sequence[_Match], lines: Sequence[Line]) -> list[Region]:
    regions = [region_around(pixels, match.line, match.span, match.new, lines) for match in matches]
    return [regions[index] for index in reading_order([np.array(region.polygon) for region in regions])]


def find_text(image: Tensor, pairs: Iterable[Pair] = ()) -> list[Region]:
    """A region with the new text over each occurrence of an old one, in an image [1, H, W, 3] in 0..1.

    With no pairs, a region for every line, holding the text that was read.
    """
    pairs = check_pairs(pairs)
    pictures = check_picture(image)
    if len(pictures) > 1:
        raise FluxError(f"The image is a batch of {len(pictures)}. Find text in one picture at a time.")
    require_ocr()
    pixels, failures = pictures[0].numpy(), []
    for lines in looks(pixels):
        if not pairs:
            return _regions(pixels, [_whole(line) for line in lines if line.characters], lines)
        matches, missing = _match(lines, pairs)
        if not missing:
            return _regions(pixels, matches, lines)
        failures.append((missing, lines))
    raise _not_found(*min(failures, key=lambda failure: len(failure[0])))
