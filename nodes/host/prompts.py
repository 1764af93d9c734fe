"""Encoding prompts with a stock CLIP object, from flux_core's token ids."""

import weakref
from functools import partial
from typing import Any

from torch import Tensor

from ...flux_core.errors import FluxError
from ...flux_core.model.prompt import PromptEncoder
from ...flux_core.model.tokenizers import CLIP_END, CLIP_LENGTH, clip_ids, t5_ids

_encoders: "weakref.WeakKeyDictionary[Any, PromptEncoder]" = weakref.WeakKeyDictionary()


def prompt_encoder(clip: Any) -> PromptEncoder:
    """One cache for each CLIP object. Nodes that patch a CLIP return a new object."""
    if not all(hasattr(clip.cond_stage_model, name) for name in ("t5xxl", "clip_l")) or hasattr(
        clip.tokenizer, "clip_g"
    ):
        raise FluxError("This CLIP is not FLUX.1's. Use Load FLUX Model, or DualCLIPLoader with the type flux.")
    if clip.use_clip_schedule:
        raise FluxError("This CLIP has scheduled hooks, which this node cannot honour. Use CLIPTextEncode for it.")
    if clip not in _encoders:
        held = weakref.proxy(clip)
        _encoders[clip] = PromptEncoder(partial(_t5, held), partial(_pooled, held))
    return _encoders[clip]


def _tokens(t5: tuple[int, ...], clip: tuple[int, ...]) -> dict[str, list[list[tuple[int, float]]]]:
    padded = clip + (CLIP_END,) * (CLIP_LENGTH - len(clip))
    return {"t5xxl": [[(token, 1.0) for token in t5]], "l": [[(token, 1.0) for token in padded]]}


def _t5(clip: Any, ids: tuple[int, ...]) -> Tensor:
    return clip.encode_from_tokens(_tokens(ids, clip_ids("")))


def _pooled(clip: Any, ids: tuple[int, ...]) -> Tensor:
    tokens, patcher = _tokens(t5_ids("", 1), ids), clip.patcher
    applied = patcher.model.current_weight_patches_uuid
    weights_current = applied == patcher.patches_uuid or (applied is None and not patcher.patches)
    if not weights_current or getattr(patcher, "is_dynamic", bool)():
        return clip.encode_from_tokens(tokens, return_pooled=True)[1]
    # CLIP-L runs where it lies. Asking the host would bring T5 to the GPU too, and push the transformer off it.
    clip.cond_stage_model.reset_clip_options()
    return clip.cond_stage_model.clip_l.encode_token_weights(tokens["l"])[1]
