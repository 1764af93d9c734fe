"""The loader node."""

from typing import Any

from ..flux_core.options import WEIGHT_DTYPES
from .host import files
from .host.loaders import load_all
from .inputs import Node, Schema, choice


class LoadFluxModel(Node):
    DESCRIPTION = "Loads FLUX.1 dev, schnell or Fill with its text encoders and VAE, after checking every file."
    RETURN_TYPES = ("MODEL", "CLIP", "VAE")
    OUTPUT_TOOLTIPS = ("The transformer.", "T5 and CLIP.", "The VAE. All three work with stock nodes too.")

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "transformer": choice(files.choices("transformer"), "Fill for text edits; dev or schnell to generate."),
                "t5": choice(files.choices("t5"), "T5-XXL, in models/text_encoders."),
                "clip": choice(files.choices("clip"), "CLIP-L, in models/text_encoders."),
                "vae": choice(files.choices("vae"), "ae.safetensors, in models/vae."),
                "weight_dtype": choice(
                    WEIGHT_DTYPES,
                    "default keeps the file's precision. fp8 halves the memory and changes the picture a little; "
                    "fp8_e4m3fn_fast also multiplies in fp8, on RTX 40 cards and newer.",
                ),
            }
        }

    def run(self, transformer: str, t5: str, clip: str, vae: str, weight_dtype: str) -> tuple[Any, Any, Any]:
        names = {"transformer": transformer, "t5": t5, "clip": clip, "vae": vae}
        return load_all({role: files.model_path(role, name) for role, name in names.items()}, weight_dtype)
