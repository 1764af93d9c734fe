"""When two spellings count as the same: loosely for finding old text, by shape for checking new text."""

import unicodedata

# Spellings that nobody tells apart in a picture, by the character that stands for them.
_SAME_SIGN = {"'": "‘’′`", '"': "“”", "-": "‐‑‒–—―−", "~": "〜∼", "·": "•・∙"}
# These differ in meaning, but in a plain font only in size or not at all, so the OCR can only guess.
_SAME_SHAPE = {
    "O": "o0〇Οο",
    "I": "l|Ι",
    "-": "一ー",
    "口": "ロ",
    "力": "カ",
    "工": "エ",
    "二": "ニ",
    "卜": "ト",
    "夕": "タ",
    "へ": "ヘ",
    "X": "x×Χ",
    **{capital: capital.lower() for capital in "CSUVWZ"},
}


def _table(groups: dict[str, str]) -> dict[int, str]:
    return {ord(member): head for head, members in groups.items() for member in members}


_SIGNS, _SHAPES = _table(_SAME_SIGN), _table(_SAME_SHAPE)


def _plain(text: str) -> str:
    visible = (c for c in unicodedata.normalize("NFKC", text) if not c.isspace() and unicodedata.category(c) != "Cf")
    return "".join(visible).translate(_SIGNS)


def search_form(text: str) -> str:
    """Without differences of case, width and spacing."""
    return _plain(text).casefold()


def shape_form(text: str) -> str:
    """Without differences of width and spacing, and with characters of one shape made one."""
    return _plain(text).translate(_SHAPES)
