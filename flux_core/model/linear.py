"""The library's own Linear, whose weight stays as the file stores it and may lie on another device."""

import math
import threading

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .low_rank import LowRank
from .weights import Stored, Weights

_FP8_MAX = torch.finfo(torch.float8_e4m3fn).max


class _Scratch(threading.local):
    """Where weights are widened on the CPU. A new tensor for each call fragments the heap to twice the file's size."""

    def __init__(self) -> None:
        self._bytes = torch.empty(0, dtype=torch.uint8)

    def take(self, weight: Stored, x: Tensor) -> Tensor | None:
        if not x.is_cpu or weight.is_plain(x.dtype) or torch.is_grad_enabled():
            return None
        size = math.prod(weight.shape) * x.element_size()
        if len(self._bytes) < size:
            with torch.inference_mode(False):  # it outlives the caller's mode
                self._bytes = torch.empty(size, dtype=torch.uint8)
        return self._bytes[:size].view(x.dtype).view(weight.shape)


_scratch = _Scratch()


class StoredLinear(nn.Module):
    def __init__(self, weight: Stored, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype  # of its inputs
        self.home = weight  # in RAM or mapped from the file; never changed
        self.weight = weight  # what a call reads: `home`, or its copy on the GPU
        self.bias = bias
        self.fp8_products = False
        self.lora: LowRank | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.fp8_products:
            out = _fp8_product(x, self.weight.to(x.device, x.dtype), self.bias)
        else:
            room = None if torch.compiler.is_compiling() else _scratch.take(self.weight, x)
            out = F.linear(x, self.weight.dense(x.device, x.dtype, room), self.bias)
        if self.lora is not None:
            self.lora.add_to(out, self.lora.down(x))
        return out

    def quantise(self, weight_dtype: str) -> None:
        """Store the weight as one of `options.WEIGHT_DTYPES` other than the default. Lossy."""
        kind = torch.float8_e5m2 if weight_dtype == "fp8_e5m2" else torch.float8_e4m3fn
        self.fp8_products = weight_dtype == "fp8_e4m3fn_fast"
        if self.home.data.dtype == kind:
            return
        dense = self.home.dense(torch.device("cpu"), torch.float32)
        data, scale = _to_fp8_rows(dense) if self.fp8_products else (dense.to(kind), None)
        self.home = self.weight = Stored(data, self.home.shape, scale)


def _to_fp8_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = (x.abs().amax(dim=-1, keepdim=True).float() / _FP8_MAX).clamp_min(1e-12)
    return (x / scale).to(torch.float8_e4m3fn), scale


def _fp8_product(x: Tensor, weight: Stored, bias: Tensor | None) -> Tensor:
    rows, row_scale = _to_fp8_rows(x.reshape(-1, x.shape[-1]))
    # The scales go on afterwards: PyTorch for Windows has no product with a scale for each row.
    one = row_scale.new_ones(())
    out = torch._scaled_mm(rows.contiguous(), weight.data.T, one, one, out_dtype=x.dtype).mul_(row_scale)
    out = out if weight.scale is None else out.mul_(weight.scale.flatten())
    out = out if bias is None else out.add_(bias)
    return out.unflatten(0, x.shape[:-1])


def install(module: nn.Module, weights: Weights, device: torch.device, dtype: torch.dtype) -> None:
    """Give a module built on the meta device its weights. Linear weights stay mapped; the rest go to `device`."""
    for name, layer in list(module.named_modules()):
        prefix = f"{name}." if name else ""
        own = {leaf: weights.tensors[prefix + leaf] for leaf, _ in layer.named_parameters(recurse=False)}
        if isinstance(layer, nn.Linear):
            bias = own["bias"].dense(device, dtype) if "bias" in own else None
            parent, _, leaf = name.rpartition(".")
            setattr(module.get_submodule(parent), leaf, StoredLinear(own["weight"], bias, dtype))
        else:
            for leaf, stored in own.items():
                setattr(layer, leaf, nn.Parameter(stored.dense(device, dtype), requires_grad=False))
    module.eval()


def stored_linears(module: nn.Module) -> dict[str, StoredLinear]:
    return {name: layer for name, layer in module.named_modules() if isinstance(layer, StoredLinear)}
