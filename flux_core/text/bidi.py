"""Left-to-right order for a line that mixes directions: Unicode's implicit rules, without embeddings."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby

_KINDS = {"L": "L", "R": "R", "AL": "R", "EN": "9", "AN": "9", "ES": ",", "CS": ",", "ET": "%"}


def levels(characters: Sequence[str]) -> list[int]:
    """An embedding level for each character; the odd ones run from right to left."""
    kinds = "".join(_KINDS.get(unicodedata.bidirectional(c[0]), " ") for c in characters)
    base = next((kind for kind in kinds if kind in "LR"), "L")
    kinds = re.sub("%*9+(?:,9+)*%*", lambda number: "9" * len(number.group()), kinds)
    kinds = re.sub("L[^LR]*", lambda run: run.group().replace("9", "L"), base + kinds) + base
    # Spaces and punctuation follow their neighbours where those agree, and otherwise the line.
    kinds = re.sub("(?<=L)[ ,%]+(?=L)", lambda gap: "L" * len(gap.group()), kinds)
    kinds = re.sub("(?<=[R9])[ ,%]+(?=[R9])", lambda gap: "R" * len(gap.group()), kinds)
    level_of = {"L": 0 if base == "L" else 2, "R": 1, "9": 2}
    return [level_of.get(kind, level_of[base]) for kind in kinds[1:-1]]


def visual_order(run_levels: Sequence[int]) -> list[int]:
    """The indices of runs with these levels, from left to right."""
    order = list(range(len(run_levels)))
    for least in (2, 1):
        groups = [(deep, list(group)) for deep, group in groupby(order, lambda i: run_levels[i] >= least)]  # noqa: B023
        order = [index for deep, group in groups for index in (group[::-1] if deep else group)]
    return order
