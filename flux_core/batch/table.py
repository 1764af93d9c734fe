"""A table file as rows of named cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from .. import limits
from ..errors import FluxError
from .csv_sheet import read_csv
from .sheet import Cell, SheetRow, column_names
from .xlsx_sheet import read_xlsx

PLACES = ("box", "polygon", "mask", "find")
COLUMNS = ("image", "text", *PLACES, "output", "caption", "seed")
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FORMULA_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!"}


@dataclass(frozen=True)
class Row:
    number: int
    image: str = ""
    text: str = ""
    box: str = ""
    polygon: str = ""
    mask: str = ""
    find: str = ""
    output: str = ""
    caption: str = ""
    seed: str = ""
    faults: tuple[str, ...] = ()  # cells that could not be read


def _check_header(names: Sequence[str]) -> None:
    for name in names:
        if name in COLUMNS and names.count(name) > 1:
            raise FluxError(f"It has two columns named {name}. Rename or delete one.")
        meant = get_close_matches(name, [column for column in COLUMNS if column not in names], 1, 0.8)
        if meant and name not in COLUMNS:  # other columns are the user's notes, but a misspelt one would go unnoticed
            raise FluxError(f"The column {name!r} looks like {meant[0]}. Spell it so, or give it a name less alike.")
    if not set(PLACES) & set(names):
        raise FluxError(f"No column says where the text goes. Add one of: {', '.join(PLACES)}.")


def _row(number: int, cells: Sequence[Cell], names: Sequence[str], is_csv: bool) -> Row:
    used = {name: cell for name, cell in zip(names, cells, strict=False) if name in COLUMNS}
    faults = [f"The {name} cell {cell}" for name, cell in used.items() if isinstance(cell, FluxError)]
    if is_csv and used.get("text") in _FORMULA_ERRORS:  # unlike a workbook, a CSV does not mark them
        faults.append(f"The text is {used['text']}, a formula's error. Mend it, or give it as a Text cell in XLSX.")
    if is_csv and any(cells[len(names) :]):
        faults.append(
            "It has more cells than the header has names. "
            "Put quotation marks around a cell that holds the separator, or give the last column a name."
        )
    if is_csv and "text" not in used:  # an empty text erases, so a lost one must not pass for empty
        faults.append("It ends before the text column. Give every cell, also the empty ones.")
    return Row(number, faults=tuple(faults), **{name: cell for name, cell in used.items() if isinstance(cell, str)})


def _rows(sheet: list[SheetRow], is_csv: bool) -> list[Row]:
    names = column_names(sheet[0][1])
    _check_header(names)
    while not names[-1]:
        names.pop()
    rows = [_row(number, cells, names, is_csv) for number, cells in sheet[1:] if cells != sheet[0][1]]
    rows = [row for row in rows if any(getattr(row, column) for column in COLUMNS) or row.faults]
    if not rows:
        raise FluxError("It has no rows below the header. Add one row for each text.")
    return rows


def read_table(path: Path, encoding: str | None = None) -> list[Row]:
    """The rows of a CSV or XLSX file, told apart by their content. `encoding` is for a CSV only."""
    try:
        limits.TABLE_BYTES.check(path.stat().st_size)
        data = path.read_bytes()
        if data.startswith(_OLD_OFFICE):
            raise FluxError("It is an old XLS workbook, or has a password. Save it as XLSX, without one.")
        is_csv = not data.startswith(_ZIP)
        return _rows(read_csv(data, encoding) if is_csv else read_xlsx(data), is_csv)
    except (OSError, ValueError) as error:
        cure = "Give the path of a CSV or XLSX file, and close it if another program holds it."
        raise FluxError(f"Cannot read the table {path} ({error}). {cure}") from error
    except FluxError as error:
        raise FluxError(f"Cannot use the table {path.name}. {error}") from error
