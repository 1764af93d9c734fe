"""Between raw VAE latents and the scaled, packed tokens that the transformer sees."""

from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

from .. import limits
from ..errors import FluxError
from ..model.adapter import Adapter
from ..model.autoencoder import LATENT_CHANNELS
from ..model.prepare import Positioned

SCALE, SHIFT = 0.3611, 0.1159
CELL = 8  # pixels to a latent's side
TOKEN = 2 * CELL


@dataclass(frozen=True)
class GlyphStream:
    positioned: Positioned  # tokens [B, C, 384]
    adapter: Adapter
    strength: float = 1.0


@dataclass(frozen=True)
class FluxTokens:
    """Everything spatial that the transformer sees."""

    image: Tensor  # [B, N, 64], the starting picture; zeros for none
    height: int  # of the latent, which may be odd
    width: int
    noise_mask: Tensor | None = None  # [B, 1, height, width]; 0 keeps the starting picture
    context: Tensor | None = None  # [B, N, 320]: Fill's masked picture and mask
    glyph: GlyphStream | None = None
    pixel_size: tuple[int, int] | None = None  # (width, height) of the picture before it was padded
    batch_index: tuple[int, ...] | None = None  # which of a seed's noises each picture takes

    @property
    def count(self) -> int:
        return self.image.shape[1]

    @property
    def latent_shape(self) -> tuple[int, int, int, int]:
        return (len(self.image), LATENT_CHANNELS, self.height, self.width)

    def latent(self) -> Tensor:
        """The starting picture as a raw latent."""
        scaled = unpack(self.image, self.height, self.width)
        return to_raw(scaled) if scaled.any() else scaled


def to_scaled(raw: Tensor) -> Tensor:
    return (raw - SHIFT) * SCALE


def to_raw(scaled: Tensor) -> Tensor:
    return scaled / SCALE + SHIFT


def pack(latent: Tensor) -> Tensor:
    """[B, C, H, W] to [B, H/2 * W/2, 4C]. An odd side wraps round, as in ComfyUI."""
    height, width = latent.shape[2:]
    if height % 2 or width % 2:
        latent = F.pad(latent, (0, width % 2, 0, height % 2), mode="circular")
    return rearrange(latent, "b c (h dy) (w dx) -> b (h w) (c dy dx)", dy=2, dx=2)


def unpack(tokens: Tensor, height: int, width: int) -> Tensor:
    latent = rearrange(tokens, "b (h w) (c dy dx) -> b c (h dy) (w dx)", h=grid(height, width)[0], dy=2, dx=2)
    return latent[:, :, :height, :width]


def pack_mask(mask: Tensor) -> Tensor:
    """A pixel mask [B, H, W] as 256 channels a token."""
    return pack(rearrange(mask, "b (h y) (w x) -> b (y x) h w", y=CELL, x=CELL))


def grid(height: int, width: int) -> tuple[int, int]:
    """Rows and columns of tokens for a latent's size."""
    return (height + 1) // 2, (width + 1) // 2


def token_ids(height: int, width: int) -> Tensor:
    """(0, row, column) for each token of a latent, [N, 3]."""
    return torch.cartesian_prod(*(torch.arange(side, dtype=torch.float32) for side in (1, *grid(height, width))))


def check_latent(latent: Tensor) -> None:
    if latent.ndim != 4 or latent.shape[1] != LATENT_CHANNELS or not latent.numel():
        raise FluxError(
            f"The latent has shape {list(latent.shape)}, but FLUX.1's is [batch, 16, height, width]. "
            "Make it with EmptySD3LatentImage, or encode the picture with FLUX.1's VAE."
        )
    limits.SAMPLED_PIXELS.check(latent.shape[2] * latent.shape[3] * CELL**2)


def tokens_from_latent(latent: Tensor, mask: Tensor | None = None) -> FluxTokens:
    """A raw latent, with an optional mask [B, H, W] at any size. An all-zero latent means no picture."""
    check_latent(latent)
    latent, (height, width) = latent.float(), latent.shape[2:]
    if mask is not None:
        if not mask.any():
            raise FluxError("Nothing is painted: the mask is empty. Paint the part to redo, or disconnect the mask.")
        mask = F.interpolate(mask.float().reshape(-1, 1, *mask.shape[-2:]), (height, width), mode="bilinear")
        mask = to_batch(mask, len(latent), "mask")
    return FluxTokens(pack(to_scaled(latent) if latent.any() else latent), height, width, mask)


def check_batch(count: int, batch: int, name: str) -> None:
    if count not in (1, batch):
        raise FluxError(f"The {name} is a batch of {count}, for {batch} pictures. Give one, or one for each.")


def to_batch(tensor: Tensor, batch: int, name: str) -> Tensor:
    check_batch(len(tensor), batch, name)
    return tensor.expand(batch, *tensor.shape[1:])


def pad_to_tokens(planes: Tensor) -> Tensor:
    """Repeat the right and bottom edges of [B, H, W, C] until both sides are whole tokens."""
    height, width = planes.shape[1:3]
    if height % TOKEN == width % TOKEN == 0:
        return planes
    return F.pad(planes.movedim(-1, 1), (0, -width % TOKEN, 0, -height % TOKEN), mode="replicate").movedim(1, -1)
