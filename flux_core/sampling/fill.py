"""The tokens of a Fill or FLUX-Text run, from pixels."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import limits
from ..errors import FluxError
from ..model.adapter import Adapter
from ..model.prepare import Positioned
from ..model.transformer import TOKEN_CHANNELS
from ..pictures import FAINT_MASK, check_mask, check_picture, white_on_black
from .tokens import (
    CELL,
    FluxTokens,
    GlyphStream,
    check_latent,
    pack,
    pack_mask,
    pad_to_tokens,
    to_batch,
    to_scaled,
    token_ids,
)

Encode = Callable[[Tensor], Tensor]
"""Pictures [B, H, W, 3] in 0..1 to raw latents."""


def fill_tokens(
    encode: Encode,
    image: Tensor,
    mask: Tensor,
    glyph: Tensor | None = None,
    adapter: Adapter | None = None,
    strength: float = 1.0,
) -> FluxTokens:
    """`image` [B, H, W, 3], `mask` [B or 1, H, W] and `glyph`, which may be smaller."""
    image = check_picture(image)
    batch, height, width, _ = image.shape
    limits.SAMPLED_PIXELS.check(height * width)
    mask = check_mask(mask, width, height)
    if glyph is not None:
        glyph = white_on_black(check_picture(glyph, "glyph image"), mask)
        _check_glyph(glyph, adapter, width, height)
    mask = pad_to_tokens((to_batch(mask, batch, "mask") >= 0.5).float()[..., None])
    if not mask.any():
        raise FluxError(FAINT_MASK)

    def scaled(pixels: Tensor) -> Tensor:
        latent = encode(pixels).float().cpu()
        check_latent(latent)
        return to_scaled(latent)

    # Hidden pixels are mid-grey: zero, once mapped to -1..1.
    masked = scaled(torch.where(mask > 0, 0.5, pad_to_tokens(image)))
    context = _context(masked, mask[..., 0])
    stream = None
    if glyph is not None and adapter is not None:
        strokes = to_batch(scaled(pad_to_tokens(glyph)), batch, "glyph image")
        stream = GlyphStream(_glyph_tokens(strokes, masked, mask[..., 0]), adapter, strength)
    blank = context.new_zeros(*context.shape[:2], TOKEN_CHANNELS)
    return FluxTokens(blank, masked.shape[2], masked.shape[3], None, context, stream, (width, height))


def _check_glyph(glyph: Tensor, adapter: Adapter | None, width: int, height: int) -> None:
    if adapter is None:
        raise FluxError("A glyph image needs the FLUX-Text adapter. Load it, or leave the glyph out for plain Fill.")
    if glyph.shape[1] > height or glyph.shape[2] > width:
        raise FluxError(
            f"The glyph image is {glyph.shape[2]}x{glyph.shape[1]}, larger than the {width}x{height} picture. "
            "Draw it at the picture's size."
        )


def _context(masked: Tensor, mask: Tensor) -> Tensor:
    return torch.cat([pack(masked), pack_mask(mask)], dim=-1)


def _glyph_tokens(strokes: Tensor, masked: Tensor, mask: Tensor) -> Positioned:
    """A smaller glyph image takes a nearest-neighbour copy of the context. Its positions are not stretched."""
    height, width = strokes.shape[2:]
    small_mask = F.interpolate(mask[:, None], (height * CELL, width * CELL))[:, 0]
    context = _context(F.interpolate(masked, (height, width)), small_mask)
    return Positioned(torch.cat([pack(strokes), context], dim=-1), token_ids(height, width))
