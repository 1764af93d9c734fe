"""The public library: generate, fill and edit, written once for any backend."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from . import limits
from .backend import Backend, decode_picture
from .bundled import DEMO_FILES
from .editing import Edit, EditResult
from .errors import FluxError
from .local_backend import LocalBackend, Runtime
from .model.autoencoder import LATENT_CHANNELS
from .model.model_set import PathLike, read_models
from .model.prompt import Prompt
from .model.tokenizers import SCHNELL_T5_LENGTH, T5_LENGTH
from .options import (
    DEFAULT_GUIDANCE,
    DEFAULT_STEPS,
    FILL_GUIDANCE,
    FILL_STEPS,
    SCHNELL_STEPS,
    EditOptions,
    Progress,
    SampleOptions,
    check_number,
)
from .pictures import as_batch, check_mask, check_picture
from .sampling.euler import make_noise
from .sampling.fill import fill_tokens
from .sampling.run import Run
from .sampling.schedule import schedule, shift_for
from .sampling.tokens import CELL, TOKEN, FluxTokens, pad_to_tokens, tokens_from_latent
from .text.regions import Region


def _within(progress: Progress | None, before: int, total: int) -> Progress:
    """Report a part's progress as that of the whole."""
    return lambda done, _: progress(before + done, total) if progress else None


