"""The flow-matching loss, and what each of the two stages shows the model."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from flux_core.model.adapter import Adapter
from flux_core.model.attention import Kernels
from flux_core.model.forward import forward
from flux_core.model.prepare import Conditions, Positioned, prepare
from flux_core.model.transformer import HEAD_SIZE

from .batches import NEAR, Batch, draw_batch
from .corpus import BLANK_EVERY, Corpus

_ERASING_SHARE = 0.12
_LEAST_SIGMA = 0.03  # below the last step of 50
_COLOUR_CHANNELS = 12  # the bundled VAE keeps mean colours in a token's first channels, where an error shows most


def fill_loss(model: nn.Module, corpus: Corpus, batch_size: int) -> Tensor:
    """Fill learns to erase, and to trace lettering from a second picture that lies at the same positions.

    An adapter on glyph tokens can steer frozen Fill only through heads that read their own position, and tracing
    trains those. The second picture sits in the channels of the masked picture, with no mask and with noise for a
    latent, so that Fill alone has no use for a real glyph stream.
    """
    like = next(model.parameters())
    if torch.rand(()) < _ERASING_SHARE:
        blank = torch.arange(0, len(corpus), BLANK_EVERY)
        return flow_loss(model, draw_batch(corpus, blank[torch.randint(len(blank), (batch_size,))], like))
    batch = draw_batch(corpus, torch.randint(len(corpus), (batch_size,)), like)
    strokes, context = batch.tokens.strokes, batch.tokens.context
    unmasked = F.pad(strokes, (0, context.shape[-1] - strokes.shape[-1]))
    return flow_loss(model, batch, torch.cat([torch.randn_like(strokes), unmasked], dim=-1))


def adapter_loss(model: nn.Module, adapter: Adapter, corpus: Corpus, batch_size: int) -> Tensor:
    """The adapter sees FLUX-Text's own stream: the glyph image's latent beside the masked picture and the mask."""
    batch = draw_batch(corpus, torch.randint(len(corpus), (batch_size,)), next(model.parameters()))
    return flow_loss(model, batch, torch.cat([batch.tokens.strokes, batch.tokens.context], dim=-1), adapter)


def flow_loss(model: nn.Module, batch: Batch, second: Tensor | None = None, adapter: Adapter | None = None) -> Tensor:
    """The error of the velocity, at a random noise level for each scene. `second` is the third stream."""
    tokens = batch.tokens
    clean = tokens.clean.float()
    noise, sigmas = torch.randn_like(clean), _noise_levels(len(clean)).to(clean.device)
    noisy = torch.lerp(clean, noise, sigmas[..., None]).to(tokens.context)
    stream = None if second is None else Positioned(second, batch.ids)
    guidance = torch.ones_like(sigmas[:, 0])  # as FLUX-Text was trained
    conditions = Conditions(tokens.txt, tokens.pooled, guidance, batch.ids, glyph=stream, adapter=adapter)
    kernels = _weighted_attention(batch.attention_bias(1 if second is None else 2).to(noisy))
    velocity = forward(model, prepare(model, conditions, sigmas, kernels), torch.cat([noisy, tokens.context], -1), 0)
    squares = (velocity.float() - (noise - clean))[:, :NEAR].square()
    squares = squares.mean(-1) + squares[..., :_COLOUR_CHANNELS].mean(-1) / 2
    # Pseudo-Huber, so that clutter which no input predicts does not drown the small errors on plain ground.
    # An error in the velocity reaches the picture multiplied by sigma.
    return (squares * (0.05 + sigmas**2) + 1e-3).sqrt().mean()


def _noise_levels(count: int) -> Tensor:
    """[count, 1], spread evenly over the batch. A tenth are 1, where every run starts."""
    even = (torch.randperm(count) + torch.rand(count)) / count
    return (even / 0.9).clamp(_LEAST_SIGMA, 1)[:, None]


def _weighted_attention(bias: Tensor) -> Kernels:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # The last block asks only for the image tokens' rows, which equal those of the stream after them.
        rows = bias[-q.shape[2] :]
        # Written out: on a CPU, the fused kernel's backward pass is slow for so few rows.
        scores = torch.baddbmm(rows, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=HEAD_SIZE**-0.5)
        return rearrange(scores.softmax(-1) @ v.flatten(0, 1), "(b h) l d -> b l (h d)", b=len(q))

    return Kernels(attend=attend)
