"""Ordinary LoRAs in the library. They run beside the weights and never change them, so switching leaves nothing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

from ..errors import FluxError
from ..options import check_number
from .linear import StoredLinear, install, stored_linears
from .lora_files import read_deltas
from .low_rank import Delta, LowRank, low_rank_tensors
from .weights import Stored, Weights


def apply_loras(
    transformer: nn.Module, loras: Iterable[tuple[str | Path, float]], device: torch.device, dtype: torch.dtype
) -> None:
    """Replace the transformer's LoRAs. If any file is refused, the old ones stay."""
    layers = {name: layer for name, layer in stored_linears(transformer).items() if ".lora." not in name}
    deltas: dict[str, list[Delta]] = defaultdict(list)
    for path, strength in loras:
        check_number("A LoRA's strength", strength, -100, 100)
        for name, found in read_deltas(Path(path)).items():
            fitted = (_fitted(Path(path).name, name, delta, layers.get(name)) for delta in found)
            deltas[name] += [replace(delta, scale=delta.scale * strength) for delta in fitted]
    for name, layer in layers.items():
        layer.lora = None
        if name in deltas:
            layer.lora = LowRank(deltas[name])
            install(layer.lora, Weights(name, low_rank_tensors(deltas[name])), device, dtype)


def _fitted(source: str, name: str, delta: Delta, layer: StoredLinear | None) -> Delta:
    outputs, inputs = layer.home.shape if layer else (0, 0)
    if name == "img_in" and delta.down.shape[1] < inputs:
        # A dev LoRA on Fill: the channels that it does not know come after those that it does.
        down = delta.down.dense(torch.device("cpu"), torch.float32)
        delta = replace(delta, down=Stored.plain(F.pad(down, (0, inputs - down.shape[1]))))
    is_slice = name.endswith(("qkv", "linear1")) and delta.up.shape[0] == inputs and delta.stop < outputs
    if delta.down.shape[1] != inputs or not (delta.stop == outputs or is_slice):
        raise FluxError(f"{source} does not fit this model at {name}. Use a LoRA made for this FLUX.1 model.")
    return delta
