"""The transformer's sizes and its tree of layers. `forward.py` runs this tree, or any with the same names."""

from dataclasses import dataclass

import torch
from torch import nn

from ..errors import FluxError
from .weights import Weights, shapes_of

HEAD_SIZE = 128
TOKEN_CHANNELS = 64
FILL_CHANNELS = 384
SINUSOID_SIZE = 256
NORM_EPSILON = 1e-6

_OTHER_MODELS = {"distilled_guidance_layer.": "Chroma", "double_stream_modulation_img.": "FLUX.2", "txt_norm.": "Ovis"}


@dataclass(frozen=True)
class FluxConfig:
    """The defaults are FLUX.1 dev's."""

    in_channels: int = TOKEN_CHANNELS
    width: int = 3072
    mlp_width: int = 12288
    double_blocks: int = 19
    single_blocks: int = 38
    text_width: int = 4096
    pooled_width: int = 768
    guided: bool = True

    @property
    def is_fill(self) -> bool:
        return self.in_channels == FILL_CHANNELS

    @property
    def can_generate(self) -> bool:
        return self.in_channels == TOKEN_CHANNELS

    @property
    def name(self) -> str:
        if self.can_generate:
            return "FLUX.1 dev" if self.guided else "FLUX.1 schnell"
        return "FLUX.1 Fill" if self.is_fill else "FLUX.1 Canny or Depth"

    def check_is_fill(self) -> None:
        if not self.is_fill:
            raise FluxError(
                f"Repainting from a picture and a mask needs FLUX.1 Fill, but the model is {self.name}. "
                "Load flux1-fill-dev.safetensors as the transformer."
            )

    def check_can_generate(self) -> None:
        if not self.can_generate:
            raise FluxError(
                f"The model is {self.name}, which works from a picture and cannot generate from text alone (the "
                "miniature is a Fill model too). Load FLUX.1 dev or schnell, or give it a picture and a mask to edit."
            )

    def check_prompt(self, text_width: int, pooled_width: int) -> None:
        if (text_width, pooled_width) != (self.text_width, self.pooled_width):
            raise FluxError(
                f"The text encoders are {text_width} (T5) and {pooled_width} (CLIP) wide, but this transformer takes "
                f"{self.text_width} and {self.pooled_width}. FLUX.1 needs T5-XXL and CLIP-L; the miniature, its own."
            )


def check_transformer(weights: Weights) -> tuple[FluxConfig, Weights]:
    """The sizes that a file's shapes imply, and its tensors once they are known to be complete."""
    for prefix, name in _OTHER_MODELS.items():
        if weights.has(prefix):
            raise FluxError(f"{weights.source} is {name}, which is not supported. Use FLUX.1 dev, schnell or Fill.")
    weights = weights.renamed(lambda name: name.replace("_norm.scale", "_norm.weight"))
    config = FluxConfig(
        in_channels=weights.size("img_in.weight", 1),
        width=weights.size("img_in.weight", 0),
        mlp_width=weights.size("double_blocks.0.img_mlp.0.weight", 0),
        double_blocks=weights.count("double_blocks."),
        single_blocks=max(1, weights.count("single_blocks.")),
        text_width=weights.size("txt_in.weight", 1),
        pooled_width=weights.size("vector_in.in_layer.weight", 1),
        guided=weights.has("guidance_in."),
    )
    if config.width % HEAD_SIZE or config.in_channels not in (TOKEN_CHANNELS, 2 * TOKEN_CHANNELS, FILL_CHANNELS):
        raise FluxError(
            f"{weights.source} takes {config.in_channels} channels at width {config.width}, as no FLUX.1 model does. "
            "Use FLUX.1 dev, schnell or Fill."
        )
    with torch.device("meta"):
        return config, weights.exactly(shapes_of(build_transformer(config)))


def _group(**layers: nn.Module) -> nn.Module:
    return nn.ModuleDict(layers)


def _embedder(inputs: int, width: int) -> nn.Module:
    return _group(in_layer=nn.Linear(inputs, width), out_layer=nn.Linear(width, width))


def _qk_norm() -> nn.Module:
    return _group(query_norm=nn.RMSNorm(HEAD_SIZE, NORM_EPSILON), key_norm=nn.RMSNorm(HEAD_SIZE, NORM_EPSILON))


def _double_block(width: int, mlp_width: int) -> nn.Module:
    block = nn.ModuleDict()
    for side in ("img", "txt"):
        block[f"{side}_mod"] = _group(lin=nn.Linear(width, 6 * width))
        block[f"{side}_attn"] = _group(qkv=nn.Linear(width, 3 * width), norm=_qk_norm(), proj=nn.Linear(width, width))
        block[f"{side}_mlp"] = nn.Sequential(nn.Linear(width, mlp_width), nn.GELU("tanh"), nn.Linear(mlp_width, width))
    return block


def _single_block(width: int, mlp_width: int) -> nn.Module:
    return _group(
        modulation=_group(lin=nn.Linear(width, 3 * width)),
        linear1=nn.Linear(width, 3 * width + mlp_width),
        norm=_qk_norm(),
        linear2=nn.Linear(width + mlp_width, width),
    )


def build_transformer(config: FluxConfig) -> nn.Module:
    width = config.width
    return _group(
        img_in=nn.Linear(config.in_channels, width),
        txt_in=nn.Linear(config.text_width, width),
        time_in=_embedder(SINUSOID_SIZE, width),
        vector_in=_embedder(config.pooled_width, width),
        **({"guidance_in": _embedder(SINUSOID_SIZE, width)} if config.guided else {}),
        double_blocks=nn.ModuleList(_double_block(width, config.mlp_width) for _ in range(config.double_blocks)),
        single_blocks=nn.ModuleList(_single_block(width, config.mlp_width) for _ in range(config.single_blocks)),
        final_layer=_group(
            adaLN_modulation=nn.Sequential(nn.SiLU(), nn.Linear(width, 2 * width)),
            linear=nn.Linear(width, TOKEN_CHANNELS),
        ),
    )


def runs_before_steps(layer: str) -> bool:
    """Whether a layer is called only while preparing, and so has the least claim on GPU memory."""
    return any(word in layer for word in ("_mod.", "modulation", "time_in", "vector_in", "guidance_in", "txt_in"))
