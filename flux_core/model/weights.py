"""Tensors as their file stores them, and the check that a set of them is whole."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ..errors import FluxError

FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)
Shapes = Mapping[str, tuple[int, ...]]


def _holds_fp8(device: torch.device) -> bool:
    return device.type in ("cuda", "cpu")


@dataclass(frozen=True)
class Stored:
    """One tensor, usually mapped from its file: plain, fp8 times a scale, or packed in GGUF blocks."""

    data: Tensor
    shape: tuple[int, ...]
    scale: Tensor | None = None  # float32; one value, or a column with one for each row
    unpack: Callable[[Tensor], Tensor] | None = None
    input_scale: Tensor | None = None  # calibrates ComfyUI's fp8 products; ours measure each input

    @classmethod
    def plain(cls, tensor: Tensor) -> "Stored":
        return cls(tensor, tuple(tensor.shape))

    def kept_as(self, device: torch.device, dtype: torch.dtype) -> torch.dtype:
        """The storage type on `device`, for computing in `dtype`: the narrower one, where the device has it."""
        own = self.data.dtype
        return own if own.itemsize < dtype.itemsize and (own not in FP8 or _holds_fp8(device)) else dtype

    def to(self, device: torch.device, dtype: torch.dtype) -> "Stored":
        kept = self.kept_as(device, dtype)
        if device.type == "cuda":  # it casts far faster than the CPU
            data = self.data.to(device, non_blocking=True).to(kept)
        else:  # cast first, so that no float64 or fp8 reaches a device without them
            data = self.data.to(kept).to(device)
        return Stored(data, self.shape, None if self.scale is None else self.scale.to(data.device), self.unpack)

    def is_plain(self, dtype: torch.dtype) -> bool:
        return self.unpack is None and self.scale is None and self.data.dtype == dtype

    def dense(self, device: torch.device, dtype: torch.dtype, out: Tensor | None = None) -> Tensor:
        """The values themselves. On the CPU they can be written into `out`."""
        here = self.to(device, dtype) if out is None else self
        if here.is_plain(dtype):
            return here.data
        out = torch.empty(self.shape, dtype=dtype, device=device) if out is None else out
        out.copy_(here.data if here.unpack is None else here.unpack(here.data).reshape(self.shape))
        return out if here.scale is None else out.mul_(here.scale)

    def rows(self, index: Tensor) -> "Stored":
        scale = self.scale[index] if self.scale is not None and self.scale.ndim else self.scale
        data = self.data.view(torch.uint8).view(self.shape[0], -1)[index].view(self.data.dtype)
        shape = (len(index), *self.shape[1:])
        return Stored(data if self.unpack else data.reshape(shape), shape, scale, self.unpack)


def stack_rows(parts: list[Stored]) -> Stored:
    """Join matrices along their output rows, keeping fp8 where all parts have the same kind."""
    if len(parts) == 1:
        return parts[0]
    if any(part.unpack or part.data.dtype != parts[0].data.dtype for part in parts):
        return Stored.plain(torch.cat([part.dense(part.data.device, torch.float32) for part in parts]))
    joined = Stored.plain(torch.cat([part.data for part in parts]))
    if all(part.scale is None for part in parts):
        return joined
    columns = [(torch.ones(()) if p.scale is None else p.scale).to(p.data.device).expand(p.shape[0], 1) for p in parts]
    return replace(joined, scale=torch.cat(columns))


@dataclass(frozen=True)
class Weights:
    """The tensors of one model, by name. `source` names the file in messages."""

    source: str
    tensors: dict[str, Stored]

    def has(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self.tensors)

    def get(self, name: str) -> Stored:
        if name not in self.tensors:
            raise self._incomplete([name])
        return self.tensors[name]

    def size(self, name: str, axis: int) -> int:
        shape = self.get(name).shape
        if axis >= len(shape) or not shape[axis]:
            raise FluxError(f"{self.source}: {name} has the impossible shape {list(shape)}. Download the file again.")
        return shape[axis]

    def count(self, prefix: str) -> int:
        """How many numbered layers there are under `prefix`, gaps included."""
        found = (re.match(rf"{re.escape(prefix)}(\d{{1,3}})\.", name) for name in self.tensors)
        return max((int(match[1]) + 1 for match in found if match), default=0)

    def under(self, prefix: str) -> "Weights":
        return Weights(
            self.source, {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}
        )

    def renamed(self, rename: Callable[[str], str]) -> "Weights":
        return Weights(self.source, {rename(name): tensor for name, tensor in self.tensors.items()})

    def exactly(self, shapes: Shapes, spare: tuple[str, ...] = ()) -> "Weights":
        """Just the tensors in `shapes`. Any other must start with one of `spare`."""
        if missing := [name for name in shapes if name not in self.tensors]:
            raise self._incomplete(missing)
        if unknown := [name for name in self.tensors if name not in shapes and not name.startswith(spare)]:
            raise FluxError(
                f"{self.source} holds tensors that FLUX.1 does not have: {name_some(unknown)}. "
                "It is another model or an unknown quantisation. Use a FLUX.1 file in bf16, fp16, fp8 or GGUF."
            )
        for name, shape in shapes.items():
            if self.tensors[name].shape != shape:
                raise FluxError(
                    f"{self.source}: {name} has shape {list(self.tensors[name].shape)}, where the rest of the file "
                    f"needs {list(shape)}. The file is damaged or badly merged: download it again."
                )
        return Weights(self.source, {name: self.tensors[name] for name in shapes})

    def _incomplete(self, missing: list[str]) -> FluxError:
        return FluxError(f"{self.source} is missing the tensor {name_some(missing)}. Download the whole file again.")


def shapes_of(module: nn.Module) -> Shapes:
    return {name: tuple(parameter.shape) for name, parameter in module.named_parameters()}


def name_some(names: Iterable[str]) -> str:
    listed = sorted(names)
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")
