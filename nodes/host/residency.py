"""Telling ComfyUI's memory manager which layers to keep on the GPU when not all of them fit.

It keeps the largest first, and those include the modulation layers: 27% of the weights, which our sampler calls
once a picture. Ranking them last leaves the room to layers that run at every step.
"""

from typing import Any

from comfy.model_patcher import ModelPatcher

from ...flux_core.model.transformer import runs_before_steps


class _Lowest(tuple[Any, ...]):
    """An entry of the host's load list that sorts below all plain ones, whatever fields this host version gives it."""

    def __lt__(self, other: tuple[Any, ...]) -> bool:
        return not isinstance(other, _Lowest) or super().__lt__(other)

    def __gt__(self, other: tuple[Any, ...]) -> bool:
        return isinstance(other, _Lowest) and super().__gt__(other)


class StepsFirstPatcher(ModelPatcher):
    """Every clone of a model must rank its layers alike, so this class is chosen when loading and never later."""

    def _load_list(self, *args: Any, **kwargs: Any) -> list[tuple[Any, ...]]:
        entries = super()._load_list(*args, **kwargs)
        return [_Lowest(e) if any(isinstance(f, str) and runs_before_steps(f) for f in e) else e for e in entries]
