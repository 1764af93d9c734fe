"""Counts a step's work at the level of PyTorch's functions, where each is about one GPU kernel."""

import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_IN_PLACE = ("__setitem__", "__iadd__", "__imul__")


class WorkCounter(TorchFunctionMode):
    """`totals` has operations, FLOPs of products and attention, and the bytes that all other operations move."""

    def __init__(self) -> None:
        super().__init__()
        self.totals: Counter[str] = Counter()
        self.bytes_by_function: Counter[str] = Counter()
        self.live = self.peak = 0

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        name = getattr(function, "__name__", "")
        inputs, outputs = ([t for t in tree_leaves(side) if isinstance(t, Tensor)] for side in ((args, kwargs), result))
        known = {tensor.untyped_storage().data_ptr() for tensor in inputs}
        fresh = [tensor for tensor in outputs if tensor.untyped_storage().data_ptr() not in known]
        for tensor in fresh:
            self._hold(tensor)
        in_place = name in _IN_PLACE or (name.endswith("_") and not name.endswith("__"))
        if "empty" in name or not (fresh or in_place):
            return result
        self.totals["operations"] += 1
        if name == "linear":
            self.totals["flops"] += 2 * result.numel() * args[0].shape[-1]
        elif name == "scaled_dot_product_attention":
            self.totals["flops"] += 4 * inputs[0].numel() * inputs[1].shape[-2]
        else:
            touched = [inputs[-1]] * 2 if name in ("__setitem__", "index_copy_", "copy_") else inputs + outputs
            self.bytes_by_function[name] += (moved := sum(tensor.nbytes for tensor in touched))
            self.totals["bytes"] += moved
        return result

    def _hold(self, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        self.live += storage.nbytes()
        self.peak = max(self.peak, self.live)
        weakref.finalize(storage, self._release, storage.nbytes())

    def _release(self, size: int) -> None:
        self.live -= size
