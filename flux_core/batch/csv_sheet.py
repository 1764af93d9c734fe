"""The rows of a CSV file."""

import csv
import io
import math
from collections.abc import Iterator
from itertools import islice

from charset_normalizer import from_bytes

from .. import limits
from ..errors import FluxError
from .sheet import SheetRow, filled_rows, header_index, no_header

ENCODINGS = ["utf_8", "utf_16", "gb18030"]  # what Excel writes in English and in Chinese, strictest first
DELIMITERS = ",;\t|"
_RARE_SHARE = 0.2
_NAME_THE_ENCODING = "Save it as CSV UTF-8 or XLSX, or name its encoding, such as --encoding cp1252, big5 or gbk."


def _decode(data: bytes, encoding: str | None) -> str:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, ValueError) as error:
            raise FluxError(f"It cannot be read as {encoding} ({error}). {_NAME_THE_ENCODING}") from error
    readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    reading = min(readings, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if reading is None or "\0" in str(reading) or (reading.encoding == "gb18030" and _is_garbled(str(reading))):
        raise FluxError(
            f"It is not plain text in UTF-8, marked UTF-16 or, as far as can be told, GBK. {_NAME_THE_ENCODING}"
        )
    return str(reading)


def _is_garbled(text: str) -> bool:
    """Western, Big5 and Japanese bytes often pass for GBK, but as characters that are not in everyday use."""
    plain = len(text.encode("ascii", "ignore"))
    everyday = (len(text.encode("gb2312", "ignore")) - plain) // 2
    return everyday < (1 - _RARE_SHARE) * (len(text) - plain)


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
    for delimiter in DELIMITERS:
        start = header_index(filled_rows(_records(text[:1_000_000], delimiter, strict=False)))
        if start is not None:
            stop = start + limits.TABLE_ROWS.most + 2
            rows = list(islice(filled_rows(_records(text, delimiter, strict=True)), start, stop))
            if start + len(rows) == stop:  # the rest is counted by its lines, unread
                limits.TABLE_ROWS.check(max(len(rows) - 1, text.count("\n") - rows[0][0]))
            return rows
    raise no_header("its")
