"""The prompt for one crop, in the form that FLUX-Text was trained on."""

import logging
from collections.abc import Sequence

from .. import limits
from ..errors import FluxError
from ..model.tokenizers import T5_LENGTH, t5_pieces

TRAINED_LINES = 8
_LEAD_IN = ", that reads "  # one of training's ten, to the letter
_PLAIN_CAPTION = "a picture"
_log = logging.getLogger(__name__)


def text_prompt(caption: str, lines: Sequence[str]) -> str:
    """`a shop, that reads OPEN , 24 h .` A caption that would push the lines out of T5's reach is cut."""
    if not isinstance(caption, str):
        raise FluxError(f"The caption is {caption!r:.40}. Give a description of the picture, in words.")
    limits.PROMPT_LENGTH.check(len(caption))
    caption = " ".join(caption.split()).rstrip(" .,。，") or _PLAIN_CAPTION
    ending = f"{_LEAD_IN}{' , '.join(lines)} ." if lines else ""
    if len(lines) > TRAINED_LINES:
        _log.warning(
            "One crop holds %d lines, and the model was trained on up to %d. If some come out wrong, "
            "use several smaller regions and the crop mode auto.",
            len(lines),
            TRAINED_LINES,
        )
    kept = caption
    while kept and (excess := len(t5_pieces(kept + ending).ids) - (T5_LENGTH - 1)) > 0:
        starts = [start for start, _ in t5_pieces(kept).offsets]
        kept = kept[: min(starts[-excess], len(kept) - 1)].rstrip() if excess < len(starts) else ""
    if kept != caption:
        _log.warning(
            "The caption is cut from %d to %d characters: the model reads %d tokens, and the new text comes first.",
            len(caption),
            len(kept),
            T5_LENGTH,
        )
    return kept + ending
