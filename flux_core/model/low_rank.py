"""A low-rank addition to one layer's output: the unit of both the FLUX-Text adapter and ordinary LoRAs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from .weights import Stored, stack_rows

LinearClass = Callable[..., nn.Module]


@dataclass(frozen=True)
class Delta:
    """`scale * up @ down`, added to a layer's output from channel `start` on."""

    down: Stored
    up: Stored
    start: int
    scale: float

    @property
    def stop(self) -> int:
        return self.start + self.up.shape[0]


class LowRank(nn.Module):
    """The deltas of one layer. They read the same input, so their down projections are one matrix."""

    def __init__(self, deltas: Sequence[Delta], linear: LinearClass = nn.Linear) -> None:
        super().__init__()
        self.ranks = [delta.down.shape[0] for delta in deltas]
        self.spans = [(delta.start, delta.stop, delta.scale) for delta in deltas]
        self.down = linear(deltas[0].down.shape[1], sum(self.ranks), bias=False, device="meta")
        self.ups = nn.ModuleList(linear(d.up.shape[1], d.up.shape[0], bias=False, device="meta") for d in deltas)

    def add_to(self, out: Tensor, low: Tensor, strength: float = 1.0) -> None:
        """Add the deltas in place. `low` is `down` of the layer's input."""
        for up, part, (start, stop, scale) in zip(self.ups, low.split(self.ranks, dim=-1), self.spans, strict=True):
            out[..., start:stop].add_(up(part), alpha=scale * strength)


def low_rank_tensors(deltas: Sequence[Delta]) -> dict[str, Stored]:
    """The weights of `LowRank(deltas)`, by its own names."""
    ups = {f"ups.{i}.weight": delta.up for i, delta in enumerate(deltas)}
    return {"down.weight": stack_rows([delta.down for delta in deltas]), **ups}
