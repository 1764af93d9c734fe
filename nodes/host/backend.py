"""A stock MODEL, CLIP and VAE as the backend of flux_core's pipeline."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ...flux_core.model.adapter import Adapter
from ...flux_core.model.prompt import Prompt
from ...flux_core.sampling.run import Run
from . import checks
from .prompts import prompt_encoder
from .sampling import sample


def as_conditioning(prompt: Prompt, guidance: float) -> list[list[Any]]:
    return [[prompt.t5, {"pooled_output": prompt.pooled, "guidance": guidance}]]


class HostBackend:
    """With `previews`, each sampling run shows its own progress and preview, in place of the pipeline's."""

    def __init__(
        self, model: Any, clip: Any, vae: Any, adapter: Adapter | None, fingerprint: str, previews: bool
    ) -> None:
        checks.check_vae(vae)
        self.config = checks.config_of(model)
        if adapter is not None:
            adapter.check_fits(self.config)
        self.adapter = adapter
        self.fingerprint = fingerprint
        self.encode, self.decode = vae.encode, vae.decode
        self._model, self._clip, self._previews = model, clip, previews

    def encode_prompt(self, text: str, t5_length: int) -> Prompt:
        return prompt_encoder(self._clip)(text, t5_length)

    def sample(self, prompt: Prompt, guidance: float, run: Run, on_step: Callable[[int], None]) -> Tensor:
        return sample(self._model, as_conditioning(prompt, guidance), run, None if self._previews else on_step)
