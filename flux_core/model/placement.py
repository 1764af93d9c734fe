"""Which Linear weights stay on the GPU in the library. The rest are copied over for each call."""

from collections.abc import Iterable, Sequence

import torch
from torch import nn

from ..errors import FluxError, optional_import
from .linear import StoredLinear, stored_linears
from .transformer import runs_before_steps

GIB = 2**30
_DRIVER_RESERVE = GIB // 2  # the allocator's slack and library workspaces


def pick_device(device: str | torch.device | None) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device is None:
        return torch.device(next(kind for kind, found in present.items() if found))
    try:
        chosen = torch.device(device)
    except RuntimeError:
        chosen = None
    if chosen is None or not present.get(chosen.type):
        usable = ", ".join(kind for kind, found in present.items() if found)
        raise FluxError(f"The device {device} is not available. This PyTorch can use: {usable}.")
    return chosen


def pick_dtype(dtype: torch.dtype | str | None, device: torch.device) -> torch.dtype:
    if dtype is None:
        # Before Ampere, bf16 is emulated; fp16 is no way out, as Fill is not safe in it.
        old_card = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8
        return torch.float32 if device.type == "cpu" or old_card else torch.bfloat16
    chosen = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
    if chosen not in (torch.float32, torch.bfloat16, torch.float16):
        raise FluxError(f"Cannot compute in {dtype}. Choose float32, bfloat16 or float16; fp8 is a weight_dtype.")
    return chosen


def capacity(device: torch.device, memory_gib: float | None) -> int | None:
    """The bytes that this pipeline may use on the device, or None where memory is not managed."""
    limits = [] if memory_gib is None else [int(memory_gib * GIB)]
    if device.type == "cuda":
        limits.append(torch.cuda.mem_get_info(device)[0])
    elif device.type == "mps":
        limits.append(torch.mps.recommended_max_memory())
    return min(limits) - _DRIVER_RESERVE if limits else None


def by_priority(stepping: Iterable[nn.Module], rest: Iterable[nn.Module] = ()) -> list[StoredLinear]:
    """Layers that run at every step, then those that run once a picture, then all of `rest`."""
    named = [item for module in stepping for item in stored_linears(module).items()]
    named.sort(key=lambda item: runs_before_steps(item[0]))
    return [layer for _, layer in named] + [layer for module in rest for layer in stored_linears(module).values()]


def place(layers: Sequence[StoredLinear], device: torch.device, budget: int) -> int:
    """Keep as many of the first layers on `device` as fit in `budget` bytes. Returns the bytes kept."""
    used, kept = 0, 0
    for layer in layers:
        size = layer.home.data.numel() * layer.home.kept_as(device, layer.dtype).itemsize
        if used + size > budget:
            break
        used, kept = used + size, kept + 1
    for layer in layers[kept:]:
        layer.weight = layer.home
    for layer in layers[:kept]:
        if layer.weight is layer.home:
            layer.weight = layer.home.to(device, layer.dtype)
    return used


def check_fp8_products(weight_dtype: str, device: torch.device, dtype: torch.dtype) -> None:
    if weight_dtype != "fp8_e4m3fn_fast" or device.type == "cpu":
        return
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 9) or dtype != torch.bfloat16:
        raise FluxError("fp8_e4m3fn_fast needs bfloat16 on an RTX 40 series card or newer. Choose fp8_e4m3fn instead.")


def check_can_compile(device: torch.device) -> None:
    if device.type == "cuda":
        optional_import("triton", "Compiling", "triton (on Windows: triton-windows)")
