"""Gradient descent on one module: Muon for the matrices that every token goes through, Adam for the rest."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import trange

from flux_core.model.transformer import runs_before_steps

_WARM_UP = 0.02  # of the steps
_REPORT_EVERY = 100


def descend(name: str, module: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float) -> list[float]:
    """Train the module in place and return each step's loss. Updates add up in float32, whatever its dtype."""
    live = {key: parameter for key, parameter in module.named_parameters() if parameter.requires_grad}
    masters = {key: parameter.detach().to(torch.float32, copy=True) for key, parameter in live.items()}
    optimisers = _optimisers(masters, rate)
    schedules = [torch.optim.lr_scheduler.LambdaLR(each, lambda step: _pace(step / steps)) for each in optimisers]
    losses, progress = [], trange(steps, desc=name, mininterval=5)
    for step in progress:
        losses.append(_gradients(loss(), live, masters))
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        for key, parameter in live.items():
            parameter.detach().copy_(masters[key])
        if step % _REPORT_EVERY == _REPORT_EVERY - 1:
            progress.set_postfix(loss=f"{torch.stack(losses[-_REPORT_EVERY:]).mean():.5f}", refresh=False)
    return torch.stack(losses).tolist()


def _gradients(loss: Tensor, live: dict[str, nn.Parameter], masters: dict[str, Tensor]) -> Tensor:
    # Some layers feed nothing, such as the adapter's on the last block's output.
    gradients = torch.autograd.grad(loss, list(live.values()), allow_unused=True)
    for master, gradient in zip(masters.values(), gradients, strict=True):
        master.grad = None if gradient is None else gradient.float()
    nn.utils.clip_grad_norm_(masters.values(), 0.5)
    return loss.detach()


def _optimisers(masters: dict[str, Tensor], rate: float) -> list[torch.optim.Optimizer]:
    matrices = {key for key, p in masters.items() if p.ndim == 2 and not runs_before_steps(key) and "txt_" not in key}
    muon, adam = ([p for key, p in masters.items() if (key in matrices) == wanted] for wanted in (True, False))
    return [
        torch.optim.Muon(muon, rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(adam, rate / 3, betas=(0.9, 0.98), fused=True),
    ]


def _pace(done: float) -> float:
    return min(1, 0.05 + done / _WARM_UP) * (1 - done)
