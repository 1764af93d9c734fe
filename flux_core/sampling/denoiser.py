"""The transformer as a velocity field: exact, or reusing earlier work when `speed="fast"` is chosen."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ..model.attention import Kernels
from ..model.blocks import Layers
from ..model.forward import Control, KeyCache, forward
from ..model.prepare import Conditions, prepare
from ..model.transformer import TOKEN_CHANNELS

EDIT_REFRESH = 7  # a fast edit runs the whole model every this many steps
LIVE_MARGIN = 1  # tokens around the mask that it recomputes at the others
GENERATE_REFRESH = 3  # fast generation runs the model every this many steps, after the first few
_NO_CONTROL = Control()


class Denoiser:
    """Runs the whole model at every step. `context` holds the fixed channels of the image tokens, if any."""

    def __init__(
        self, model: Layers, conditions: Conditions, context: Tensor | None, sigmas: Tensor, kernels: Kernels
    ) -> None:
        self.model, self.context = model, context
        self.prepared = prepare(model, conditions, sigmas, kernels)

    def __call__(
        self, x: Tensor, step: int, control: Control = _NO_CONTROL, keys: KeyCache | None = None, whole: bool = True
    ) -> Tensor:
        img = x.to(self.prepared.txt.dtype, copy=self.context is None)
        if self.context is not None:
            img = torch.cat([img, self.context], dim=-1)
        return forward(self.model, self.prepared, img, step, control, keys, whole).float()


class NearMask:
    """Between whole passes, recomputes only the `live` tokens. The others keep their keys, values and velocity."""

    def __init__(self, exact: Denoiser, live: Tensor, refresh: int) -> None:
        self._exact, self._refresh = exact, refresh
        self._keys = KeyCache(exact.prepared, live)
        self._last: tuple[int, Tensor] | None = None

    def __call__(self, x: Tensor, step: int, control: Control = _NO_CONTROL) -> Tensor:
        if self._last is None or step - self._last[0] >= self._refresh:
            self._last = (step, self._exact(x, step, control, self._keys))
            return self._last[1]
        return self._last[1].index_copy(1, self._keys.live, self._exact(x, step, control, self._keys, whole=False))


class SkippingSteps:
    """Runs the model at the first steps, the last and every few between, and extrapolates the velocity elsewhere."""

    def __init__(self, exact: Denoiser, sigmas: list[float], refresh: int) -> None:
        self._exact, self._sigmas, self._refresh = exact, sigmas, refresh
        self._warm_up = max(3, round(0.15 * len(sigmas)))  # the layout is decided here
        self._known: list[tuple[int, Tensor]] = []

    def __call__(self, x: Tensor, step: int, control: Control = _NO_CONTROL) -> Tensor:
        if len(self._known) == 2 and self._warm_up <= step < len(self._sigmas) - 1:
            (before, older), (last, newer) = self._known
            span = self._sigmas[last] - self._sigmas[before]
            if step - last < self._refresh and span:
                return torch.lerp(older, newer, (self._sigmas[step] - self._sigmas[before]) / span)
        self._known = [*self._known[-1:], (step, self._exact(x, step, control))]
        return self._known[-1][1]


def live_tokens(context: Tensor, rows: int, margin: int = LIVE_MARGIN) -> Tensor:
    """The indices of the tokens within `margin` of the mask, in any picture of the batch."""
    touched = context[..., TOKEN_CHANNELS:].amax(dim=(0, 2)).float().view(1, rows, -1)
    return F.max_pool2d(touched, 2 * margin + 1, stride=1, padding=margin).flatten().nonzero()[:, 0]


def at_speed(
    exact: Denoiser, speed: str, rows: int, sigmas: list[float], refresh: int | None = None
) -> Denoiser | NearMask | SkippingSteps:
    """`rows` is the token grid's height, and `sigmas` has one level for each step."""
    if speed == "exact":
        return exact
    if exact.context is not None and exact.context.shape[-1] > TOKEN_CHANNELS:
        live = live_tokens(exact.context, rows)
        if len(live):
            return NearMask(exact, live, refresh or min(EDIT_REFRESH, math.ceil(len(sigmas) / 2)))
    return SkippingSteps(exact, sigmas, refresh or GENERATE_REFRESH)
