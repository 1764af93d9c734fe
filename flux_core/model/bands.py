"""The VAE's convolutions in bands of rows, for when its activations do not fit on the GPU.

The activations stay in RAM, and the norms use the whole picture's statistics. So unlike blended tiles, this
computes the same picture.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_BAND_VALUES = 2**25


def convolve_in_bands(conv: nn.Conv2d, x: Tensor, norm: nn.GroupNorm | None, band_values: int = _BAND_VALUES) -> Tensor:
    device, height = conv.weight.device, x.shape[2]
    kernel, stride, pad = conv.kernel_size[0], conv.stride[0], int(conv.padding[0])
    rows = max(1, band_values // x[:, :, 0].numel())
    affine = None if norm is None else _norm_as_affine(norm, x, rows)
    out_height, out_width = ((side + 2 * pad - kernel) // stride + 1 for side in x.shape[2:])
    out = x.new_empty(len(x), conv.out_channels, out_height, out_width)
    for top in range(0, out_height, rows):
        bottom = min(top + rows, out_height)
        first, last = top * stride - pad, (bottom - 1) * stride - pad + kernel
        band = x[:, :, max(first, 0) : last].to(device)
        if affine is not None:
            band = F.silu(torch.addcmul(affine[1], band, affine[0])).to(x.dtype)
        band = F.pad(band, (pad, pad, max(-first, 0), max(last - height, 0)))
        out[:, :, top:bottom] = F.conv2d(band, conv.weight, conv.bias, stride)
    return out


def _norm_as_affine(norm: nn.GroupNorm, x: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The gain and shift [B, C, 1, 1], in float32, that the norm amounts to on `x`."""
    bands = x.split(rows, dim=2)
    groups = (band.to(norm.weight.device).float().reshape(len(x), norm.num_groups, -1) for band in bands)
    variances, means = map(torch.stack, zip(*(torch.var_mean(g, dim=-1, correction=0) for g in groups), strict=True))
    shares = means.new_tensor([band.shape[2] / x.shape[2] for band in bands])[:, None, None]
    mean = (shares * means).sum(0)
    variance = (shares * (variances + (means - mean) ** 2)).sum(0)
    per_group = norm.num_channels // norm.num_groups
    gain = (variance + norm.eps).rsqrt().repeat_interleave(per_group, dim=1) * norm.weight
    shift = norm.bias - mean.repeat_interleave(per_group, dim=1) * gain
    return gain[..., None, None], shift[..., None, None]