class Pipeline:
    """Pictures are float tensors [B, H, W, 3] in 0..1; masks are [B, H, W] with 1 = repaint."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    @classmethod
    def load(
        cls,
        transformer: PathLike,
        vae: PathLike,
        t5: PathLike | None = None,
        clip: PathLike | None = None,
        adapter: PathLike | None = None,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        *,
        loras: Iterable[tuple[PathLike, float]] = (),
        weight_dtype: str = "default",
        memory_gib: float | None = None,
        compile: bool = False,
    ) -> "Pipeline":
        """Each path is a safetensors or GGUF file, an all-in-one checkpoint or a diffusers folder."""
        runtime = Runtime(device, dtype, weight_dtype, memory_gib, compile)
        backend = LocalBackend(read_models(transformer, vae, t5, clip), adapter, runtime)
        backend.set_loras(loras)
        return cls(backend)

    @classmethod
    def demo(cls, device: str | torch.device | None = None, dtype: str | torch.dtype | None = None) -> "Pipeline":
        """The bundled miniature. It edits text, but cannot generate."""
        transformer, vae, t5, clip, adapter = DEMO_FILES.values()
        return cls.load(transformer, vae, t5, clip, adapter, device, dtype)

    @property
    def fingerprint(self) -> str:
        return self.backend.fingerprint

    def set_loras(self, loras: Iterable[tuple[PathLike, float]]) -> None:
        """Replace the LoRAs with these files and strengths."""
        if not isinstance(self.backend, LocalBackend):
            raise FluxError("ComfyUI holds this model. Apply LoRAs with its Load LoRA node.")
        self.backend.set_loras(loras)

    def generate(
        self,
        prompt: str | Prompt,
        width: int,
        height: int,
        steps: int | None = None,
        guidance: float = DEFAULT_GUIDANCE,
        seed: int = 0,
        noise: Tensor | None = None,
        speed: str = "exact",
        *,
        image: Tensor | None = None,
        mask: Tensor | None = None,
        denoise: float = 1.0,
        progress: Progress | None = None,
    ) -> Tensor:
        """With `image`, start from that picture and redo a `denoise` share of it, or only what `mask` covers."""
        config = self.backend.config
        config.check_can_generate()
        usual_steps = DEFAULT_STEPS if config.guided else SCHNELL_STEPS
        options = SampleOptions(usual_steps if steps is None else steps, guidance, seed, speed)
        for name, side in (("width", width), ("height", height)):
            check_number(name, side, TOKEN, whole=True)
        limits.SAMPLED_PIXELS.check(width * height)
        check_number("denoise", denoise, 0.001, 1)
        if image is not None:
            tokens = self._start_from(check_picture(image), mask, width, height)
        elif mask is not None or denoise < 1:
            raise FluxError("A mask, or a denoise below 1, needs a starting picture. Give an image as well.")
        else:
            batched = prompt.t5 if noise is None and isinstance(prompt, Prompt) else noise
            batch = len(batched) if isinstance(batched, Tensor) and batched.ndim > 2 else 1
            sides = (-(-side // TOKEN) * TOKEN // CELL for side in (height, width))
            tokens = tokens_from_latent(torch.zeros(batch, LATENT_CHANNELS, *sides))
        latent = self._sample(prompt, tokens, options, progress, noise, denoise)
        return decode_picture(self.backend.decode, latent, (width, height))

    def _start_from(self, image: Tensor, mask: Tensor | None, width: int, height: int) -> FluxTokens:
        if image.shape[1:3] != (height, width):
            raise FluxError(f"The image is {image.shape[2]}x{image.shape[1]}, not {width}x{height}. Ask for its size.")
        if mask is not None:
            mask = pad_to_tokens(check_mask(mask, width, height)[..., None])[..., 0]
        return tokens_from_latent(self.backend.encode(pad_to_tokens(image)), mask)

    def fill(
        self,
        prompt: str | Prompt,
        image: Tensor,
        mask: Tensor,
        glyph: Tensor | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        seed: int = 0,
        noise: Tensor | None = None,
        speed: str = "exact",
        *,
        progress: Progress | None = None,
    ) -> Tensor:
        """The whole picture as the model repaints it, with no paste-back. Without `glyph` this is plain Fill."""
        self.backend.config.check_is_fill()
        usual = (FILL_STEPS, FILL_GUIDANCE) if glyph is None else (DEFAULT_STEPS, DEFAULT_GUIDANCE)
        options = SampleOptions(
            usual[0] if steps is None else steps, usual[1] if guidance is None else guidance, seed, speed
        )
        tokens = fill_tokens(self.backend.encode, image, mask, glyph, self.backend.adapter)
        latent = self._sample(prompt, tokens, options, progress, noise)
        return decode_picture(self.backend.decode, latent, tokens.pixel_size)

    def edit(
        self,
        image: Tensor,
        regions: Sequence[Region],
        caption: str = "",
        steps: int = DEFAULT_STEPS,
        guidance: float = DEFAULT_GUIDANCE,
        seed: int = 0,
        speed: str = "exact",
        *,
        attempts: int = EditOptions.attempts,
        verify: bool = EditOptions.verify,
        font: PathLike | None = None,
        crop_mode: str = EditOptions.crop_mode,
        feather: int = EditOptions.feather,
        colour_match: bool = EditOptions.colour_match,
        progress: Progress | None = None,
    ) -> EditResult:
        """Write each region's text into each picture. With the OCR installed, misspelt regions are retried."""
        font_path = Path(font) if font else None
        options = EditOptions(
            steps, guidance, seed, speed, caption, attempts, verify, font_path, crop_mode, feather, colour_match
        )
        return self.finish([Edit(picture, regions, options) for picture in check_picture(image).split(1)], progress)

    def finish(self, edits: Sequence[Edit], progress: Progress | None = None) -> EditResult:
        """Paint until no edit has a crop pending. The total of `progress` grows when a retry is needed."""
        self.check_can_edit()
        done = 0
        while waiting := [edit for edit in edits if edit.pending]:
            total = done + sum(len(edit.pending) * edit.options.steps for edit in waiting)
            for edit in waiting:
                painted = self.paint(edit, _within(progress, done, total))
                done += len(painted) * edit.options.steps
                edit.accept(painted)
        return EditResult(as_batch([edit.image for edit in edits]), [r for edit in edits for r in edit.reports])

    def paint(self, edit: Edit, progress: Progress | None = None) -> list[Tensor]:
        """All the model's work for one round of an edit: its pending crops, repainted."""
        self.check_can_edit()
        prompts = self.encode_prompts(crop.prompt for crop in edit.pending)
        steps, guidance, speed = edit.options.steps, edit.options.guidance, edit.options.speed
        painted = []
        for number, (crop, prompt) in enumerate(zip(edit.pending, prompts, strict=True)):
            share = _within(progress, number * steps, len(prompts) * steps)
            inputs = (prompt, crop.image, crop.mask, crop.glyph)
            painted.append(self.fill(*inputs, steps, guidance, edit.seed, speed=speed, progress=share))
        return painted

    def encode_prompts(self, texts: Iterable[str]) -> list[Prompt]:
        """Encode a group at once, so that T5 and the transformer take turns on the GPU only once."""
        length = T5_LENGTH if self.backend.config.guided else SCHNELL_T5_LENGTH
        return [self.backend.encode_prompt(text, length) for text in texts]

    def check_can_edit(self) -> None:
        self.backend.config.check_is_fill()
        if self.backend.adapter is None:
            raise FluxError("Editing text needs the FLUX-Text adapter. Give its pytorch_lora_weights.safetensors.")

    def _sample(
        self,
        prompt: str | Prompt,
        tokens: FluxTokens,
        options: SampleOptions,
        progress: Progress | None,
        noise: Tensor | None,
        denoise: float = 1.0,
    ) -> Tensor:
        config, report = self.backend.config, _within(progress, 0, options.steps)
        if noise is None:
            noise = make_noise(tokens.latent_shape, options.seed)
        elif not isinstance(noise, Tensor) or noise.shape != tokens.latent_shape:
            raise FluxError(f"The noise does not fit this picture. Give a tensor of shape {list(tokens.latent_shape)}.")
        encoded = self.encode_prompts([prompt])[0] if isinstance(prompt, str) else prompt
        if not isinstance(encoded, Prompt):
            raise FluxError(f"The prompt is of type {type(prompt).__name__}. Give a string or a Prompt.")
        encoded.check_fits(config, len(noise))
        sigmas = schedule(options.steps, shift_for(tokens.count) if config.guided else 0, denoise)
        run = Run(tokens, noise.float(), sigmas, options.speed)
        return self.backend.sample(encoded, options.guidance, run, lambda done: report(done, options.steps))
