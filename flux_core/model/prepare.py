"""Everything that the transformer computes once, before the first step."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .adapter import Adapter
from .attention import Kernels
from .blocks import UNADAPTED, Adapted, Layers
from .transformer import SINUSOID_SIZE


@dataclass(frozen=True)
class Positioned:
    tokens: Tensor  # [B, L, channels]
    ids: Tensor  # [L, 3]


@dataclass(frozen=True)
class Conditions:
    """What stays fixed over a run. Tensors are on the model's device, in its dtype, at the full batch size."""

    txt: Tensor  # [B, T, text width]
    pooled: Tensor  # [B, pooled width]
    guidance: Tensor | None  # [B]; none for schnell
    ids: Tensor  # the image tokens' positions, [N, 3]
    reference: Positioned | None = None  # Kontext's pictures, which join the image stream
    glyph: Positioned | None = None  # FLUX-Text's stream
    adapter: Adapter | None = None
    strength: float = 1.0


@dataclass(frozen=True)
class BlockPlan:
    mods: Tensor  # [B, steps, n, width]; the glyph stream's follow as one more step
    txt_mods: Tensor | None
    adapted: Adapted


@dataclass(frozen=True)
class Prepared:
    kernels: Kernels
    txt: Tensor
    reference: Tensor | None
    glyph: Tensor | None
    ids: Tensor  # of all rows: text, image, reference, glyph
    table: Tensor
    double: list[BlockPlan]
    single: list[BlockPlan]
    final: Tensor


def sinusoid(t: Tensor) -> Tensor:
    """[...] to [..., 256] in float32. `t` is already multiplied by 1000."""
    half = SINUSOID_SIZE // 2
    rates = torch.exp(-math.log(10_000) * torch.arange(half, dtype=torch.float32, device=t.device) / half)
    angles = t.float()[..., None] * rates
    return torch.cat([angles.cos(), angles.sin()], dim=-1)


def _embed(embedder: Layers, x: Tensor) -> Tensor:
    return embedder.out_layer(F.silu(embedder.in_layer(x)))


def conditioning_vectors(model: Layers, conditions: Conditions, sigmas: Tensor) -> Tensor:
    """One vector for each of `sigmas` [B or 1, steps], as [B, steps, width]."""
    dtype = conditions.txt.dtype
    vec = _embed(model.time_in, sinusoid(1000 * sigmas.float()).to(dtype))
    if conditions.guidance is not None:
        # ComfyUI scales guidance in bf16, so 3.5 becomes 3504. Doing the same makes a seed give the same picture.
        guidance = conditions.guidance.to(dtype if dtype == torch.bfloat16 else torch.float32)
        vec = vec + _embed(model.guidance_in, sinusoid(1000 * guidance).to(dtype))[:, None]
    return vec + _embed(model.vector_in, conditions.pooled)[:, None]


def _modulations(layer: Callable[[Tensor], Tensor], vec: Tensor, adapted: Adapted = UNADAPTED) -> Tensor:
    mods = adapted._replace(rows=1).call("modulation", layer, vec.clone()).unflatten(-1, (-1, vec.shape[-1]))
    mods[:, :, 1::3] += 1
    return mods


def prepare(model: Layers, conditions: Conditions, sigmas: Tensor, kernels: Kernels) -> Prepared:
    """Project the fixed streams and compute every step's modulations, calling each modulation layer once."""
    glyph, reference = conditions.glyph, conditions.reference

    def adapted(group: str) -> Adapted:
        if glyph is None or conditions.adapter is None:
            return UNADAPTED
        layers = dict(conditions.adapter.get_submodule(group).named_children())
        return Adapted(layers, glyph.tokens.shape[1], conditions.strength)  # type: ignore[arg-type]

    # The glyph stream is clean, so it is modulated at timestep 0.
    vec = F.silu(conditioning_vectors(model, conditions, F.pad(sigmas, (0, 1)) if glyph else sigmas))
    double, single = [], []
    for i, block in enumerate(model.double_blocks):
        share = adapted(f"double_blocks.{i}")
        double.append(
            BlockPlan(_modulations(block.img_mod.lin, vec, share), _modulations(block.txt_mod.lin, vec), share)
        )
    for i, block in enumerate(model.single_blocks):
        share = adapted(f"single_blocks.{i}")
        single.append(BlockPlan(_modulations(block.modulation.lin, vec, share), None, share))

    text_ids = conditions.ids.new_zeros(conditions.txt.shape[1], 3)
    ids = torch.cat([text_ids, conditions.ids, *(extra.ids for extra in (reference, glyph) if extra)])
    # Inputs are cloned, here and above, because the host's fast fp8 Linear clamps them in place.
    return Prepared(
        kernels=kernels,
        txt=model.txt_in(conditions.txt.clone()),
        reference=model.img_in(reference.tokens.clone()) if reference else None,
        glyph=adapted("inputs").call("img_in", model.img_in, glyph.tokens.clone()) if glyph else None,
        ids=ids,
        table=kernels.table(ids),
        double=double,
        single=single,
        final=_modulations(model.final_layer.adaLN_modulation[1], vec),
    )
