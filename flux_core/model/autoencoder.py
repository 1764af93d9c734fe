"""The 16-channel VAE, between pixels in -1..1 and raw latents an eighth their size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import FluxError
from .weights import Weights, shapes_of

LATENT_CHANNELS = 16
_LEVELS = 4

Convolve = Callable[[nn.Conv2d, Tensor, nn.GroupNorm | None], Tensor]
"""Applies an optional norm with SiLU, then a convolution."""


@dataclass(frozen=True)
class VaeConfig:
    """The defaults are FLUX.1's."""

    widths: tuple[int, ...] = (128, 256, 512, 512)
    blocks: int = 2


def check_vae(weights: Weights) -> tuple[VaeConfig, Weights]:
    channels = weights.size("decoder.conv_in.weight", 1)
    if channels != LATENT_CHANNELS or weights.has("post_quant_conv"):
        raise FluxError(f"{weights.source} is another model's VAE ({channels} channels). Use FLUX.1's ae.safetensors.")
    widths = tuple(weights.size(f"encoder.down.{level}.block.0.conv1.weight", 0) for level in range(_LEVELS))
    config = VaeConfig(widths, weights.count("encoder.down.0.block."))
    with torch.device("meta"):
        return config, weights.exactly(shapes_of(build_vae(config)))


def _norm(width: int) -> nn.GroupNorm:
    return nn.GroupNorm(32, width, eps=1e-6)


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _residual(inputs: int, outputs: int) -> nn.Module:
    block = nn.ModuleDict(
        {
            "norm1": _norm(inputs),
            "conv1": _conv(inputs, outputs),
            "norm2": _norm(outputs),
            "conv2": _conv(outputs, outputs),
        }
    )
    if inputs != outputs:
        block["nin_shortcut"] = nn.Conv2d(inputs, outputs, 1)
    return block


def _level(inputs: int, outputs: int, blocks: int, **resample: nn.Conv2d) -> nn.Module:
    residuals = nn.ModuleList(_residual(outputs if i else inputs, outputs) for i in range(blocks))
    return nn.ModuleDict({"block": residuals, **{name: nn.ModuleDict({"conv": c}) for name, c in resample.items()}})


def _half(inputs: int, first: int, middle: int, last: int, outputs: int, **levels: nn.ModuleList) -> nn.Module:
    projections = {name: nn.Conv2d(middle, middle, 1) for name in ("q", "k", "v", "proj_out")}
    attention = nn.ModuleDict({"norm": _norm(middle), **projections})
    mid = nn.ModuleDict(
        {"block_1": _residual(middle, middle), "attn_1": attention, "block_2": _residual(middle, middle)}
    )
    ends = {"conv_in": _conv(inputs, first), "norm_out": _norm(last), "conv_out": _conv(last, outputs)}
    return nn.ModuleDict({"mid": mid, **ends, **levels})


def build_vae(config: VaeConfig) -> nn.Module:
    widths, top = config.widths, _LEVELS - 1
    down, up = nn.ModuleList(), nn.ModuleList()
    for i, width in enumerate(widths):
        smaller = {"downsample": nn.Conv2d(width, width, 3, stride=2)} if i < top else {}
        larger = {"upsample": _conv(width, width)} if i else {}
        down.append(_level(widths[max(i - 1, 0)], width, config.blocks, **smaller))
        up.append(_level(widths[min(i + 1, top)], width, config.blocks + 1, **larger))
    narrow, wide = widths[0], widths[top]
    encoder = _half(3, narrow, wide, wide, 2 * LATENT_CHANNELS, down=down)
    return nn.ModuleDict({"encoder": encoder, "decoder": _half(LATENT_CHANNELS, wide, wide, narrow, 3, up=up)})


def convolve_whole(conv: nn.Conv2d, x: Tensor, norm: nn.GroupNorm | None) -> Tensor:
    return conv(x if norm is None else F.silu(norm(x), inplace=True))


def _run_residual(block: Any, x: Tensor, convolve: Convolve) -> Tensor:
    h = convolve(block.conv2, convolve(block.conv1, x, block.norm1), block.norm2)
    return h.add_(convolve(block.nin_shortcut, x, None) if "nin_shortcut" in block else x)


def _run_middle(mid: Any, x: Tensor, convolve: Convolve) -> Tensor:
    x, attn = _run_residual(mid.block_1, x, convolve), mid.attn_1
    h = attn.norm(x.to(attn.norm.weight.device))
    q, k, v = (rearrange(layer(h), "b c h w -> b 1 (h w) c").contiguous() for layer in (attn.q, attn.k, attn.v))
    h = rearrange(F.scaled_dot_product_attention(q, k, v), "b 1 (h w) c -> b c h w", h=x.shape[2])
    return _run_residual(mid.block_2, x + attn.proj_out(h).to(x.device), convolve)


def encode(vae: Any, pixels: Tensor, convolve: Convolve = convolve_whole) -> Tensor:
    """[B, 3, H, W] to the posterior mean [B, 16, H/8, W/8]."""
    half = vae.encoder
    x = convolve(half.conv_in, pixels, None)
    for level in half.down:
        for block in level.block:
            x = _run_residual(block, x, convolve)
        if "downsample" in level:
            x = convolve(level.downsample.conv, F.pad(x, (0, 1, 0, 1)), None)
    return convolve(half.conv_out, _run_middle(half.mid, x, convolve), half.norm_out)[:, :LATENT_CHANNELS]


def decode(vae: Any, latent: Tensor, convolve: Convolve = convolve_whole) -> Tensor:
    half = vae.decoder
    x = _run_middle(half.mid, convolve(half.conv_in, latent, None), convolve)
    for level in reversed(half.up):
        for block in level.block:
            x = _run_residual(block, x, convolve)
        if "upsample" in level:
            x = convolve(level.upsample.conv, F.interpolate(x, scale_factor=2.0, mode="nearest"), None)
    return convolve(half.conv_out, x, half.norm_out)
