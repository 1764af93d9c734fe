"""Reading weight files: safetensors, a diffusers folder's shards and GGUF. They are mapped, never unpickled."""

import json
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
_LARGEST_HEADER = 100_000_000  # the format's own limit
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
    size = path.stat().st_size
    try:
        # Not by safe_open: that maps the file, and Windows charges a mapping's whole size to the paging file.
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(length if length < min(size, _LARGEST_HEADER) else 0))
        metadata = header.pop("__metadata__", None) or {}
        whole = size == 8 + length + max((entry["data_offsets"][1] for entry in header.values()), default=0)
    except OSError as error:
        raise FluxError(
            f"Cannot read {path} ({error.strerror}). Check that you may, and that it is not in use."
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError):
        whole = False
    if not whole:
        raise _damaged(path, f"{size:,} bytes")
    return metadata


def _damaged(path: Path, detail: object) -> FluxError:
    return FluxError(f"{path.name} is truncated or is not a safetensors file ({detail}). Download it again.")


def map_safetensors(path: str) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)


def map_shapes(path: str) -> dict[str, Tensor]:
    """Enough to identify a file. Matrices come without their values, so converting a layout copies nothing."""
    return {name: tensor.to("meta") if tensor.ndim > 1 else tensor for name, tensor in map_safetensors(path).items()}


def _mapped(path: Path, mapper: Mapper) -> dict[str, Tensor]:
    try:
        return mapper(str(path))
    except (SafetensorError, ValueError) as error:
        raise _damaged(path, error) from error
    except (OSError, RuntimeError, MemoryError) as error:
        raise FluxError(
            f"The system has no room to map {path.name} ({error}). Close other programs or, on Windows, make the "
            "paging file at least as large as the model files together."
        ) from error


def read_weights(path: Path, mapper: Mapper = map_safetensors) -> Weights:
    """Every tensor of a file, or of the shards in a folder, with fp8 scales attached to their weights."""
    if path.suffix.lower() == ".gguf" and path.is_file():
        return _read_gguf(path)
    tensors: dict[str, Tensor] = {}
    metadata: Metadata = {}
    for shard in _shards(path) if path.is_dir() else [path]:
        metadata |= read_metadata(shard)
        found = _mapped(shard, mapper)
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
