"""Encoding prompts with a stock CLIP object, from flux_core's token ids."""

import weakref
from functools import partial
from typing import Any

from torch import Tensor

from ...flux_core.errors import FluxError
from ...flux_core.model.prompt import PromptEncoder
from ...flux_core.model.tokenizers import CLIP_END, clip_ids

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


def _weighted(ids: tuple[int, ...]) -> list[list[tuple[int, float]]]:
    return [[(token, 1.0) for token in ids]]


def _clip_tokens(clip: Any, ids: tuple[int, ...]) -> list[list[tuple[int, float]]]:
    return _weighted(ids + (CLIP_END,) * (clip.tokenizer.clip_l.max_length - len(ids)))


def _t5(clip: Any, ids: tuple[int, ...]) -> Tensor:
    return clip.encode_from_tokens({"t5xxl": _weighted(ids), "l": _clip_tokens(clip, clip_ids(""))})


def _pooled(clip: Any, ids: tuple[int, ...]) -> Tensor:
    """CLIP-L alone, and where it lies: loading it brings T5 to the GPU too, and pushes the transformer off."""
    patcher, encoders = clip.patcher, clip.cond_stage_model
    applied = patcher.model.current_weight_patches_uuid
    weights_current = applied == patcher.patches_uuid or (applied is None and not patcher.patches)
    encoders.reset_clip_options()
    if not weights_current or getattr(patcher, "is_dynamic", bool)():  # a dynamic load moves only what is then used
        clip.load_model()
        encoders.set_clip_options({"execution_device": patcher.load_device})
    return encoders.clip_l.encode_token_weights(_clip_tokens(clip, ids))[1]
