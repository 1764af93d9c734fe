"""ComfyUI's LATENT dictionaries."""

from typing import Any

from torch import Tensor

from ...flux_core.sampling.tokens import CELL, TOKEN, FluxTokens

Latent = dict[str, Any]
_PICTURE_SIZE = "fluxscribe_picture_size"


def as_latent(samples: Tensor, tokens: FluxTokens) -> Latent:
    """With the extras that stock samplers pass along."""
    extras = {
        "noise_mask": tokens.noise_mask,
        "batch_index": tokens.batch_index and list(tokens.batch_index),
        _PICTURE_SIZE: tokens.pixel_size,
    }
    return {"samples": samples} | {key: value for key, value in extras.items() if value is not None}


def picture_size(latent: Latent) -> tuple[int, int] | None:
    """The size that the picture had before it was padded to whole tokens, unless the latent was resized since."""
    size, sides = latent.get(_PICTURE_SIZE), latent["samples"].shape[-2:]
    return size if size and all(0 <= CELL * s - p < TOKEN for s, p in zip(sides, size[::-1], strict=True)) else None
