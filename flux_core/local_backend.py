"""The backend of the library and the command line: flux_core's own modules, loaded from files."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from .errors import FluxError
from .model import autoencoder, placement
from .model.adapter import Adapter, read_adapter
from .model.attention import Kernels
from .model.bands import convolve_in_bands
from .model.linear import install, stored_linears
from .model.loras import apply_loras
from .model.low_rank import LowRank
from .model.model_set import ModelSet, PathLike
from .model.prompt import Prompt, PromptEncoder
from .model.text_encoders import ClipEncoder, T5Encoder
from .model.transformer import build_transformer, runs_before_steps
from .options import WEIGHT_DTYPES, check_choice, check_number
from .sampling.run import Run, sample
from .sampling.tokens import CELL

# ComfyUI's order on Windows, where PyTorch has no flash kernel. The first that suits the device is used.
_ATTENTION = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH)
_BAND_BYTES = 2**30  # ample for the VAE's bands and its attention


@dataclass(frozen=True)
class Runtime:
    device: str | torch.device | None = None
    dtype: str | torch.dtype | None = None
    weight_dtype: str = "default"
    memory_gib: float | None = None
    compile: bool = False

    def __post_init__(self) -> None:
        check_choice("weight_dtype", self.weight_dtype, WEIGHT_DTYPES)
        if self.memory_gib is not None:
            check_number("memory_gib", self.memory_gib, 0)


class LocalBackend:
    def __init__(self, models: ModelSet, adapter: PathLike | None, runtime: Runtime) -> None:
        self.device = placement.pick_device(runtime.device)
        self.dtype = placement.pick_dtype(runtime.dtype, self.device)
        if runtime.compile:
            placement.check_can_compile(self.device)
        self.config, self._vae_config = models.config, models.vae[0]
        self._models, self._runtime = models, runtime
        self.attention_order = list(_ATTENTION)
        self._t5_layers: list[nn.Module] = []
        self.adapter: Adapter | None = None
        if adapter:
            self.adapter, adapter_weights = read_adapter(Path(adapter))
            self.adapter.check_fits(self.config)
            install(self.adapter, adapter_weights, self.device, self.dtype)

        with torch.device("meta"):
            self.transformer, self.vae = build_transformer(self.config), autoencoder.build_vae(self._vae_config)
        install(self.transformer, models.transformer, self.device, self.dtype)
        self._vae_dtype = torch.float32 if self.dtype == torch.float16 else self.dtype  # the VAE overflows fp16
        install(self.vae, models.vae[1], self.device, self._vae_dtype)
        if runtime.weight_dtype != "default":
            self._quantise(runtime.weight_dtype)
        self._capacity = placement.capacity(self.device, runtime.memory_gib)
        if self._capacity is not None:
            self._capacity -= sum(parameter.nbytes for parameter in self.vae.parameters())

    def _quantise(self, weight_dtype: str) -> None:
        placement.check_fp8_products(weight_dtype, self.device, self.dtype)
        for name, layer in stored_linears(self.transformer).items():
            # The rest are few or stay off the GPU, and are the most sensitive.
            if "_blocks." in name and not runs_before_steps(name):
                layer.quantise(weight_dtype)

    def set_loras(self, loras: Iterable[tuple[PathLike, float]]) -> None:
        apply_loras(self.transformer, loras, self.device, self.dtype)

    @property
    def fingerprint(self) -> str:
        """From the first bytes of every tensor: enough to tell models apart, without reading gigabytes."""
        models, both = self._models, nn.ModuleList([self.transformer, self.adapter or nn.Identity()])
        others = [part[1] for part in (models.vae, models.t5, models.clip) if part]
        tensors = [layer.home for layer in stored_linears(both).values()]
        tensors += [tensor for weights in others for tensor in weights.tensors.values()]
        strengths = [layer.spans for layer in both.modules() if isinstance(layer, LowRank)]
        digest = hashlib.sha256(repr((self.dtype, self._runtime.weight_dtype, strengths)).encode())
        for tensor in tensors:
            digest.update(tensor.data.flatten()[:256].view(torch.uint8).numpy().tobytes())
        return digest.hexdigest()

    @cached_property
    def _prompts(self) -> PromptEncoder:
        if self._models.t5 is None or self._models.clip is None:
            raise FluxError("A text prompt needs both text encoders. Give the t5 and clip files when loading.")
        t5 = T5Encoder(*self._models.t5, self.device)
        self._t5_layers = [t5.module]
        return PromptEncoder(t5, ClipEncoder(*self._models.clip))

    def encode_prompt(self, text: str, t5_length: int) -> Prompt:
        with self._memory_errors():
            return self._prompts(text, t5_length)

    def encode(self, pixels: Tensor) -> Tensor:
        return self._run_vae(autoencoder.encode, pixels.movedim(-1, 1) * 2 - 1, pixels.shape[1] * pixels.shape[2])

    def decode(self, latent: Tensor) -> Tensor:
        pixels = self._run_vae(autoencoder.decode, latent, latent.shape[2] * latent.shape[3] * CELL**2)
        return (pixels.movedim(1, -1) / 2 + 0.5).clamp_(0, 1).contiguous()

    def _run_vae(self, half: Callable[..., Tensor], batch: Tensor, pixels: int) -> Tensor:
        # At its widest the decoder holds about five full-size activations of the second level's width.
        needed = 5 * pixels * self._vae_config.widths[1] * self._vae_dtype.itemsize
        fits = self._capacity is None or needed <= self._capacity
        device, convolve = (self.device, autoencoder.convolve_whole) if fits else ("cpu", convolve_in_bands)
        # Channels last is a third faster on a CPU. On a GPU, each norm would have to convert it back.
        layout = torch.channels_last if self.device.type == "cpu" else torch.contiguous_format
        with self._memory_errors():
            self._leave_free(needed if fits else _BAND_BYTES)
            inputs = (one.to(device, self._vae_dtype).contiguous(memory_format=layout) for one in batch.split(1))
            return torch.cat([half(self.vae, one, convolve).float().cpu() for one in inputs])

    def sample(self, prompt: Prompt, guidance: float, run: Run, on_step: Callable[[int], None]) -> Tensor:
        config, kernels, text_rows = self.config, Kernels(compiled=self._runtime.compile), prompt.t5.shape[1]
        like = torch.empty(len(run.noise), device=self.device, dtype=self.dtype)
        # A single block's activations come to about 18 widths a row; a rebuilt weight is up to 7 widths squared, twice.
        working = (18 * run.rows(text_rows) + 14 * config.width) * config.width * self.dtype.itemsize
        with self._memory_errors(), sdpa_kernel(self.attention_order, set_priority=True):
            self._leave_free(working + run.key_cache_bytes(config, text_rows, self.dtype))
            return sample(self.transformer, prompt, guidance if config.guided else None, run, like, kernels, on_step)

    def _leave_free(self, working: int) -> None:
        """Fill the GPU with the weights that are used most, up to `working` bytes short of what we may use."""
        if self._capacity is not None:
            stepping = [self.transformer, *([self.adapter] if self.adapter else [])]
            placement.place(placement.by_priority(stepping, self._t5_layers), self.device, self._capacity - working)

    @contextmanager
    def _memory_errors(self) -> Iterator[None]:
        try:
            with torch.no_grad():
                yield
        except torch.cuda.OutOfMemoryError as error:
            raise FluxError(
                "The GPU ran out of memory. Close other programs that use it, or set a lower memory limit "
                "(memory_gib, or --memory) so that more weights are offloaded."
            ) from error
