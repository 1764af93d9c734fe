"""What the writing systems need from a layout."""

import regex

_CLUSTER = regex.compile(r"\X")
_SQUARE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Bopomofo}]")
# Every other script joins, reorders or stacks its letters, or may do so.
_SHAPED = regex.compile(
    r"[^\p{Latin}\p{Greek}\p{Cyrillic}\p{Armenian}\p{Georgian}\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
    r"\p{Bopomofo}\p{Common}\p{Inherited}\p{Cn}\p{Co}\p{Cs}]"
)
JOINERS = "\u200c\u200d"  # invisible, but they decide which Arabic and Indic letters connect
_INVISIBLE = regex.compile(rf"(?![{JOINERS}])\p{{Default_Ignorable_Code_Point}}")


def visible(text: str) -> str:
    """The text without the zero-width marks that come along when it is pasted."""
    kept = _INVISIBLE.sub("", text)
    return kept if first_shaped(kept) else regex.sub(f"[{JOINERS}]", "", kept)


def clusters(text: str) -> list[str]:
    """What a reader takes for single characters: a letter stays with its marks."""
    return _CLUSTER.findall(text)


def has_square_script(text: str) -> bool:
    """Chinese, Japanese or Korean, which read as well downwards as across."""
    return bool(_SQUARE.search(text))


def first_shaped(text: str) -> str:
    """The first character that only a shaping engine draws rightly, or ""."""
    found = _SHAPED.search(text)
    return found.group() if found else ""


def has_joined_script(text: str) -> bool:
    return bool(regex.search(r"\p{Arabic}", text))
