"""The noise levels of a run."""

import math

import torch
from torch import Tensor

from ..errors import FluxError
from ..options import check_number, check_steps

BASE_SHIFT, MAX_SHIFT = 0.5, 1.15
_BASE_TOKENS, _MAX_TOKENS = 256, 4096


def shift_for(tokens: int, base_shift: float = BASE_SHIFT, max_shift: float = MAX_SHIFT) -> float:
    """Larger pictures spend longer at high noise. The line is not clamped at either end."""
    return base_shift + (max_shift - base_shift) * (tokens - _BASE_TOKENS) / (_MAX_TOKENS - _BASE_TOKENS)


def schedule(steps: int, shift: float, denoise: float = 1.0) -> Tensor:
    """`steps` + 1 float32 sigmas down to 0. A `denoise` below 1 keeps that last share of the curve."""
    check_steps(steps)
    check_number("denoise", denoise, 0.001, 1)
    stretch = math.exp(min(shift, 10))  # past this, float32 cannot tell the first steps apart
    times = (denoise * (1 - i / steps) for i in range(steps + 1))
    return torch.tensor([stretch * t / (stretch * t + 1 - t) for t in times], dtype=torch.float32)


def check_sigmas(sigmas: Tensor) -> None:
    """Refuse another scheduler's levels where they cannot be FLUX's."""
    if sigmas.ndim != 1 or len(sigmas) < 2:
        raise FluxError("The sigmas hold no step. Raise the scheduler's steps or its denoise.")
    check_steps(len(sigmas) - 1)
    if not ((sigmas[:-1] > 0).all() and sigmas[-1] >= 0 and sigmas.max() <= 1.001):
        raise FluxError(
            f"The sigmas run from {sigmas.max():.3g} to {sigmas.min():.3g}, but FLUX's lie between 1 and 0, and only "
            "the last is 0. Use FLUX Schedule Shift, or a scheduler that takes this MODEL."
        )
