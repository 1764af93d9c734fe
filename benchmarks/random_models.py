"""Random weights at the real size, or as a scale model of it. They take the same time as real ones."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from flux_core.model.adapter import adapted_layers
from flux_core.model.autoencoder import VaeConfig, build_vae
from flux_core.model.foreign_names import DIFFUSERS_LAYERS
from flux_core.model.model_set import ModelSet
from flux_core.model.transformer import FILL_CHANNELS, TOKEN_CHANNELS, FluxConfig, build_transformer
from flux_core.model.weights import Shapes, Stored, Weights, shapes_of


@dataclass(frozen=True)
class Scale:
    """Dividing widths and token counts alike keeps every share of the arithmetic. The depth stays real."""

    divisor: int  # 1, or 4 for 1/64 of the work

    def config(self, fill: bool) -> FluxConfig:
        real, channels = FluxConfig(), FILL_CHANNELS if fill else TOKEN_CHANNELS
        widths = (real.width // self.divisor, real.mlp_width // self.divisor)
        return FluxConfig(channels, *widths, text_width=real.text_width // self.divisor)

    @property
    def vae(self) -> VaeConfig:
        return VaeConfig(tuple(width // self.divisor for width in VaeConfig().widths))

    @property
    def rank(self) -> int:
        return 256 // self.divisor

    @property
    def text_rows(self) -> int:
        return 512 // self.divisor

    def side(self, pixels: int) -> int:
        return 16 * round(pixels / self.divisor**0.5 / 16)


def random_tensor(name: str, shape: tuple[int, ...]) -> Tensor:
    if len(shape) == 1:
        return torch.full(shape, 0.01 if name.endswith("bias") else 1.0, dtype=torch.bfloat16)
    return _matrix(shape).roll(len(name) + sum(name.encode()), dims=1)  # far quicker than 12 billion draws


@cache
def _matrix(shape: tuple[int, ...]) -> Tensor:
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return (values * 0.5 * values[0].numel() ** -0.5).bfloat16()


def _random(shapes: Shapes) -> dict[str, Tensor]:
    return {name: random_tensor(name, shape) for name, shape in shapes.items()}


def _transformer_shapes(config: FluxConfig) -> Shapes:
    with torch.device("meta"):
        return shapes_of(build_transformer(config))


def transformer_tensors(config: FluxConfig) -> dict[str, Tensor]:
    return _random(_transformer_shapes(config))


def adapter_tensors(config: FluxConfig, rank: int) -> dict[str, Tensor]:
    """In PEFT's names, as FLUX-Text is published."""
    base, shapes = _transformer_shapes(config), dict[str, tuple[int, ...]]()
    for layer in adapted_layers(config.double_blocks, config.single_blocks).values():
        block = layer.split(".")[1] if "blocks" in layer else ""
        pieces = DIFFUSERS_LAYERS[layer.replace(f"blocks.{block}.", "blocks.{}.")]
        outputs, inputs = base[f"{layer}.weight"]
        rows = [config.width] * (len(pieces) - 1)
        for piece, count in zip(pieces, [*rows, outputs - sum(rows)], strict=True):
            name = f"transformer.{piece.format(block)}"
            shapes |= {f"{name}.lora_A.weight": (rank, inputs), f"{name}.lora_B.weight": (count, rank)}
    return _random(shapes)


def random_models(scale: Scale, fill: bool) -> ModelSet:
    def weights(tensors: dict[str, Tensor]) -> Weights:
        return Weights("random", {name: Stored.plain(tensor) for name, tensor in tensors.items()})

    with torch.device("meta"):
        vae = shapes_of(build_vae(scale.vae))
    config = scale.config(fill)
    return ModelSet(config, weights(transformer_tensors(config)), (scale.vae, weights(_random(vae))))
