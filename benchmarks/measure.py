"""One measurement, in a process of its own. `benchmarks.table` gives it as JSON and reads the last line printed."""

import json
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend

from flux_core import Pipeline, Prompt, Region, draw_glyphs
from flux_core.options import Progress

from .contestants import CONTESTANTS, Setup
from .counting import WorkCounter
from .random_models import Scale

_PHOTO = (4000, 3000)
_LINE = Region("今日特价 ¥149", [(1500, 1400), (2500, 1400), (2500, 1560), (1500, 1560)])
_OFFICIAL_FRAME = (1168, 896)  # what the official tool stretches a 4:3 photo to


def _resized(pictures: Tensor, width: int, height: int) -> Tensor:
    if pictures.shape[1:3] == (height, width):
        return pictures
    return F.interpolate(pictures.movedim(-1, 1), (height, width), mode="bilinear").movedim(1, -1).contiguous()


class ScaledPipeline(Pipeline):
    """Paints at the scale model's size. Prompts come encoded, as they do for every contestant."""

    def __init__(self, backend: Any, scale: Scale) -> None:
        super().__init__(backend)
        self.scale = scale
        self.prompt = Prompt(torch.randn(1, scale.text_rows, backend.config.text_width), torch.randn(1, 768))

    def encode_prompts(self, texts: Iterable[str]) -> list[Prompt]:
        return [self.prompt for _ in texts]

    def fill(self, prompt: Any, image: Tensor, mask: Tensor, glyph: Any = None, *args: Any, **kwargs: Any) -> Tensor:
        height, width = image.shape[1:3]
        size = (self.scale.side(width), self.scale.side(height))
        image, mask, glyph = (_resized(planes, *size) for planes in (image, mask[..., None], glyph))
        return _resized(super().fill(prompt, image, mask[..., 0], glyph, *args, **kwargs), width, height)


def _whole_frame(pipeline: Pipeline, photo: Tensor, size: tuple[int, int], **settings: Any) -> None:
    line = Region(_LINE.text, [(x * size[0] / _PHOTO[0], y * size[1] / _PHOTO[1]) for x, y in _LINE.polygon])
    (left, top), _, (right, bottom), _ = line.polygon
    mask = torch.zeros(1, size[1], size[0])
    mask[:, int(top) : int(bottom), int(left) : int(right)] = 1
    pipeline.fill("", _resized(photo, *size), mask, draw_glyphs(*size, [line]), **settings)


def job(work: str, tool: str, pipeline: ScaledPipeline, speed: str) -> Callable[[int, Progress | None], object]:
    side, photo = pipeline.scale.side(1024), torch.rand(1, _PHOTO[1], _PHOTO[0], 3)
    if work.startswith("dev"):
        return lambda steps, progress: pipeline.generate("", side, side, steps, speed=speed, progress=progress)
    if work == "edit" and tool != "official":
        return lambda steps, _: pipeline.edit(photo, [_LINE], steps=steps, speed=speed, verify=False)
    size = _OFFICIAL_FRAME if work == "edit" else (1024, 1024)
    return lambda steps, progress: _whole_frame(pipeline, photo, size, steps=steps, progress=progress)


def _now() -> float:
    if not torch.cuda.is_available():
        return time.process_time()  # of one thread, so that other programs disturb it little
    torch.cuda.synchronize()
    return time.perf_counter()


def time_step(run: Callable[[int, Progress], object], steps: int) -> float:
    """The median over one run, less its first step, which loads and compiles."""
    marks: list[float] = []
    run(steps + 1, lambda *_: marks.append(_now()))
    return statistics.median(later - earlier for earlier, later in pairwise(marks))


def count_step(run: Callable[[int, Progress], object]) -> dict[str, Any]:
    counter, marks = WorkCounter(), list[tuple[Counter[str], Counter[str], int, int]]()

    def mark(done: int, total: int) -> None:
        marks.append((counter.totals.copy(), counter.bytes_by_function.copy(), counter.live, counter.peak))
        counter.peak = counter.live

    with counter:
        run(2, mark)
    (totals, by_function, held, _), (later_totals, later_by_function, _, peak) = marks
    profile = dict((later_by_function - by_function).most_common(8))
    return {**(later_totals - totals), "peak": peak - held, "profile": profile}


def matrix_rate(device: str, width: int) -> float:
    """FLOP/s of one large bf16 product: the ceiling for a step."""
    x, weight = (torch.randn(rows, width, device=device, dtype=torch.bfloat16) for rows in (3 * width // 2, 7 * width))

    def multiply(times: int, report: Progress) -> None:
        for done in range(times):
            F.linear(x, weight)
            report(done, times)

    return 2 * x.numel() * len(weight) / time_step(multiply, 40)


def measure(
    work: str, tool: str, divisor: int, speed: str = "exact", attention: str = "", **options: Any
) -> dict[str, Any]:
    scale, on_gpu = Scale(divisor), options["device"] == "cuda"
    if not on_gpu:
        torch.set_num_threads(1)
    if work == "rate":
        return {"rate": matrix_rate(options["device"], scale.config(False).width)}
    setup = Setup(scale, fill=not work.startswith("dev"), **options)
    backend = CONTESTANTS[tool](setup)
    if attention:
        backend.attention_order = [getattr(SDPBackend, attention)]
    run = job(work, tool, ScaledPipeline(backend, scale), speed)
    with torch.inference_mode():
        if work.endswith("step"):
            result = {"seconds": time_step(run, 10 if on_gpu else 3)}
            return result if setup.compile or attention else result | count_step(run)
        run(3 if setup.compile else 1, None)
        started = _now()
        run(28, None)
        return {"seconds": _now() - started, "gpu_peak": torch.cuda.max_memory_allocated() if on_gpu else None}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
