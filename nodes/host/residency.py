"""How ComfyUI's memory manager treats our models when they do not fit on the GPU whole.

It keeps the largest layers there first, and those include the modulation layers: 27% of the weights, which our
sampler calls once a picture. Ranking them last leaves the room to layers that run at every step.
"""

from typing import Any

import comfy.utils
from comfy.model_patcher import ModelPatcher
from torch.nn import Parameter

from ...flux_core.model.transformer import runs_before_steps


class _Lowest(tuple[Any, ...]):
    """An entry of the host's load list that sorts below all plain ones, whatever fields this host version gives it."""

    def __lt__(self, other: tuple[Any, ...]) -> bool:
        return not isinstance(other, _Lowest) or super().__lt__(other)

    def __gt__(self, other: tuple[Any, ...]) -> bool:
        return isinstance(other, _Lowest) and super().__gt__(other)


class OffloadPatcher(ModelPatcher):
    """Every clone of a model must rank its layers alike, so this class is chosen when loading and never later."""

    def _load_list(self, *args: Any, **kwargs: Any) -> list[tuple[Any, ...]]:
        entries = super()._load_list(*args, **kwargs)
        return [_Lowest(e) if any(isinstance(f, str) and runs_before_steps(f) for f in e) else e for e in entries]

    def pin_weight_to_device(self, key: str) -> None:
        """The host page-locks what it offloads. CUDA can refuse that for a file's mapping, so copy those first."""
        layer, _, leaf = key.rpartition(".")
        weight = getattr(comfy.utils.get_attr(self.model, layer), leaf, None)
        if type(weight) is Parameter and not weight.untyped_storage().resizable():
            comfy.utils.set_attr_param(self.model, key, weight.clone())
        super().pin_weight_to_device(key)
