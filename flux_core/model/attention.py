"""Joint attention over all streams, with 3-axis rotary positions and an optional cache of keys and values."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

_AXES = (16, 56, 56)  # a head's channels for the picture index, the row and the column
_THETA = 10_000


def rope_table(ids: Tensor) -> Tensor:
    """Positions [L, 3] to cosines and sines [L, 64, 2], float32."""
    # Computed by Python, in double precision: some devices have no float64.
    rates = [torch.tensor([_THETA ** (-i / size) for i in range(0, size, 2)], device=ids.device) for size in _AXES]
    angles = torch.cat([ids[:, axis, None] * rate for axis, rate in enumerate(rates)], dim=1)
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def rotate_real(x: Tensor, table: Tensor) -> Tensor:
    """Turn neighbouring channel pairs of [B, H, L, 128]. The plain form, which the compiler can fuse."""
    a, b = x.float().unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = table.unbind(-1)
    return torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1).flatten(-2).to(x.dtype)


def rotate_complex(x: Tensor, table: Tensor) -> Tensor:
    """The same as one complex product: a third of the kernels when nothing is compiled."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * torch.view_as_complex(table)).flatten(-2).to(x.dtype)


def _rotate(q: Tensor, k: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    plain = torch.compiler.is_compiling() or q.device.type not in ("cuda", "cpu")
    rotate = rotate_real if plain else rotate_complex
    return rotate(q, table), rotate(k, table)


def _attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return rearrange(F.scaled_dot_product_attention(q, k, v), "b h l d -> b l (h d)")


@dataclass(frozen=True)
class Kernels:
    """The operations that a host may supply in place of ours."""

    table: Callable[[Tensor], Tensor] = rope_table
    rotate: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]] = _rotate
    attend: Callable[[Tensor, Tensor, Tensor], Tensor] = _attend
    compiled: bool = False


@dataclass(frozen=True)
class Attention:
    """One block's attention. With a cache, the rows that are present overwrite theirs and read all of it."""

    kernels: Kernels
    table: Tensor
    cache: tuple[Tensor, Tensor] | None = None  # keys and values, [B, H, all rows, 128]
    rows: Tensor | None = None  # where the present rows lie in the cache

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, queries: slice = slice(None)) -> Tensor:
        """[B, L, H, 128] each, to [B, queries, H * 128]."""
        q, k = self.kernels.rotate(q.transpose(1, 2), k.transpose(1, 2), self.table)
        v = v.transpose(1, 2)
        if self.cache is not None and self.rows is not None:
            k, v = self.cache[0].index_copy_(2, self.rows, k), self.cache[1].index_copy_(2, self.rows, v)
        return self.kernels.attend(q[:, :, queries], k, v)
