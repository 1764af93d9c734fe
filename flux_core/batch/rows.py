"""Check one row: its picture, its output, and the place for its text."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

from .. import limits
from ..errors import FluxError
from ..options import MAX_SEED, EditOptions
from ..picture_files import picture_size, read_mask
from ..text.crops import check_regions
from ..text.find import Pair, check_pairs
from ..text.fonts import check_characters, faces_for
from ..text.masks import ERASE, gather_regions, split_texts
from ..text.ocr_models import require_ocr
from ..text.regions import Region
from .paths import Folders
from .table import PLACES, Row

T = TypeVar("T")
_NUMBER = r"[-+]?\d{1,9}(?:\.\d+)?"
_ANY_SHAPE = ((0, 0), (9, 0), (9, 9))
_SHAPES_KEPT = 1024


@dataclass(frozen=True)
class CheckedRow:
    row: Row
    image: Path
    size: tuple[int, int]
    output: str
    target: Path  # the output with its links resolved
    regions: tuple[Region, ...]
    pairs: tuple[Pair, ...]


def _numbers(cell: str) -> list[float]:
    words = [word for word in re.split(r"[\s,;，；()（）\[\]]+", cell) if word]
    return [float(word) for word in words] if all(re.fullmatch(_NUMBER, word) for word in words) else []


def _box(cell: str) -> list[tuple[float, float]]:
    numbers = _numbers(cell)
    if len(numbers) != 4 or min(numbers[2:]) <= 0:
        raise FluxError(f"The box is {cell!r:.60}. Give x, y, width and height in pixels, such as 40 100 320 64.")
    x, y, width, height = numbers
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def _polygon(cell: str) -> list[tuple[float, float]]:
    numbers = _numbers(cell)
    if len(numbers) < 6 or len(numbers) % 2:
        raise FluxError(f"The polygon is {cell!r:.60}. Give x and y for three or more corners: 10 10 90 20 80 60.")
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _areas(mask: Path, count: int, size: tuple[int, int]) -> tuple[Region, ...] | str:
    """Without their texts, so that one tracing serves every price. A count of 0 takes as many as there are."""
    try:
        return tuple(gather_regions(*size, "", f"{ERASE}\n" * count, read_mask(mask)))
    except FluxError as error:
        return str(error)  # a cache would not keep the exception


def _check_seed(cell: str) -> None:
    if cell and not (re.fullmatch(r"\d{1,20}(\.00?)?", cell) and seed_of(cell) <= MAX_SEED):
        raise FluxError(f"The seed is {cell!r:.40}. Give a whole number from 0 to {MAX_SEED}, or leave it empty.")


def seed_of(cell: str) -> int:
    return int(cell.partition(".")[0])


class RowChecker:
    """Holds what many rows share, so that each file is opened once."""

    def __init__(self, folders: Folders, options: EditOptions) -> None:
        self._folders, self._options, self._faces = folders, options, faces_for(options.font)
        self._source, self._size = cache(folders.source), cache(picture_size)
        self._output = cache(folders.destination)
        self._areas, self._check_regions = lru_cache(_SHAPES_KEPT)(_areas), lru_cache(_SHAPES_KEPT)(check_regions)
        self._require_ocr = cache(require_ocr)
        self.inputs: set[Path] = set()

    def check(self, row: Row) -> CheckedRow | list[str]:
        """The row ready for use, or all that is wrong with it."""
        faults = list(row.faults)

        def attempt(step: Callable[[], T]) -> T | None:
            try:
                return step()
            except FluxError as error:
                faults.append(str(error))
                return None

        if faults:
            return faults
        row = replace(row, text="") if row.text.lower() == ERASE else row
        image = attempt(lambda: self._input("image", row.image))
        size = attempt(lambda: self._size(image)) if image else None
        named = row.output or (self._folders.default_output(row.image) if size else "")
        output = attempt(lambda: self._output(named)) if named else None
        place = attempt(lambda: self._place(row, size))
        attempt(lambda: _check_seed(row.seed))
        attempt(lambda: limits.PROMPT_LENGTH.check(len(row.caption)))
        if faults or not (image and size and output and place):
            return faults
        return CheckedRow(row, image, size, *output, *place)

    def _input(self, column: str, cell: str) -> Path:
        if not cell:
            raise FluxError(f"The {column} cell is empty. Give the file's path from the table's folder.")
        self.inputs.add(self._source(cell))
        return self._source(cell)

    def _masked(self, mask: Path, text: str, size: tuple[int, int]) -> tuple[Region, ...]:
        texts = split_texts(text)
        areas = self._areas(mask, len(texts), size)
        if isinstance(areas, str):
            raise FluxError(areas)
        return tuple(replace(area, text=line) for area, line in zip(areas, texts, strict=True)) if texts else areas

    def _place(self, row: Row, size: tuple[int, int] | None) -> tuple[tuple[Region, ...], tuple[Pair, ...]]:
        given = [column for column in PLACES if getattr(row, column)]
        if len(given) != 1:
            found = f"It has {' and '.join(given)}" if given else "It has no place for the text"
            raise FluxError(f"{found}. Fill in exactly one of: {', '.join(PLACES)}.")
        if row.find:
            self._require_ocr()
            check_characters(Region(row.text, _ANY_SHAPE).lines, self._faces)
            return (), tuple(check_pairs([(row.find, row.text)]))
        if row.mask:
            mask = self._input("mask", row.mask)
            self._size(mask)
            regions = self._masked(mask, row.text, size) if size else ()
        else:
            regions = (Region(row.text, _box(row.box) if row.box else _polygon(row.polygon)),)
        if size:
            self._check_regions(*size, regions, self._options.font, self._options.crop_mode)
        return regions, ()
