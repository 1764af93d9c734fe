"""The rows of an XLSX workbook, each cell as the spreadsheet shows it."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from .. import limits
from ..errors import FluxError, optional_import
from .cell_formats import UNKNOWN_LOOK, shown
from .sheet import Cell, SheetRow, filled_rows, header_index, no_header

EXCEL_ROWS = 1_048_576
_FIRST_OWN_FORMAT = 164
# Formats that Excel leaves to the computer's region. openpyxl gives the first two as American and the rest as General.
_REGIONAL_FORMATS = {14, 22, *range(23, 37), *range(50, _FIRST_OWN_FORMAT)}
# openpyxl's streaming reader does not tell these, and would take many seconds to count the rows.
_FILLED_ROW = re.compile(rb"</(?:v|is)></c>(?:<c [^<>]*/>)*</row>")
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_NEVER_CALCULATED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>(?:[^<>]*</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def _check_size(archive: zipfile.ZipFile) -> None:
    parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
    limits.TABLE_BYTES.check(sum(part.file_size for part in parts))
    for part in parts:
        if "worksheets/" in part.filename:
            xml = archive.read(part)
            if any(islice(_FILLED_ROW.finditer(xml), limits.TABLE_ROWS.most + 1, None)):
                limits.TABLE_ROWS.check(xml.count(b"</row>") - 1)


def _cell(cell: Any) -> Cell:
    if cell.value is None:
        return ""
    if cell.data_type == "e":
        return FluxError(f"shows the error {cell.value}. Mend its formula.")
    if not isinstance(cell.value, str | bool) and cell.style_array.numFmtId in _REGIONAL_FORMATS:
        return FluxError(UNKNOWN_LOOK)
    value = cell.value
    if isinstance(value, str):  # XML cannot hold a carriage return, so Excel spells it out
        value = re.sub("\r\n?", "\n", value.replace("_x000D_", "\r"))
    try:
        return shown(value, cell.number_format).strip()
    except FluxError as error:
        return error


def _grid(sheet: Any) -> Iterator[list[Cell]]:
    sheet.reset_dimensions()  # some programs write a wrong size, and the reader would stop there
    return ([_cell(cell) for cell in row] for row in islice(sheet.iter_rows(), EXCEL_ROWS))


def _table_sheet(book: Any) -> Any:
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    sheets = [sheet for sheet in sheets if header_index(filled_rows(_grid(sheet))) is not None]
    if not sheets:
        raise no_header("any visible sheet's")
    if len(sheets) > 1:
        names = " and ".join(repr(sheet.title) for sheet in sheets)
        raise FluxError(f"The sheets {names} each hold a table. Hide or delete all but one.")
    return sheets[0]


def _rows(sheet: Any, xml: bytes, addresses: Any) -> list[SheetRow]:
    grid = list(_grid(sheet))

    def put(row: int, column: int, cell: Cell) -> None:
        cells = grid[row - 1]
        cells += [""] * (column - len(cells))
        cells[column - 1] = cell

    for address in _NEVER_CALCULATED.findall(xml):
        error = FluxError("is a formula that was never calculated. Open the workbook and save it again.")
        row, column = addresses.coordinate_to_tuple(address.decode())
        put(row, column, error)
    for area in _MERGED.findall(xml):  # a cell merged downwards holds for each of its rows
        left, top, _, bottom = addresses.range_boundaries(area.decode())
        for row in range(top + 1, min(bottom, len(grid)) + 1):
            if any(grid[row - 1]) and len(grid[top - 1]) >= left:
                put(row, left, grid[top - 1][left - 1])
    rows = list(filled_rows(grid))
    return rows[header_index(rows) :]


def read_xlsx(data: bytes) -> list[SheetRow]:
    """The header and the rows below it, from the one visible sheet that has a header."""
    openpyxl = optional_import("openpyxl", "Reading an XLSX table", "openpyxl")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about features that would be lost on saving
            _check_size(archive)
            with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
                sheet = _table_sheet(book)
                return _rows(sheet, archive.read(sheet._worksheet_path), openpyxl.utils.cell)
    except FluxError:
        raise
    except Exception as error:  # a damaged workbook can raise nearly anything
        raise FluxError(f"It is not a readable XLSX workbook ({error}). Save it again as XLSX or CSV.") from error
