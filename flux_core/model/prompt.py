"""An encoded prompt, and the cache in front of the text encoders."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from torch import Tensor

from ..errors import FluxError
from .tokenizers import T5_LENGTH, clip_ids, t5_ids
from .transformer import FluxConfig

CACHED_PROMPTS = 64
Encoder = Callable[[tuple[int, ...]], Tensor]


@dataclass(frozen=True)
class Prompt:
    t5: Tensor  # [B, tokens, text width]
    pooled: Tensor  # [B, pooled width]

    def check_fits(self, config: FluxConfig, batch: int) -> None:
        shapes = [list(getattr(part, "shape", ())) for part in (self.t5, self.pooled)]
        if [len(shape) for shape in shapes] != [3, 2] or any(shape[0] not in (1, batch) for shape in shapes):
            raise FluxError(
                f"The encoded prompt has shapes {shapes[0]} and {shapes[1]}, for {batch} pictures. FLUX.1 takes T5's "
                "[1 or batch, tokens, width] and CLIP's [1 or batch, width]: encode it with both."
            )
        config.check_prompt(shapes[0][2], shapes[1][1])


class PromptEncoder:
    """Caches by token ids and for each encoder apart: to T5, any two Chinese texts are the same."""

    def __init__(self, t5: Encoder, clip: Encoder) -> None:
        self._t5, self._clip = lru_cache(CACHED_PROMPTS)(t5), lru_cache(CACHED_PROMPTS)(clip)

    def __call__(self, text: str, t5_length: int = T5_LENGTH, clip_text: str | None = None) -> Prompt:
        return Prompt(self._t5(t5_ids(text, t5_length)), self._clip(clip_ids(clip_text or text)))
