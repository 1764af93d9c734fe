"""flux_core's Euler loop under ComfyUI's guider, which supplies loading, masks, ControlNets and wrappers."""

from collections.abc import Callable
from typing import Any

import comfy.model_management as memory
import comfy.samplers
import latent_preview
from torch import Tensor

from ...flux_core.sampling.euler import euler
from ...flux_core.sampling.run import Run
from .forward import HostForward


def sample(model: Any, conditioning: Any, run: Run, on_step: Callable[[int], None] | None = None) -> Tensor:
    """The raw latent that the run ends on. Without `on_step`, the node shows its own progress and preview."""
    forward, levels = HostForward(run.tokens, run), run.sigmas.tolist()
    guider = comfy.samplers.CFGGuider(forward.patch(model))
    guider.inner_set_conds({"positive": conditioning})
    preview = None if on_step else latent_preview.prepare_callback(model, run.steps)
    dtype = model.get_model_object("manual_cast_dtype") or model.model_dtype()

    def step_done(done: int) -> None:
        memory.throw_exception_if_processing_interrupted()
        if on_step:
            on_step(done)

    def loop(denoise: Any, x: Tensor, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, **_: Any) -> Tensor:
        def velocity(x: Tensor, step: int) -> Tensor:
            forward.step = step
            denoised = denoise(x, sigmas[step].repeat(len(x)), **extra_args)
            if callback is not None:
                callback({"i": step, "x": x, "denoised": denoised, "sigma": sigmas[step], "sigma_hat": sigmas[step]})
            return (x - denoised) / levels[step]

        return euler(velocity, x, levels, dtype, step_done)

    try:
        sampler = comfy.samplers.KSAMPLER(loop)
        latent = guider.sample(run.noise, run.tokens.latent(), sampler, run.sigmas, run.tokens.noise_mask, preview)
    finally:
        forward.prepared.clear()  # a traceback must not keep the key cache on the GPU
    return latent.to(memory.intermediate_device())
