"""`python -m training.measure FOLDER`: how a miniature spells, and what seeds, fast mode and retries change."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from torch import Tensor

from flux_core import FluxError, Pipeline
from flux_core.editing import RegionReport
from flux_core.errors import optional_import
from flux_core.options import DEFAULT_STEPS, SPEEDS

from .cases import Case, read_cases, small_print
from .checkpoints import ADAPTER_FILE, load_trained, write_switched_off

_SEED = 42
_ATTEMPTS = 3
_PRINT_HEIGHTS = (20, 22, 24, 26, 28)  # from mostly illegible to mostly right


def _painted(
    pipeline: Pipeline, cases: Sequence[Case], steps: int, speed: str = "exact", seed: int = _SEED
) -> list[Tensor]:
    return [pipeline.fill(c.prompt, c.source, c.mask, c.glyph, steps, seed=seed, speed=speed) for c in cases]


def _row(name: str, cases: Sequence[Case], pictures: Sequence[Tensor], baseline: Sequence[Tensor] = ()) -> str:
    pairs = list(zip(cases, pictures, strict=True))
    read = sum(case.regions_read(picture) for case, picture in pairs)
    errors = [error for case, picture in pairs if (error := case.ink_error(picture)) is not None]
    psnrs = [case.masked_psnr(picture, other) for (case, picture), other in zip(pairs, baseline, strict=False)]
    ink = f"{fmean(errors):.1f}, {max(errors):.1f}" if errors else ""
    psnr = f"{fmean(psnrs):.1f}, {min(psnrs):.1f} dB" if psnrs else ""
    return f"| {name} | {read}/{sum(len(case.regions) for case in cases)} | {ink} | {psnr} |"


def painting_table(
    pipeline: Pipeline, switched_off: Pipeline, cases: Sequence[Case], steps: Sequence[int]
) -> Iterator[str]:
    """Markdown lines. The other seed and the adapter's absence are tried at the first number of steps only."""
    yield "| Run | Regions read | Ink error: mean, worst | Masked PSNR against exact: mean, worst |"
    yield "|---|---|---|---|"
    for count in steps:
        exact = _painted(pipeline, cases, count)
        yield _row(f"{count} steps", cases, exact)
        yield _row(f"{count} steps, fast", cases, _painted(pipeline, cases, count, "fast"), exact)
        if count == steps[0]:
            yield _row(f"{count} steps, another seed", cases, _painted(pipeline, cases, count, seed=_SEED + 1), exact)
            yield _row(f"{count} steps, adapter off", cases, _painted(switched_off, cases, count), exact)


def retry_row(name: str, reports: Sequence[RegionReport]) -> str:
    right = [sum(r.status == "right" and r.attempts <= most for r in reports) for most in range(1, _ATTEMPTS + 1)]
    return f"| {name} | {len(reports)} | {' | '.join(map(str, right))} |"


def retry_table(
    pipeline: Pipeline, cases: Sequence[Case], steps: int, heights: Sequence[int] = _PRINT_HEIGHTS
) -> Iterator[str]:
    """Markdown lines. Small print is edited whole, because a crop would enlarge it until it was easy."""
    yield f"| Edit, {steps} steps | Regions | Right after 1 attempt | {' | '.join(map(str, range(2, _ATTEMPTS + 1)))} |"
    yield "|---" * (2 + _ATTEMPTS) + "|"
    edits = (
        pipeline.edit(c.source, c.regions, f"{c.ink} text" if c.ink else "", steps, seed=_SEED, attempts=_ATTEMPTS)
        for c in cases
    )
    yield retry_row("the scenes", [report for edit in edits for report in edit.reports])
    for height in heights:
        for speed in SPEEDS:
            page, lines = small_print(height)
            edit = pipeline.edit(page, lines, "", steps, seed=_SEED, speed=speed, attempts=_ATTEMPTS, crop_mode="whole")
            yield retry_row(f"{height} px lines, {speed}", edit.reports)


def report(folder: Path, steps: Sequence[int], device: str | None, dtype: str | None) -> Iterator[str]:
    optional_import("rapidocr", "Measuring the spelling", "rapidocr onnxruntime")
    pipeline, cases = load_trained(folder, device, dtype), read_cases()
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # Windows cannot delete a mapped file
        idle = Path(scratch, ADAPTER_FILE)
        write_switched_off(folder, idle)
        yield from painting_table(pipeline, load_trained(folder, device, dtype, idle), cases, steps)
    yield ""
    yield from retry_table(pipeline, cases, steps[0])


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m training.measure", description="Measure a miniature on the test scenes."
    )
    parser.add_argument("folder", type=Path, help="holds fill.safetensors and adapter.safetensors, as demo/ does")
    parser.add_argument("--steps", type=int, nargs="+", default=[4, DEFAULT_STEPS], help="default: %(default)s")
    parser.add_argument("--device", help="cpu or cuda; the GPU if there is one")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"))
    try:
        for line in report(**vars(parser.parse_args())):
            print(line, flush=True)
    except FluxError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
