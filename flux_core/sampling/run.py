"""A sampling run, and carrying it out on a transformer that is called directly."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..model.attention import Kernels
from ..model.blocks import Layers
from ..model.prepare import Conditions, Positioned
from ..model.prompt import Prompt
from ..model.transformer import FluxConfig
from .denoiser import Denoiser, at_speed
from .euler import Velocity, euler, keeping_unmasked
from .tokens import FluxTokens, grid, pack, to_raw, token_ids, unpack


@dataclass(frozen=True)
class Run:
    """One pass from noise to a latent."""

    tokens: FluxTokens
    noise: Tensor  # unpacked
    sigmas: Tensor
    speed: str = "exact"
    refresh: int | None = None  # steps between whole passes at the fast speed, if not the usual number

    @property
    def steps(self) -> int:
        return len(self.sigmas) - 1

    def rows(self, text_rows: int) -> int:
        """Tokens of all streams, over the whole batch."""
        glyph = self.tokens.glyph
        return len(self.noise) * (text_rows + self.tokens.count + (glyph.positioned.tokens.shape[1] if glyph else 0))

    def key_cache_bytes(self, config: FluxConfig, text_rows: int, dtype: torch.dtype) -> int:
        """What a fast edit keeps between steps: every block's keys and values."""
        blocks = config.double_blocks + config.single_blocks if self.speed == "fast" and config.is_fill else 0
        return 2 * blocks * self.rows(text_rows) * config.width * dtype.itemsize


def fit(tensor: Tensor, like: Tensor) -> Tensor:
    """On the device, in the dtype and at the batch size of `like`. A guided pair of batches repeats it."""
    tensor = tensor.to(like)
    return tensor if len(tensor) == len(like) else tensor.repeat(len(like) // len(tensor), *[1] * (tensor.ndim - 1))


def conditions_for(
    tokens: FluxTokens, like: Tensor, prompt: Prompt, guidance: Tensor | None, reference: Positioned | None = None
) -> Conditions:
    """The fixed inputs of a run, fitted to the model's input `like`."""
    ids, glyph = token_ids(tokens.height, tokens.width).to(like.device), tokens.glyph
    stream = Positioned(fit(glyph.positioned.tokens, like), glyph.positioned.ids.to(like.device)) if glyph else None
    adapter, strength = (glyph.adapter, glyph.strength) if glyph else (None, 1.0)
    return Conditions(
        fit(prompt.t5, like), fit(prompt.pooled, like), guidance, ids, reference, stream, adapter, strength
    )


def sample(
    model: Layers,
    prompt: Prompt,
    guidance: float | None,
    run: Run,
    like: Tensor,
    kernels: Kernels,
    on_step: Callable[[int], None],
) -> Tensor:
    """The raw latent that a run ends on. `like` has the run's batch size and the model's device and dtype."""
    tokens, device, sigmas = run.tokens, like.device, run.sigmas.tolist()
    guided = None if guidance is None else torch.full((len(like),), float(guidance), device=device)
    context = None if tokens.context is None else fit(tokens.context, like)
    exact = Denoiser(
        model, conditions_for(tokens, like, prompt, guided), context, run.sigmas[None, :-1].to(device), kernels
    )
    velocity: Velocity = at_speed(exact, run.speed, grid(tokens.height, tokens.width)[0], sigmas[:-1], run.refresh)

    clean, noise = tokens.image.to(device), pack(run.noise).to(device)
    if tokens.noise_mask is not None:
        mask = pack(tokens.noise_mask.expand(tokens.latent_shape)).to(device)
        velocity = keeping_unmasked(velocity, clean, noise, mask, sigmas)
    x = euler(velocity, torch.lerp(clean, noise, sigmas[0]), sigmas, like.dtype, on_step)
    return to_raw(unpack(x, tokens.height, tokens.width)).cpu()
