"""flux_core's forward pass in place of the stock one, on the layers of a stock MODEL."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import comfy.ldm.flux.math
import comfy.ldm.modules.attention
from comfy.patcher_extension import WrapperExecutor, WrappersMP
from torch import Tensor

from ...flux_core.errors import FluxError
from ...flux_core.model.attention import Kernels
from ...flux_core.model.autoencoder import LATENT_CHANNELS
from ...flux_core.model.forward import Control
from ...flux_core.model.prompt import Prompt
from ...flux_core.model.tokenizers import T5_LENGTH
from ...flux_core.sampling.denoiser import Denoiser, at_speed
from ...flux_core.sampling.run import Run, conditions_for, fit
from ...flux_core.sampling.tokens import FluxTokens, grid, pack, unpack
from . import checks
from .references import reference_tokens

_KEY = "fluxscribe"
_COMPILE_KEY = "torch.compile"  # the wrapper that the stock TorchCompileModel node adds


class HostForward:
    """With a `run`, our sampler sets `step` and everything is prepared once. A stock sampler's calls stand alone."""

    def __init__(self, tokens: FluxTokens, run: Run | None = None) -> None:
        self.tokens, self.run, self.step = tokens, run, 0
        self.prepared: dict[tuple[Any, ...], Callable[..., Tensor]] = {}
        self._compiled = False
        self._options: dict[str, Any] = {}
        self._timesteps: Tensor | None = None

    def patch(self, model: Any) -> Any:
        """A clone of `model` that samples these tokens."""
        config, glyph = checks.config_of(model), self.tokens.glyph
        if glyph is not None:
            glyph.adapter.check_fits(config)
        if self.tokens.context is not None:
            config.check_is_fill()
        if model.get_wrappers(WrappersMP.DIFFUSION_MODEL, _KEY):
            raise FluxError("This MODEL already carries tokens for a stock sampler. Connect the loader's MODEL here.")
        if self.run is not None:
            self._timesteps = model.get_model_object("model_sampling").timestep(self.run.sigmas[None, :-1])
        patched = model.clone()
        patched.add_wrapper_with_key(WrappersMP.DIFFUSION_MODEL, _KEY, self._wrap_forward)
        patched.add_wrapper_with_key(WrappersMP.PREPARE_SAMPLING, _KEY, self._wrap_loading)
        if glyph is not None:
            patched.set_additional_models(_KEY, [glyph.adapter.patcher])
        # We compile the blocks ourselves, rather than have the host trace this wrapper.
        self._compiled = bool(patched.get_wrappers(WrappersMP.APPLY_MODEL, _COMPILE_KEY))
        patched.remove_wrappers_with_key(WrappersMP.APPLY_MODEL, _COMPILE_KEY)
        return patched

    def _wrap_loading(self, executor: Any, model: Any, shape: Any, conds: Any, *args: Any, **kwargs: Any) -> Any:
        """Refuse before the model moves to the GPU, and have the host leave room for what it does not know of."""
        config = checks.config_of(model)
        checks.check_model_patches(model)
        for entries in conds.values():
            for entry in entries:
                checks.check_conditioning(entry, config, self.tokens.context is not None)
        room = 2.0 if self.tokens.glyph else 1.0
        if self.run is not None:
            cache = self.run.key_cache_bytes(config, T5_LENGTH, model.model.manual_cast_dtype or model.model_dtype())
            room += len(conds["positive"]) * cache / model.model.memory_required(shape)
        return executor(model, (*shape[:2], math.ceil(shape[2] * room), shape[3]), conds, *args, **kwargs)

    def _wrap_forward(self, executor: Any, *args: Any, **kwargs: Any) -> Tensor:
        # Wrappers added after ours, such as EasyCache's, must still run.
        later, tree = executor.wrappers[executor.idx + 1 :], executor.class_obj
        return WrapperExecutor.new_class_executor(partial(self._forward, tree), tree, later).execute(*args, **kwargs)

    def _forward(
        self,
        tree: Any,
        x: Tensor,
        timestep: Tensor,
        context: Tensor,
        y: Tensor,
        guidance: Tensor | None,
        ref_latents: list[Tensor] | None,
        control: dict[str, Any] | None,
        transformer_options: dict[str, Any],
        ref_latents_method: str = "offset",
        **others: Any,
    ) -> Tensor:
        checks.check_block_patches(transformer_options)
        checks.refuse("conditioning key", [name for name, value in others.items() if value is not None])
        self._options, (height, width) = transformer_options, x.shape[2:]
        key = (*transformer_options["uuids"], len(x))
        denoiser = self.prepared.get(key)
        if denoiser is None:
            reference = reference_tokens(ref_latents, ref_latents_method, height, width) if ref_latents else None
            tokens = replace(self.tokens, height=height, width=width)
            guidance = guidance if tree.params.guidance_embed else None
            conditions = conditions_for(tokens, x, Prompt(context, y), guidance, reference)
            times = timestep[:, None] if self._timesteps is None else self._timesteps.to(timestep)
            denoiser = Denoiser(tree, conditions, self._context(x), times, self._kernels(tree, x))
            if self.run is not None:
                sigmas = self.run.sigmas[:-1].tolist()
                denoiser = at_speed(denoiser, self.run.speed, grid(height, width)[0], sigmas, self.run.refresh)
                self.prepared[key] = denoiser
        additions = Control(*((control or {}).get(name, ()) for name in ("input", "output")))
        return unpack(denoiser(pack(x[:, :LATENT_CHANNELS]), self.step, additions), height, width).to(x.dtype)

    def _context(self, x: Tensor) -> Tensor | None:
        """The fixed channels: the tokens' own, or those that the host made from the conditioning."""
        if self.tokens.context is None:
            return pack(x[:, LATENT_CHANNELS:]) if x.shape[1] > LATENT_CHANNELS else None
        if x.shape[2:] != (self.tokens.height, self.tokens.width) or len(x) % len(self.tokens.context):
            raise FluxError(
                f"The sampler works on a latent of {list(x.shape[2:])}, but the tokens are for "
                f"{[self.tokens.height, self.tokens.width]}. Give it the LATENT that came with this MODEL, "
                "and no conditioning with an area."
            )
        return fit(self.tokens.context, x)

    def _kernels(self, tree: Any, x: Tensor) -> Kernels:
        if self._compiled and "optimized_attention_override" not in self._options:
            return Kernels(compiled=True)
        kernels = Kernels(attend=self._attend, compiled=self._compiled)
        fused_rope = x.is_cuda and hasattr(getattr(comfy, "quant_ops", None), "ck")
        return with_host_rope(kernels, tree) if fused_rope else kernels

    def _attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """By whichever attention backend the user started ComfyUI with."""
        attention = comfy.ldm.modules.attention.optimized_attention
        return attention(q, k, v, q.shape[1], skip_reshape=True, transformer_options=self._options)


def with_host_rope(kernels: Kernels, tree: Any) -> Kernels:
    """Newer hosts rotate queries and keys in one prebuilt CUDA kernel."""
    return replace(kernels, table=lambda ids: tree.pe_embedder(ids[None]), rotate=comfy.ldm.flux.math.apply_rope)
