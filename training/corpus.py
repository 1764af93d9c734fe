"""Scenes as the transformer sees them. Encoding costs more than a training step, so it is done once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import trange

from flux_core import Pipeline
from flux_core.picture_files import atomic_path
from flux_core.sampling.fill import fill_tokens
from flux_core.sampling.tokens import TOKEN, pack, to_scaled

from .scenes import SIDE, Scene, random_scene

GRID = SIDE // TOKEN
TEXT_ROWS = 2  # the bundled T5 gives nearly one vector at all 512 places, so a few stand for the rest
BLANK_EVERY = 10  # the scenes whose numbers this divides have nothing written under the mask


@dataclass(frozen=True)
class Corpus:
    """Scaled tokens and prompts, in bfloat16."""

    clean: Tensor  # [scenes, GRID², 64]
    context: Tensor  # [scenes, GRID², 320]
    strokes: Tensor  # the glyph image, [scenes, GRID², 64]
    txt: Tensor  # [scenes, TEXT_ROWS, text width]
    pooled: Tensor  # [scenes, pooled width]

    def __len__(self) -> int:
        return len(self.clean)


def cached_corpus(folder: Path, encoders: Pipeline, count: int, seed: int) -> Corpus:
    path = folder / f"scenes-{count}-{seed}.cache"
    if not path.exists():
        rng = np.random.default_rng(seed)
        numbers = trange(count, desc="scenes", mininterval=5)
        scenes = [_encoded(encoders, random_scene(rng, lettered=number % BLANK_EVERY > 0)) for number in numbers]
        with atomic_path(path) as unfinished:
            save_file(
                {name: torch.cat([vars(scene)[name] for scene in scenes]) for name in vars(scenes[0])}, unfinished
            )
    return Corpus(**load_file(path))


def _encoded(encoders: Pipeline, scene: Scene) -> Corpus:
    encode = encoders.backend.encode
    clean, strokes = (pack(to_scaled(encode(pixels))) for pixels in (scene.picture, scene.glyph))
    context = fill_tokens(encode, scene.picture, scene.mask).context
    assert context is not None, "Fill's tokens always have one"
    prompt = encoders.encode_prompts([scene.prompt])[0]
    txt = prompt.t5.unflatten(1, (TEXT_ROWS, -1))[:, :, 0]
    return Corpus(*(part.to("cpu", torch.bfloat16) for part in (clean, context, strokes, txt, prompt.pooled)))
