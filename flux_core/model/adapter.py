"""The FLUX-Text adapter: a LoRA that acts on the glyph stream alone, so it is never merged into the weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import nn

from ..errors import FluxError
from .lora_files import read_deltas
from .low_rank import Delta, LinearClass, LowRank, low_rank_tensors
from .transformer import FILL_CHANNELS, FluxConfig
from .weights import Weights, name_some

# What the blocks call each adapted layer, and its name in the checkpoint.
_DOUBLE = {"modulation": "img_mod.lin", "qkv": "img_attn.qkv", "proj": "img_attn.proj", "mlp": "img_mlp.2"}
_SINGLE = {"modulation": "modulation.lin", "linear1": "linear1", "linear2": "linear2"}
_CURE = "Choose pytorch_lora_weights.safetensors from GD-ML/FLUX-Text; ordinary LoRAs have their own input."


def adapted_layers(double_blocks: int, single_blocks: int) -> dict[str, str]:
    """Each `LowRank` by its name inside `Adapter`, and the transformer layer that it adds to."""
    names = {"inputs.img_in": "img_in"}
    for kind, count, layers in (("double_blocks", double_blocks, _DOUBLE), ("single_blocks", single_blocks, _SINGLE)):
        names |= {f"{kind}.{i}.{role}": f"{kind}.{i}.{name}" for i in range(count) for role, name in layers.items()}
    return names


class Adapter(nn.Module):
    """Built without weights: `read_adapter` returns them beside it."""

    def __init__(self, deltas: Mapping[str, Sequence[Delta]], linear: LinearClass = nn.Linear) -> None:
        super().__init__()
        double_blocks, single_blocks = _depth(deltas, "double_blocks"), _depth(deltas, "single_blocks")
        self.width = deltas["img_in"][0].stop
        self.inputs = nn.ModuleDict()
        self.double_blocks = nn.ModuleList(nn.ModuleDict() for _ in range(double_blocks))
        self.single_blocks = nn.ModuleList(nn.ModuleDict() for _ in range(single_blocks))
        for name, layer in _layers_of(deltas).items():
            group, _, role = name.rpartition(".")
            self.get_submodule(group).add_module(role, LowRank(deltas[layer], linear))

    def check_fits(self, config: FluxConfig) -> None:
        if not config.is_fill:
            raise FluxError(
                f"The FLUX-Text adapter needs FLUX.1 Fill, but the model is {config.name}. "
                "Load flux1-fill-dev.safetensors as the transformer."
            )
        made_for = (self.width, len(self.double_blocks), len(self.single_blocks))
        loaded = (config.width, config.double_blocks, config.single_blocks)
        if made_for != loaded:
            sizes = "width {} with {} + {} blocks"
            raise FluxError(
                f"The adapter is for {sizes.format(*made_for)}, but the model has {sizes.format(*loaded)}. "
                "Use the miniature's adapter with the miniature, and FLUX-Text's with FLUX.1 Fill."
            )


def _depth(deltas: Mapping[str, Sequence[Delta]], kind: str) -> int:
    return max((int(layer.split(".")[1]) + 1 for layer in deltas if layer.startswith(kind)), default=1)


def read_adapter_deltas(path: Path) -> dict[str, list[Delta]]:
    """The file's deltas, if they are exactly the ones that FLUX-Text has."""
    deltas = read_deltas(path)
    layers = _layers_of(deltas).values()
    if extra := deltas.keys() - layers:
        raise FluxError(f"{path.name} is not the FLUX-Text adapter: it changes {name_some(extra)}. {_CURE}")
    if missing := [layer for layer in layers if not _is_whole(layer, deltas)]:
        raise FluxError(
            f"{path.name} is not a whole FLUX-Text adapter: tensors for {name_some(missing)} are missing or "
            f"of the wrong size. {_CURE}"
        )
    return deltas


def read_adapter(path: Path, linear: LinearClass = nn.Linear) -> tuple[Adapter, Weights]:
    """The adapter's empty layers, and the weights that belong in them."""
    deltas = read_adapter_deltas(path)
    layers = _layers_of(deltas).items()
    tensors = {f"{name}.{k}": v for name, layer in layers for k, v in low_rank_tensors(deltas[layer]).items()}
    return Adapter(deltas, linear), Weights(path.name, tensors)


def _layers_of(deltas: Mapping[str, Sequence[Delta]]) -> dict[str, str]:
    return adapted_layers(_depth(deltas, "double_blocks"), _depth(deltas, "single_blocks"))


def _is_whole(layer: str, deltas: Mapping[str, Sequence[Delta]]) -> bool:
    """Whether the layer's deltas cover all of its output, with no slice left out."""
    if layer not in deltas or "img_in" not in deltas:
        return False
    found, width = deltas[layer], deltas["img_in"][0].stop
    if layer == "img_in":
        return found[0].down.shape[1] == FILL_CHANNELS
    least = width * {"lin": 3, "qkv": 3, "linear1": 4}.get(layer.rpartition(".")[2], 1)
    return [delta.start for delta in found] == [0, *(delta.stop for delta in found[:-1])] and found[-1].stop >= least
