"""A grid of cells, from either kind of file, and the search for its header."""

from collections.abc import Iterable, Sequence
from itertools import islice

from ..errors import FluxError
from ..text.spelling import search_form

Cell = str | FluxError
"""What a cell shows, or why that cannot be known. The error matters only in a column that the batch uses."""

SheetRow = tuple[int, Sequence[Cell]]
"""A row that is not empty, with its number as a spreadsheet shows it."""

HEADER_DEPTH = 50


def column_names(cells: Sequence[Cell]) -> list[str]:
    return [search_form(cell) if isinstance(cell, str) else "" for cell in cells]


def filled_rows(rows: Iterable[Sequence[Cell]]) -> Iterable[SheetRow]:
    return ((number, cells) for number, cells in enumerate(rows, 1) if any(cells))


def header_index(rows: Iterable[SheetRow]) -> int | None:
    """Which of the rows is the header. A title and notes may stand above it."""
    first = enumerate(islice(rows, HEADER_DEPTH))
    return next((index for index, (_, cells) in first if {"image", "text"} <= set(column_names(cells))), None)


def no_header(whose: str) -> FluxError:
    return FluxError(
        f"None of {whose} first {HEADER_DEPTH} rows names the columns image and text. "
        "Add a header row such as: image,find,text"
    )
