"""Double and single blocks, as functions of any layers with Black Forest Labs' names.

Streams that share weights go through each Linear together, in one call: a paged or quantised weight is rebuilt on
every call. Layers are only ever called. Their weights may be quantised, patched or on another device.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .attention import Attention
from .low_rank import LowRank
from .transformer import HEAD_SIZE, NORM_EPSILON

Layers = Any  # a node of a module tree, ours or the host's
_FP16_MAX = 65504.0


class Stream(NamedTuple):
    x: Tensor  # [B, L, width]
    mod: Tensor  # [B, 3 or 6, width]: shift, 1 + scale and gate, twice over in a double block


class Adapted(NamedTuple):
    """One block's share of the adapter, which acts on the last `rows` rows alone."""

    layers: Mapping[str, LowRank]
    rows: int
    strength: float

    def call(self, name: str, layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        if name not in self.layers:
            return layer(x)
        # Read the input first: the host's fast fp8 Linear clamps it in place.
        low = self.layers[name].down(x[:, -self.rows :])
        out = layer(x)
        self.layers[name].add_to(out[:, -self.rows :], low, self.strength)
        return out


UNADAPTED = Adapted({}, 0, 0.0)


def join(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=1)


def modulate(x: Tensor, shift: Tensor, gain: Tensor) -> Tensor:
    """Layer norm, then a gain and a shift [B, width]. For one picture that is a single fused kernel."""
    if len(x) == 1:
        return F.layer_norm(x, x.shape[-1:], gain[0], shift[0], NORM_EPSILON)
    return torch.addcmul(shift[:, None], F.layer_norm(x, x.shape[-1:], eps=NORM_EPSILON), gain[:, None])


def _modulated(streams: Sequence[Stream], at: int) -> Tensor:
    return join([modulate(x, mod[:, at], mod[:, at + 1]) for x, mod in streams])


def _gated(streams: Sequence[Stream], update: Tensor, at: int) -> list[Stream]:
    updates = update.split([x.shape[1] for x, _ in streams], dim=1)
    added = [torch.addcmul(x, mod[:, at, None], part) for (x, mod), part in zip(streams, updates, strict=True)]
    if update.dtype == torch.float16:  # FLUX's activations pass fp16's range
        added = [x.nan_to_num_(0.0, _FP16_MAX, -_FP16_MAX) for x in added]
    return [Stream(x, stream.mod) for x, stream in zip(added, streams, strict=True)]


def _heads(qkv: Tensor, norm: Layers) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = qkv.unflatten(-1, (3, -1, HEAD_SIZE)).unbind(2)
    return norm.query_norm(q).to(v.dtype), norm.key_norm(k).to(v.dtype), v


def _gelu(x: Tensor) -> Tensor:
    if torch.is_grad_enabled() or torch.compiler.is_compiling():
        return F.gelu(x, approximate="tanh")
    return torch.ops.aten.gelu_(x, approximate="tanh")


def _beside_gelu(mixed: Tensor, hidden: Tensor) -> Tensor:
    """[mixed | gelu(mlp)] from hidden = [v | mlp]. Attention has read v, so its place takes the result uncopied."""
    width = mixed.shape[-1]
    activated = _gelu(hidden[..., width:])
    if torch.is_grad_enabled() or torch.compiler.is_compiling():
        return torch.cat([mixed, activated], dim=-1)
    hidden[..., :width] = mixed
    return hidden


def _as_matrix(layer: Layers) -> Callable[[Tensor], Tensor]:
    if getattr(layer, "layout_type", None):  # the host's quantising kernels insist on a contiguous input
        return lambda x: layer(x.contiguous())
    # Given two dimensions, Linear multiplies a strided input where it lies and adds the bias in the same kernel.
    return lambda x: layer(x.flatten(0, 1)).unflatten(0, x.shape[:2])


def double_block(
    block: Layers, txt: list[Stream], img: list[Stream], attention: Attention, adapted: Adapted
) -> tuple[list[Stream], list[Stream]]:
    """Text and picture streams have weights of their own and meet in attention. `txt` may be empty."""
    sides = [(block.img_attn, block.img_mlp, img, adapted)]
    if txt:
        sides.insert(0, (block.txt_attn, block.txt_mlp, txt, UNADAPTED))
    lengths = [sum(x.shape[1] for x, _ in streams) for _, _, streams, _ in sides]
    heads = (_heads(lora.call("qkv", attn.qkv, _modulated(xs, 0)), attn.norm) for attn, _, xs, lora in sides)
    q, k, v = (join(parts) for parts in zip(*heads, strict=True))
    mixed = attention(q, k, v).split(lengths, dim=1)
    del q, k, v  # before the MLP, which is the block's peak of memory

    results = []
    for (attn, mlp, streams, lora), part in zip(sides, mixed, strict=True):
        streams = _gated(streams, lora.call("proj", attn.proj, part), 2)
        results.append(_gated(streams, lora.call("mlp", mlp[2], _gelu(mlp[0](_modulated(streams, 3)))), 5))
    return (results[0] if txt else []), results[-1]


def single_block(
    block: Layers, streams: list[Stream], attention: Attention, adapted: Adapted, only: tuple[int, int] | None = None
) -> list[Stream]:
    """Attention and MLP side by side. `only` finishes just those rows of the first stream: the rest feed nothing."""
    width = streams[0].x.shape[-1]
    hidden = adapted.call("linear1", block.linear1, _modulated(streams, 0))
    rows = slice(None) if only is None else slice(only[0], only[1])
    mixed = attention(*_heads(hidden[..., : 3 * width], block.norm), queries=rows)
    if only is not None:
        streams, adapted = [Stream(streams[0].x[:, rows], streams[0].mod)], UNADAPTED
    hidden = _beside_gelu(mixed, hidden[:, rows, 2 * width :])
    return _gated(streams, adapted.call("linear2", _as_matrix(block.linear2), hidden), 2)
