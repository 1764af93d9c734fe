"""Finding the transformer, the VAE, T5 or CLIP in a file, by its tensor names and never by the file's name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import FluxError
from . import foreign_names
from .weights import Weights


@dataclass(frozen=True)
class Part:
    title: str
    usual_file: str
    diffusers_folder: str
    prefixes: tuple[str, ...]
    layouts: dict[str, Callable[[Weights], Weights]]  # a telltale name, and the way from that layout to ours

    def find(self, weights: Weights) -> Weights | None:
        for prefix in (*self.prefixes, ""):
            for telltale, convert in self.layouts.items():
                if weights.has(prefix + telltale) and not is_lora(inside := weights.under(prefix)):
                    return convert(inside)
        return None


def _as_is(weights: Weights) -> Weights:
    return weights


def _with_shared_embedding(weights: Weights) -> Weights:
    return weights.renamed(lambda name: "shared.weight" if name == "encoder.embed_tokens.weight" else name)


def _with_text_model(weights: Weights) -> Weights:
    # transformers 5 saves CLIP's text tower without this prefix.
    return weights.renamed(lambda name: f"text_model.{name}")


TRANSFORMER = Part(
    "FLUX.1 transformer",
    "flux1-fill-dev.safetensors or flux1-dev.safetensors",
    "transformer",
    ("model.diffusion_model.", "diffusion_model."),
    {"double_blocks.": _as_is, "single_transformer_blocks.": foreign_names.transformer_from_diffusers},
)
VAE = Part(
    "VAE",
    "ae.safetensors",
    "vae",
    ("vae.",),
    {"decoder.up.": _as_is, "decoder.up_blocks.": foreign_names.vae_from_diffusers},
)
T5 = Part(
    "T5 text encoder",
    "t5xxl_fp8_e4m3fn_scaled.safetensors or t5xxl_fp16.safetensors",
    "text_encoder_2",
    ("text_encoders.t5xxl.transformer.",),
    {"encoder.block.": _with_shared_embedding, "enc.blk.": foreign_names.t5_from_gguf},
)
CLIP = Part(
    "CLIP text encoder",
    "clip_l.safetensors",
    "text_encoder",
    ("text_encoders.clip_l.transformer.",),
    {"text_model.encoder.": _as_is, "embeddings.token_embedding.": _with_text_model},
)
PARTS = (TRANSFORMER, VAE, T5, CLIP)


def is_lora(weights: Weights) -> bool:
    return any(word in name for name in weights.tensors for word in ("lora", "lokr_", "hada_"))


def describe(weights: Weights) -> str:
    found = [f"a {part.title}" for part in PARTS if part.find(weights)]
    return " and ".join(found) or ("a LoRA" if is_lora(weights) else "no part of FLUX.1")


def part_path(path: Path, part: Part) -> Path:
    """A whole diffusers folder keeps each part in a folder of its own."""
    inner = path / part.diffusers_folder
    return inner if inner.is_dir() else path


def read_part(path: str | Path, part: Part, read: Callable[[Path], Weights]) -> Weights:
    weights = read(part_path(Path(path), part))
    found = part.find(weights)
    if found is None:
        raise FluxError(
            f"{weights.source} holds {describe(weights)}, but a {part.title} is needed here. "
            f"Choose a file such as {part.usual_file}."
        )
    return found
