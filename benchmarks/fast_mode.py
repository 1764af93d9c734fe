"""What `speed="fast"` gains and loses: on the miniature's scenes, and on the random models that tests use."""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from flux_core import Pipeline, Prompt
from flux_core.sampling.euler import make_noise
from flux_core.sampling.fill import fill_tokens
from flux_core.sampling.run import Run
from flux_core.sampling.schedule import schedule, shift_for
from flux_core.sampling.tokens import FluxTokens, tokens_from_latent
from tests.support.models import box_mask, random_picture, relative_error, write_parity_models
from training.cases import read_cases

_STEPS = 28


def _run(tokens: FluxTokens) -> Run:
    return Run(tokens, make_noise(tokens.latent_shape, 42), schedule(_STEPS, shift_for(tokens.count)))


def _sampled(pipeline: Pipeline, prompt: Prompt, run: Run) -> tuple[Tensor, float]:
    started = time.perf_counter()
    return pipeline.backend.sample(prompt, 3.5, run, lambda done: None), time.perf_counter() - started


def miniature() -> None:
    pipeline, cases = Pipeline.demo(), read_cases()
    backend, gains, psnrs, right = pipeline.backend, [], [], {"exact": 0, "fast": 0}
    for number, case in enumerate(cases, 1):
        (prompt,) = pipeline.encode_prompts([case.prompt])
        run = _run(fill_tokens(backend.encode, case.source, case.mask, case.glyph, backend.adapter))
        pictures, seconds = [], []
        for speed in right:
            latent, taken = _sampled(pipeline, prompt, replace(run, speed=speed))
            pictures.append(backend.decode(latent))
            seconds.append(taken)
            right[speed] += case.regions_read(pictures[-1])
        gains.append(seconds[0] / seconds[1])
        psnrs.append(case.masked_psnr(*pictures))
        print(f"Scene {number}: {seconds[0]:.1f} s exact, {gains[-1]:.2f}x, {psnrs[-1]:.1f} dB", flush=True)
    print(f"Sampling {statistics.median(gains):.2f}x as fast in the median, {min(gains):.2f}x at least")
    print(f"Masked PSNR {statistics.mean(psnrs):.1f} dB on average, {min(psnrs):.1f} dB at least")
    print(f"Read back of {sum(len(case.regions) for case in cases)}: {right}")


def random_models(folder: Path) -> None:
    paths, prompt = write_parity_models(folder), Prompt(make_noise((1, 16, 64), 1), make_noise((1, 32), 2))
    fill = Pipeline.load(paths["flux1-fill"], paths["ae"], adapter=paths["flux-text-lora"])
    picture, mask = random_picture(256, 256), box_mask(256, 256, 48, 96, 208, 144)
    edit = fill_tokens(fill.backend.encode, picture, mask, 0 * picture, fill.backend.adapter)
    blank = tokens_from_latent(torch.zeros(1, 16, 32, 32))
    for name, pipeline, tokens in (
        ("edit", fill, edit),
        ("generate", Pipeline.load(paths["flux1-dev"], paths["ae"]), blank),
    ):
        exact, _ = _sampled(pipeline, prompt, run := _run(tokens))
        seen = (..., slice(12, 18), slice(6, 26)) if tokens.glyph else (...,)  # the latent under the mask
        for every in (1, 2, 3, 4, 7, 14):
            fast, _ = _sampled(pipeline, prompt, replace(run, speed="fast", refresh=every))
            print(f"{name}, whole pass every {every}: relative error {relative_error(fast[seen], exact[seen]):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        random_models(Path(scratch))
    miniature()
