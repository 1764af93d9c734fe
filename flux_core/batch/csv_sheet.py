"""The rows of a CSV file."""

import csv
import io
import logging
import math
import re
from collections.abc import Iterator
from itertools import islice

from charset_normalizer import from_bytes

from .. import limits
from ..errors import FluxError
from .sheet import SheetRow, filled_rows, header_index, no_header

ENCODINGS = ["utf_8", "utf_16", "gb18030"]  # what Excel writes in English and in Chinese, strictest first
DELIMITERS = ",;\t|"
_NAME_THE_ENCODING = "Save it as CSV UTF-8 or XLSX, or name its encoding, such as --encoding cp1252, big5 or gbk."
_log = logging.getLogger(__name__)


def _decode(data: bytes, encoding: str | None) -> str:
    try:
        if encoding:
            return data.decode(encoding).removeprefix("\ufeff")
        # The library's ranking is made for prose, and would take some UTF-8 price lists for GBK.
        readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
        reading = min(readings, key=lambda match: ENCODINGS.index(match.encoding))
    except (LookupError, ValueError) as error:
        raise FluxError(f"It is not text in {encoding or 'UTF-8, UTF-16 or GBK'}. {_NAME_THE_ENCODING}") from error
    if reading.encoding == "gb18030":  # other code pages can pass for it, so the guess is shown
        sample = next((cell[:40] for cell in re.split(f"[{DELIMITERS}\r\n]", str(reading)) if not cell.isascii()), "")
        _log.warning("The table was read as GBK, as in %r. Is that garbled? %s", sample, _NAME_THE_ENCODING)
    return str(reading)


def _records(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    count = 0
    try:
        for record in csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True, strict=strict):
            count += 1
            yield [cell.strip() for cell in record]
    except csv.Error as error:
        if strict:
            raise FluxError(
                f"Row {count + 1} is not valid CSV ({error}). Close its quotation marks, and double any inside a cell."
            ) from error


def read_csv(data: bytes, encoding: str | None) -> list[SheetRow]:
    """The header and the rows below it."""
    text = _decode(data, encoding)
    if "\0" in text:
        raise FluxError(f"It holds NUL characters, so it is not plain text. {_NAME_THE_ENCODING}")
    for delimiter in DELIMITERS:
        start = header_index(filled_rows(_records(text[:1_000_000], delimiter, strict=False)))
        if start is not None:
            stop = start + limits.TABLE_ROWS.most + 2
            rows = list(islice(filled_rows(_records(text, delimiter, strict=True)), start, stop))
            if start + len(rows) == stop:  # the rest is counted by its lines, unread
                limits.TABLE_ROWS.check(max(len(rows) - 1, text.count("\n") - rows[0][0]))
            return rows
    raise no_header("its")
