"""Reading weight files: safetensors, a diffusers folder's shards and GGUF. Nothing is copied or unpickled."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..errors import FluxError, optional_import
from .quantised import attach_scales
from .weights import Stored, Weights

SAFETENSORS = (".safetensors", ".sft")
Metadata = dict[str, str]
Mapper = Callable[[str], dict[str, Tensor]]


def read_metadata(path: Path) -> Metadata:
    """The header's notes. Reading them also proves that the file is safetensors and whole."""
    if not path.is_file():
        raise FluxError(f"There is no model file at {path}. Check the path, or download the file there.")
    if path.suffix.lower() not in SAFETENSORS:
        raise FluxError(
            f"{path.name} is not a .safetensors file. Pickled files (.ckpt, .pt, .bin) can run code and are never "
            "opened: download the model's .safetensors version."
        )
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise FluxError(
            f"{path.name} is truncated or is not a safetensors file ({path.stat().st_size:,} bytes; {error}). "
            "Download it again."
        ) from error


def map_safetensors(path: str) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)


def read_weights(path: Path, mapper: Mapper = map_safetensors) -> Weights:
    """Every tensor of a file, or of the shards in a folder, with fp8 scales attached to their weights."""
    if path.suffix.lower() == ".gguf" and path.is_file():
        return _read_gguf(path)
    tensors: dict[str, Tensor] = {}
    metadata: Metadata = {}
    for shard in _shards(path) if path.is_dir() else [path]:
        metadata |= read_metadata(shard)
        found = mapper(str(shard))
        if found.keys() & tensors.keys():
            raise FluxError(f"{path} holds more than one copy of a model. Name the file to use.")
        tensors |= found
    return attach_scales(path.name, tensors, metadata)


def _shards(folder: Path) -> list[Path]:
    shards = sorted(folder.glob("*.safetensors"))
    if not shards:
        raise FluxError(f"The folder {folder} holds no .safetensors file. Name a model file or a diffusers folder.")
    return shards


def _read_gguf(path: Path) -> Weights:
    gguf = optional_import("gguf", "Reading GGUF files", "gguf diffusers")
    blocks = optional_import("diffusers.quantizers.gguf.utils", "Reading GGUF files", "gguf diffusers")
    try:
        reader = gguf.GGUFReader(path)
    except (ValueError, IndexError, KeyError, OSError) as error:
        raise FluxError(f"{path.name} is truncated or is not a GGUF file ({error}). Download it again.") from error
    tensors = {}
    for entry in reader.tensors:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            data = torch.from_numpy(entry.data)
        original = reader.get_field(f"comfy.gguf.orig_shape.{entry.name}")
        shape = tuple(int(side) for side in (original.contents() if original else reversed(entry.shape)))
        kind = entry.tensor_type
        if kind.name in ("F32", "F16", "BF16"):
            tensors[entry.name] = Stored.plain((data.view(torch.bfloat16) if kind.name == "BF16" else data).view(shape))
        elif kind in blocks.dequantize_functions:
            unpack = partial(_unpack, blocks.dequantize_functions[kind], *gguf.GGML_QUANT_SIZES[kind])
            tensors[entry.name] = Stored(data, shape, unpack=unpack)
        else:
            raise FluxError(f"{path.name} uses the GGUF type {kind.name}, which is not supported. Use Q8_0 or Q4_K_S.")
    return Weights(path.name, tensors)


def _unpack(dequantise: Callable[[Tensor, int, int], Tensor], values: int, size: int, data: Tensor) -> Tensor:
    return dequantise(data.reshape(-1, size), values, size)
