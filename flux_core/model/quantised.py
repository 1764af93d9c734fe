"""The spellings of scaled fp8. An ignored scale ruins the picture silently, so each is used or refused."""

import json
from dataclasses import replace

import torch
from torch import Tensor

from ..errors import FluxError
from .weights import FP8, Stored, Weights

_FORMATS = {"float8_e4m3fn": torch.float8_e4m3fn, "float8_e5m2": torch.float8_e5m2}
_WEIGHT_SCALES = ("scale_weight", "weight_scale")
_INPUT_SCALES = ("scale_input", "input_scale")
_NOTES = ("scaled_fp8", "comfy_quant", *_INPUT_SCALES)
_REFUSED = {
    "bitsandbytes__nf4": "NF4",
    "bitsandbytes__fp4": "FP4",
    "qweight": "Nunchaku (SVDQuant)",
    "weight_scale_2": "nvfp4",
}


def attach_scales(source: str, tensors: dict[str, Tensor], metadata: dict[str, str]) -> Weights:
    leaves = {name: name.rpartition(".")[2] for name in tensors}
    for marker in _REFUSED.keys() & leaves.values():
        raise _unsupported(source, _REFUSED[marker])
    formats = _declared_formats(source, tensors, metadata)
    for declared in set(formats.values()) - _FORMATS.keys():
        raise _unsupported(source, declared)

    stored = {name: Stored.plain(t) for name, t in tensors.items() if leaves[name] not in _WEIGHT_SCALES + _NOTES}
    for name in (name for name in tensors if leaves[name] in _WEIGHT_SCALES):
        layer = name.rpartition(".")[0]
        weight, scale = stored.get(f"{layer}.weight"), tensors[name].float()
        if weight is None or weight.scale is not None or scale.numel() not in (1, *weight.shape[:1]):
            raise FluxError(f"{source}: the scale {name} fits no weight and would go unused. Download the file again.")
        if weight.data.dtype == torch.uint8 and (kind := _format_of(layer, formats)):
            weight = replace(weight, data=weight.data.view(_FORMATS[kind]))
        calibration = next((tensors[key] for leaf in _INPUT_SCALES if (key := f"{layer}.{leaf}") in tensors), None)
        scale = scale.reshape(() if scale.numel() == 1 else (-1, 1))
        stored[f"{layer}.weight"] = replace(weight, scale=scale, input_scale=calibration)

    marked = tuple(name.removesuffix("scaled_fp8") for name in tensors if leaves[name] == "scaled_fp8")
    for name, weight in stored.items():
        _check_usable(source, name, weight, name.startswith(marked), formats)
    return Weights(source, stored)


def _check_usable(source: str, name: str, weight: Stored, marked: bool, formats: dict[str, str]) -> None:
    if not name.endswith(".weight"):
        return
    if not weight.data.is_floating_point():
        raise _unsupported(source, str(weight.data.dtype).removeprefix("torch."))
    is_linear = len(weight.shape) == 2 and not any(word in name for word in ("shared", "embed_tokens", "_bias"))
    if weight.scale is None and weight.data.dtype in FP8 and is_linear:
        layer = name.removesuffix(".weight")
        if marked or _format_of(layer, formats):
            raise FluxError(f"{source} is scaled fp8, but the scale of {layer} is missing. Download the file again.")


def _declared_formats(source: str, tensors: dict[str, Tensor], metadata: dict[str, str]) -> dict[str, str]:
    try:
        entries = dict(json.loads(metadata.get("_quantization_metadata", "{}")).get("layers", {}))
        for name, note in tensors.items():
            if name.endswith(".comfy_quant"):
                entries[name.removesuffix(".comfy_quant")] = json.loads(note.numpy().tobytes())
        return {layer: str(entry if isinstance(entry, str) else entry["format"]) for layer, entry in entries.items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FluxError(f"{source} has an unreadable quantisation note ({error}). Download the file again.") from error


def _format_of(layer: str, formats: dict[str, str]) -> str | None:
    return formats.get(layer) or formats.get(layer.removeprefix("model.diffusion_model."))


def _unsupported(source: str, name: str) -> FluxError:
    return FluxError(
        f"{source} is quantised as {name}, which Fluxscribe does not read. Use the bf16, fp8 or GGUF file of the model."
    )
