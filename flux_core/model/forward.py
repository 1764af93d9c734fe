"""The one forward pass. dev, schnell, Fill, Kontext and FLUX-Text differ only in what was prepared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any

import torch
from torch import Tensor

from .attention import Attention
from .blocks import UNADAPTED, Layers, Stream, double_block, join, modulate, single_block
from .prepare import BlockPlan, Prepared
from .transformer import HEAD_SIZE


@dataclass(frozen=True)
class Control:
    """A ControlNet's additions to the image tokens, after each double and each single block."""

    double: Sequence[Tensor | None] = ()
    single: Sequence[Tensor | None] = ()


class KeyCache:
    """Every block's keys and values, kept so that later steps can compute the `live` image tokens alone."""

    def __init__(self, prepared: Prepared, live: Tensor) -> None:
        batch, text_rows, width = prepared.txt.shape
        kernels, ids = prepared.kernels, prepared.ids
        shape = (batch, width // HEAD_SIZE, len(ids), HEAD_SIZE)
        kept = [
            (prepared.txt.new_empty(shape), prepared.txt.new_empty(shape)) for _ in prepared.double + prepared.single
        ]
        every_row, live_rows = torch.arange(len(ids), device=ids.device), live + text_rows
        live_table = kernels.table(ids[live_rows])
        self.live = live
        self.filling = [Attention(kernels, prepared.table, pair, every_row) for pair in kept]
        self.reading = [Attention(kernels, live_table, pair, live_rows) for pair in kept]


@cache
def _compiled(block: Callable[..., Any]) -> Callable[..., Any]:
    """One graph for every block of a kind, which holds for any crop, text and number of steps."""
    from torch.fx.experimental import _config as shapes

    graph = torch.compile(block, dynamic=True)

    def run(*arguments: Any) -> Any:
        # The compiler would specialise on where a view lies in its base, and on sizes that are equal by chance.
        own = [[Stream(x.detach(), mod.clone()) for x, mod in a] if isinstance(a, list) else a for a in arguments]
        with shapes.patch(use_duck_shape=False):  # type: ignore[attr-defined]
            return graph(*own)

    return run


def forward(
    model: Layers,
    prepared: Prepared,
    img: Tensor,
    step: int,
    control: Control = Control(),
    keys: KeyCache | None = None,
    whole: bool = True,
) -> Tensor:
    """The velocity [B, N, 64] of the image tokens `img` [B, N, channels] at a prepared step.

    A `whole` pass fills `keys`, if given. Any other reads them, and computes and returns only their live tokens.
    """
    live = keys.live if keys and not whole else None
    run_double = _compiled(double_block) if prepared.kernels.compiled else double_block
    run_single = _compiled(single_block) if prepared.kernels.compiled else single_block
    plain = repeat(Attention(prepared.kernels, prepared.table))
    attentions = iter(plain if keys is None else keys.filling if whole else keys.reading)
    x = model.img_in(img if whole else img[:, live])
    count, txt, glyph = x.shape[1], prepared.txt if whole else None, prepared.glyph if whole else None
    if whole and prepared.reference is not None:
        x = join([x, prepared.reference])
    xs = [x] if glyph is None else [x, glyph]

    def streams(plan: BlockPlan) -> list[Stream]:
        return [Stream(x, plan.mods[:, at].contiguous()) for x, at in zip(xs, (step, -1), strict=False)]

    for i, (block, plan) in enumerate(zip(model.double_blocks, prepared.double, strict=True)):
        text = [] if txt is None or plan.txt_mods is None else [Stream(txt, plan.txt_mods[:, step].contiguous())]
        text, image = run_double(block, text, streams(plan), next(attentions), plan.adapted if whole else UNADAPTED)
        txt, xs = text[0].x if text else None, [stream.x for stream in image]
        _add_control(xs[0], control.double, i, live)

    start = 0 if txt is None else txt.shape[1]
    xs[0] = xs[0] if txt is None else join([txt, xs[0]])  # from here on, text and image share their modulation
    for i, (block, plan) in enumerate(zip(model.single_blocks, prepared.single, strict=True)):
        only = (start, start + count) if whole and plan is prepared.single[-1] else None
        done = run_single(block, streams(plan), next(attentions), plan.adapted if whole else UNADAPTED, only)
        xs = [stream.x for stream in done]
        _add_control(xs[0][:, 0 if only else start :], control.single, i, live)

    shift, gain = prepared.final[:, step].unbind(1)
    return model.final_layer.linear(modulate(xs[0], shift, gain))


def _add_control(x: Tensor, additions: Sequence[Tensor | None], block: int, live: Tensor | None) -> None:
    addition = additions[block] if block < len(additions) else None
    if addition is not None:
        addition = addition[:, : x.shape[1]] if live is None else addition[:, live]
        x[:, : addition.shape[1]] += addition
