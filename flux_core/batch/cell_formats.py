"""A spreadsheet value as its number format shows it: 9.9 under ¥00.00 is ¥09.90."""

import re
from datetime import date, time
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from ..errors import FluxError

UNKNOWN_LOOK = (
    "has a format whose look depends on the computer, or that Fluxscribe cannot follow. "
    "Format the cell as Text and type it again."
)
_DIGITS = 15  # all that a spreadsheet keeps
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]|General|[#0?][#0?,]*(?:\.[#0?]*)?|\.[#0?]+|AM/PM|y+|m+|d+|h+|s+|.', re.I)
_NUMBER = re.compile(r"General|\.?[#0?].*", re.I)
_CURRENCY = re.compile(r"\[\$([^-\]]*)(?:-(?!F[48]00|x-sys)[\w-]+)?]")
_COLOUR = re.compile(r"\[(?:black|blue|cyan|green|magenta|red|white|yellow|color\s*\d+)]", re.I)
_DATE_FIELDS = {"y": "year", "m": "month", "d": "day", "h": "hour", "s": "second"}


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    """The tokens for positive numbers, then any for negative ones, zero and text."""
    sections: list[list[str]] = [[]]
    # openpyxl's copy of the accounting format has lost its semicolons.
    for token in _TOKEN.findall(code.replace("_)_(", "_);_(")):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if token[0] == '"':
        return token.strip('"')
    if token[0] == "\\":
        return token[1:]
    if token[0] in "_*" or _COLOUR.fullmatch(token):  # padding and colour
        return ""
    if currency := _CURRENCY.fullmatch(token):
        return currency[1]
    if token[0] == "[" or (token[0].isascii() and token[0].isalpha()):
        raise FluxError(UNKNOWN_LOOK)
    return token


def _digits(number: Decimal, pattern: str) -> str:
    if pattern.lower() == "general":
        # A narrow column shows a long whole number as 6.9E+12, which nobody wants painted.
        return f"{(number if number == int(number) else Context(10, ROUND_HALF_UP).plus(number)).normalize():f}"
    whole_pattern, point, fraction_pattern = pattern.partition(".")
    if whole_pattern.endswith(","):  # scaled to thousands
        raise FluxError(UNKNOWN_LOOK)
    rounded = number.quantize(Decimal(1).scaleb(-len(fraction_pattern)), ROUND_HALF_UP, Context(400))
    whole, _, fraction = f"{rounded:f}".partition(".")
    whole = whole.lstrip("0").zfill(whole_pattern.count("0"))
    if "," in whole_pattern:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    return whole + point + fraction.rstrip("0").ljust(fraction_pattern.count("0"), "0")


def _number(value: float, sections: list[list[str]]) -> str:
    if not abs(value) < 10**_DIGITS:
        raise FluxError(
            f"has more than the {_DIGITS} digits that a spreadsheet keeps. Format it as Text and retype it."
        )
    index = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens = ["General" if token == "@" else token for token in sections[index]]
    patterns = [token for token in tokens if _NUMBER.fullmatch(token)]
    if len(patterns) > 1 or "," in tokens:  # fractions, exponents, telephone numbers, millions
        raise FluxError(UNKNOWN_LOOK)
    number = abs(Decimal(f"{value:.{_DIGITS}g}")) * 100 ** tokens.count("%")
    text = "".join(_digits(number, token) if token in patterns else _literal(token) for token in tokens)
    return f"-{text}" if value < 0 and not index and re.search("[1-9]", text) else text


def _moment(value: date | time, tokens: list[str]) -> str:
    fields = [index for index, token in enumerate(tokens) if token[0].lower() in _DATE_FIELDS]
    letters = "".join(tokens[index][0].lower() for index in fields)
    parts = [token if index in fields else _literal(token) for index, token in enumerate(tokens)]
    for place, index in enumerate(fields):
        letter, length = letters[place], len(tokens[index])
        is_minute = letter == "m" and (letters[:place].endswith("h") or letters[place:].startswith("ms"))
        field = "minute" if is_minute else _DATE_FIELDS[letter]
        if not hasattr(value, field) or (length > 2 and letter != "y"):  # names of days and months are translated
            raise FluxError(UNKNOWN_LOOK)
        parts[index] = f"{getattr(value, field) % (10_000 if length > 2 else 100):0{length}}"
    if any(map(_NUMBER.fullmatch, tokens)):  # parts of a second
        raise FluxError(UNKNOWN_LOOK)
    return "".join(parts)


def shown(value: object, code: str) -> str:
    """Raises a FluxError, worded to follow the cell's name, where the look is not certain."""
    sections = _sections(code or "General")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        tokens = sections[-1] if "@" in sections[-1] else ["@"]
        return "".join(value if token == "@" else _literal(token) for token in tokens)
    if isinstance(value, int | float):
        return _number(value, sections)
    if isinstance(value, date | time):
        return _moment(value, sections[0])
    raise FluxError(UNKNOWN_LOOK)
