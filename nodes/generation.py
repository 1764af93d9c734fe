"""The nodes of the sampling chain, which generation and text edits share."""

from dataclasses import replace
from typing import Any

import comfy.sample
import torch
from torch import Tensor

from ..flux_core.backend import decode_picture
from ..flux_core.errors import FluxError
from ..flux_core.model.tokenizers import T5_LENGTH
from ..flux_core.sampling.run import Run
from ..flux_core.sampling.schedule import BASE_SHIFT, MAX_SHIFT, check_sigmas, schedule, shift_for
from ..flux_core.sampling.tokens import FluxTokens, check_latent, tokens_from_latent
from . import inputs
from .host import checks
from .host.backend import as_conditioning
from .host.latents import Latent, as_latent, picture_size
from .host.prompts import prompt_encoder
from .host.sampling import sample
from .inputs import TOKENS, ModelNode, Node, Schema, choice, number, socket, text_box


class EncodeT5CLIP(ModelNode):
    DESCRIPTION = "Encodes a prompt as FLUX.1 was trained: a fixed number of T5 tokens, and brackets as plain text."
    RETURN_TYPES = ("CONDITIONING",)
    OUTPUT_TOOLTIPS = ("The prompt with its guidance, for our sampler or a stock one.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "clip": inputs.CLIP,
                "prompt": text_box("What to paint. For a text edit, connect Glyph and Mask Builder's prompt."),
                "guidance": inputs.GUIDANCE,
                "t5_length": number(T5_LENGTH, 1, 4096, "512 for dev, Fill and text edits; 256 for schnell."),
            },
            "optional": {"clip_prompt": text_box("Another prompt for CLIP. Leave it empty to use the same.", False)},
        }

    def run(self, clip: Any, prompt: str, guidance: float, t5_length: int, clip_prompt: str = "") -> tuple[Any]:
        conditioning = as_conditioning(prompt_encoder(clip)(prompt, t5_length, clip_prompt), guidance)
        clip.add_hooks_to_dict(conditioning[0][1])
        return (conditioning,)


class PackLatent2x2(Node):
    DESCRIPTION = "Scales a latent and packs each 2x2 patch of it into one token."
    RETURN_TYPES = (TOKENS, "INT")
    RETURN_NAMES = ("tokens", "token_count")
    OUTPUT_TOOLTIPS = ("For FLUX Schedule Shift and the sampler.", "Tokens in one picture: 4096 at 1024x1024.")

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "latent": socket("LATENT", "From EmptySD3LatentImage, or from VAE Encode to rework a picture.")
            },
            "optional": {"mask": socket("MASK", "Only this part of the picture is redone.")},
        }

    def run(self, latent: Latent, mask: Tensor | None = None) -> tuple[FluxTokens, int]:
        if mask is not None and latent.get("noise_mask") is not None:
            raise FluxError("The latent already has a noise mask. Disconnect the mask here, or the one before.")
        tokens = tokens_from_latent(latent["samples"], latent.get("noise_mask") if mask is None else mask)
        noises = tuple(latent["batch_index"]) if "batch_index" in latent else None
        return replace(tokens, batch_index=noises, pixel_size=picture_size(latent)), tokens.count


class FluxScheduleShift(ModelNode):
    DESCRIPTION = "The noise levels of a run. A larger picture spends more of its steps at high noise."
    RETURN_TYPES = ("SIGMAS",)
    OUTPUT_TOOLTIPS = ("One level for each step, then 0.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "model": inputs.MODEL,
                "tokens": inputs.FLUX_TOKENS,
                "steps": inputs.STEPS,
                "denoise": number(1.0, 0.01, 1, "1 starts from pure noise. Less keeps more of the picture.", step=0.01),
                "shift": choice(("auto", "on", "off"), "auto shifts the curve for every model but schnell."),
                "base_shift": number(BASE_SHIFT, 0, 10, "The shift at 256 tokens (256x256).", step=0.01),
                "max_shift": number(MAX_SHIFT, 0, 10, "The shift at 4096 tokens (1024x1024).", step=0.01),
            }
        }

    def run(
        self,
        model: Any,
        tokens: FluxTokens,
        steps: int,
        denoise: float,
        shift: str,
        base_shift: float,
        max_shift: float,
    ) -> dict[str, Any]:
        if denoise < 1 and not tokens.image.any():
            raise FluxError(
                "denoise is below 1, but there is no starting picture. Set it to 1, or pack an encoded one."
            )
        shifted = checks.config_of(model).guided if shift == "auto" else shift == "on"
        sigmas = schedule(steps, shift_for(tokens.count, base_shift, max_shift) if shifted else 0, denoise)
        curve = {"shifted": sigmas.tolist(), "unshifted": schedule(steps, 0, denoise).tolist(), "tokens": tokens.count}
        return {"ui": {"curves": [curve]}, "result": (sigmas,)}


class EulerFluxSampler(ModelNode):
    DESCRIPTION = "Samples FLUX.1 and FLUX-Text with Euler steps, computing once whatever no step changes."
    RETURN_TYPES = ("LATENT",)
    OUTPUT_TOOLTIPS = ("An ordinary latent, for any VAE decoder.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "model": inputs.MODEL,
                "conditioning": socket("CONDITIONING", "The encoded prompt. FLUX.1 takes no negative one."),
                "tokens": inputs.FLUX_TOKENS,
                "sigmas": socket("SIGMAS", "From FLUX Schedule Shift or any scheduler."),
                "seed": inputs.SEED,
                "add_noise": socket("BOOLEAN", "Turn off to continue a half-sampled latent.", default=True),
                "speed": inputs.SPEED,
            }
        }

    def run(
        self, model: Any, conditioning: Any, tokens: FluxTokens, sigmas: Tensor, seed: int, add_noise: bool, speed: str
    ) -> tuple[Latent]:
        check_sigmas(sigmas)
        noise = torch.zeros(tokens.latent_shape)
        if add_noise:
            noise = comfy.sample.prepare_noise(noise, seed, tokens.batch_index)
        return (as_latent(sample(model, conditioning, Run(tokens, noise, sigmas.float().cpu(), speed)), tokens),)


class VAEDecodeFlux(ModelNode):
    DESCRIPTION = "Decodes a FLUX.1 latent. It refuses a wrong VAE or a broken result, and never gives a black picture."
    RETURN_TYPES = ("IMAGE",)
    OUTPUT_TOOLTIPS = ("The picture.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {"required": {"vae": inputs.VAE, "latent": socket("LATENT", "From any sampler.")}}

    def run(self, vae: Any, latent: Latent) -> tuple[Tensor]:
        checks.check_vae(vae)
        check_latent(latent["samples"])
        return (decode_picture(vae.decode, latent["samples"], picture_size(latent)),)
