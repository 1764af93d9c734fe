"""The one Euler loop."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ..errors import FluxError

Velocity = Callable[[Tensor, int], Tensor]
"""From the float32 state and the step's index to the float32 velocity."""


def make_noise(shape: Sequence[int], seed: int) -> Tensor:
    """The unpacked noise that KSampler draws for this seed."""
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float32)


def euler(
    velocity: Velocity, x: Tensor, sigmas: Sequence[float], dtype: torch.dtype, on_step: Callable[[int], None]
) -> Tensor:
    """Integrate from the first sigma to the last. `dtype` is the model's, for the message if it overflows."""
    finite = []
    for step, (now, following) in enumerate(pairwise(sigmas)):
        x = torch.add(x, velocity(x, step), alpha=following - now)
        finite.append(x.isfinite().all())  # read after the loop, so that no step waits for the device
        on_step(step + 1)
    results = torch.stack(finite).tolist()
    if not all(results):
        raise FluxError(
            f"The model gave NaN or infinity at step {results.index(False) + 1} of {len(results)}, computing in "
            f"{str(dtype).removeprefix('torch.')}. Use bfloat16 or float32, lower any LoRA's strength, "
            "and check that the model files are undamaged."
        )
    return x


def keeping_unmasked(
    velocity: Velocity, clean: Tensor, noise: Tensor, mask: Tensor, sigmas: Sequence[float]
) -> Velocity:
    """Masked sampling: where `mask` is 0 the model sees `clean` at the step's noise level, and the run ends on it."""

    def masked(x: Tensor, step: int) -> Tensor:
        sigma = sigmas[step]
        seen = torch.lerp(torch.lerp(clean, noise, sigma), x, mask)
        return (x - torch.lerp(clean, seen - sigma * velocity(seen, step), mask)) / sigma

    return masked
