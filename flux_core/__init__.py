"""FLUX.1 generation and FLUX-Text editing. Names load on first use, so importing the package is instant."""

import importlib
from typing import TYPE_CHECKING

from .errors import FluxError

if TYPE_CHECKING:
    from .model.prompt import Prompt
    from .pipeline import Pipeline
    from .text.find import find_text
    from .text.glyphs import draw_glyphs
    from .text.masks import regions_from_mask
    from .text.regions import Region

__all__ = ["FluxError", "Pipeline", "Prompt", "Region", "draw_glyphs", "find_text", "regions_from_mask"]

_HOMES = {
    "Pipeline": ".pipeline",
    "Prompt": ".model.prompt",
    "Region": ".text.regions",
    "draw_glyphs": ".text.glyphs",
    "find_text": ".text.find",
    "regions_from_mask": ".text.masks",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
