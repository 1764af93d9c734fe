"""When two spellings count as the same: loosely for finding old text, by shape for checking new text."""

import unicodedata
from functools import cache

import regex

from .ocr_models import alphabet
from .scripts import visible

# Spellings that nobody tells apart in a picture, by the character that stands for them.
_SAME_SIGN = {"'": "‘’′`", '"': "“”", "-": "‐‑‒–—―−", "~": "〜∼", "·": "•・∙"}
# These differ in meaning, but in a plain font only in size or place, so the OCR can only guess.
_SAME_SHAPE = {
    "O": "o0〇Οο",
    "I": "l|Ι",
    "-": "一ー_",
    ",": "'",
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
# The alphabet lists emoji and Greek, but Greek passes for Latin, and a painted emoji has no one right shape.
_UNRELIABLE = regex.compile(r"[\p{Emoji_Presentation}\p{Greek}]")


def _table(groups: dict[str, str]) -> dict[int, str]:
    return {ord(member): head for head, members in groups.items() for member in members}


_SIGNS, _SHAPES = _table(_SAME_SIGN), _table(_SAME_SHAPE)


def plain_form(text: str) -> str:
    """Without differences of width and spacing."""
    return "".join(unicodedata.normalize("NFKC", visible(text)).split()).translate(_SIGNS)


def search_form(text: str) -> str:
    """Without differences of case either."""
    return plain_form(text).casefold()


def shape_form(text: str) -> str:
    """The plain form, with characters of one shape made one."""
    return plain_form(text).translate(_SHAPES)


@cache
def classes_by_shape() -> dict[str, list[int]]:
    """The recogniser's classes for each shape."""
    classes: dict[str, list[int]] = {}
    for index, character in enumerate(alphabet()):
        classes.setdefault(shape_form(character), []).append(index)
    return classes


def can_read(text: str) -> bool:
    return not _UNRELIABLE.search(text) and all(shape in classes_by_shape() for shape in shape_form(text))
