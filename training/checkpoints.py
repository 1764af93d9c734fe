"""The trained weights, under the names that the published files use."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from flux_core import Pipeline
from flux_core.bundled import DEMO_FILES
from flux_core.model.adapter import Adapter, adapted_layers
from flux_core.model.foreign_names import DIFFUSERS_LAYERS
from flux_core.picture_files import atomic_path

FILL_FILE, ADAPTER_FILE = "fill.safetensors", "adapter.safetensors"


def peft_slices(layer: str) -> list[str]:
    """The diffusers layers whose rows a layer of ours stacks."""
    block = re.search(r"(?<=blocks\.)\d+", layer)
    if block is None:
        return DIFFUSERS_LAYERS[layer]
    return [name.format(block[0]) for name in DIFFUSERS_LAYERS[layer.replace(block[0], "{}", 1)]]


def write_fill(model: nn.Module, folder: Path) -> None:
    tensors = {name.replace("_norm.weight", "_norm.scale"): tensor for name, tensor in model.state_dict().items()}
    _write(tensors, folder / FILL_FILE)


def write_adapter(adapter: Adapter, folder: Path) -> None:
    tensors, weights = {}, adapter.state_dict()
    for name, layer in adapted_layers(len(adapter.double_blocks), len(adapter.single_blocks)).items():
        slices = peft_slices(layer)
        for i, (module, down) in enumerate(zip(slices, weights[f"{name}.down.weight"].chunk(len(slices)), strict=True)):
            tensors[f"transformer.{module}.lora_A.weight"] = down
            tensors[f"transformer.{module}.lora_B.weight"] = weights[f"{name}.ups.{i}.weight"]
    _write(tensors, folder / ADAPTER_FILE)


def write_switched_off(folder: Path, path: Path) -> None:
    """A copy of the folder's adapter that adds nothing, so that glyph tokens meet Fill's own weights alone."""
    _write({name: torch.zeros_like(t) for name, t in load_file(folder / ADAPTER_FILE).items()}, path)


def _write(tensors: Mapping[str, Tensor], path: Path) -> None:
    with atomic_path(path) as unfinished:
        save_file(
            {name: t.to("cpu", torch.bfloat16, copy=True) for name, t in tensors.items()}, unfinished, {"format": "pt"}
        )


def load_trained(
    folder: Path, device: str | None = None, dtype: str | None = None, adapter: Path | None = None
) -> Pipeline:
    """The folder's transformer and adapter, or another `adapter`, with the bundled VAE and text encoders."""
    vae, t5, clip = (DEMO_FILES[part] for part in ("vae", "t5", "clip"))
    return Pipeline.load(folder / FILL_FILE, vae, t5, clip, adapter or folder / ADAPTER_FILE, device, dtype)
