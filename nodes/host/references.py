"""Kontext's reference latents as tokens, at the positions that ComfyUI gives them."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ...flux_core.model.prepare import Positioned
from ...flux_core.sampling.tokens import grid, pack, token_ids
from .checks import refuse


def reference_tokens(latents: Sequence[Tensor], method: str, height: int, width: int) -> Positioned:
    """`latents` are scaled; `height` and `width` are the sampled latent's."""
    if method not in ("offset", "index", "uxo"):
        refuse("reference_latents_method", [method])
    sizes = [(latent.shape[2], latent.shape[3]) for latent in latents]
    origins = _origins(sizes, method, grid(height, width))
    ids = [token_ids(*size) + torch.tensor([i, *grid(y, x)]) for size, (i, y, x) in zip(sizes, origins, strict=True)]
    return Positioned(torch.cat([pack(latent) for latent in latents], dim=1), torch.cat(ids).to(latents[0].device))


def _origins(sizes: list[tuple[int, int]], method: str, sampled: tuple[int, int]) -> Iterator[tuple[int, int, int]]:
    """Each reference's picture index and its top left corner, in latent cells."""
    bottom = right = 0
    for number, (height, width) in enumerate(sizes, 1):
        if method == "index":  # each is a picture of its own
            yield number, 0, 0
        elif method == "uxo":  # along the diagonal, beyond the sampled picture
            yield 0, 2 * sampled[0] + bottom, 2 * sampled[1] + right
            bottom, right = bottom + height, right + width
        else:  # a collage that grows along its shorter side
            top, left = (0, right) if bottom + height > right + width else (bottom, 0)
            yield 1, top, left
            bottom, right = max(bottom, top + height), max(right, left + width)
