"""The whole run: encode scenes, train Fill, freeze it, train the adapter."""

from dataclasses import dataclass
from pathlib import Path

import torch

from flux_core import FluxError, Pipeline
from flux_core.model.placement import pick_device, pick_dtype
from flux_core.model.transformer import FILL_CHANNELS, FluxConfig
from flux_core.options import check_number

from .checkpoints import write_adapter, write_fill
from .corpus import cached_corpus
from .descent import descend
from .initial import new_adapter, new_fill
from .losses import adapter_loss, fill_loss

CONFIG = FluxConfig(
    FILL_CHANNELS, width=256, mlp_width=512, double_blocks=1, single_blocks=2, text_width=16, pooled_width=16
)
RANK = 64  # a token's latent channels, so that the adapter can move all of them
_FILL_RATE, _ADAPTER_RATE = 3e-3, 3e-3


@dataclass(frozen=True)
class Recipe:
    scenes: int = 1000
    fill_steps: int = 8500
    adapter_steps: int = 2500
    batch_size: int = 16
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_number(name, value, 0 if name == "seed" else 1, whole=True)


@dataclass(frozen=True)
class Losses:
    fill: list[float]
    adapter: list[float]


def train(folder: Path, recipe: Recipe, device: str | None = None, dtype: str | None = None) -> Losses:
    """Write fill.safetensors and adapter.safetensors into the folder."""
    if not hasattr(torch.optim, "Muon"):
        raise FluxError(
            f"Training needs the Muon optimiser, which PyTorch {torch.__version__} lacks. Install 2.9 or later."
        )
    place = pick_device(device)
    precision = pick_dtype(dtype, place)
    folder.mkdir(parents=True, exist_ok=True)
    corpus = cached_corpus(folder, Pipeline.demo(place, precision), recipe.scenes, recipe.seed)
    torch.manual_seed(recipe.seed)

    model, size = new_fill(CONFIG).to(place, precision), recipe.batch_size
    fill_losses = descend("Fill", model, lambda: fill_loss(model, corpus, size), recipe.fill_steps, _FILL_RATE)
    write_fill(model.requires_grad_(False), folder)

    adapter = new_adapter(model, CONFIG, RANK).to(place, precision)
    adapter_losses = descend(
        "adapter", adapter, lambda: adapter_loss(model, adapter, corpus, size), recipe.adapter_steps, _ADAPTER_RATE
    )
    write_adapter(adapter, folder)
    return Losses(fill_losses, adapter_losses)
