"""What the pipeline needs from whoever holds the weights: ComfyUI on the canvas, `LocalBackend` elsewhere."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

from .errors import FluxError
from .model.adapter import Adapter
from .model.prompt import Prompt
from .model.transformer import FluxConfig
from .sampling.run import Run


class Backend(Protocol):
    config: FluxConfig
    adapter: Adapter | None

    @property
    def fingerprint(self) -> str:
        """Changes whenever the weights do."""

    def encode_prompt(self, text: str, t5_length: int) -> Prompt: ...

    def encode(self, pixels: Tensor) -> Tensor:
        """[B, H, W, 3] in 0..1 to a raw latent."""

    def decode(self, latent: Tensor) -> Tensor:
        """A raw latent to [B, H, W, 3] in 0..1."""

    def sample(self, prompt: Prompt, guidance: float, run: Run, on_step: Callable[[int], None]) -> Tensor:
        """The raw latent that the run ends on. `on_step` is told how many steps are done."""


def decode_picture(decode: Callable[[Tensor], Tensor], latent: Tensor, size: tuple[int, int] | None) -> Tensor:
    """Decode, refuse a broken result, and cut off the padding beyond `size` (width, height)."""
    pixels = decode(latent)
    if pixels.sum().isnan():
        raise FluxError(
            "The VAE gave NaN. Run it in bfloat16 or float32, not float16, and check that its file is whole."
        )
    return pixels if size is None else pixels[:, : size[1], : size[0]].contiguous()
