"""The files of one pipeline, all checked before any is loaded."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from . import parts
from .autoencoder import VaeConfig, check_vae
from .files import Mapper, map_safetensors, read_weights
from .text_encoders import Settings, check_clip, check_t5
from .transformer import FluxConfig, check_transformer
from .weights import Weights

PathLike = str | Path


@dataclass(frozen=True)
class ModelSet:
    config: FluxConfig
    transformer: Weights
    vae: tuple[VaeConfig, Weights]
    t5: tuple[Settings, Weights] | None = None
    clip: tuple[Settings, Weights] | None = None


def read_models(
    transformer: PathLike, vae: PathLike, t5: PathLike | None, clip: PathLike | None, mapper: Mapper = map_safetensors
) -> ModelSet:
    read = cache(partial(read_weights, mapper=mapper))  # an all-in-one checkpoint is mapped once
    models = ModelSet(
        *check_transformer(parts.read_part(transformer, parts.TRANSFORMER, read)),
        check_vae(parts.read_part(vae, parts.VAE, read)),
        check_t5(parts.read_part(t5, parts.T5, read)) if t5 else None,
        check_clip(parts.read_part(clip, parts.CLIP, read)) if clip else None,
    )
    if models.t5 and models.clip:
        models.config.check_prompt(models.t5[0]["d_model"], models.clip[0]["hidden_size"])
    return models
