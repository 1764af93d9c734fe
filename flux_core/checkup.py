"""`fluxscribe check`: what a user's files are, what suits their card, and how well the model spells there."""

import math
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from .editing import Edit
from .errors import FluxError
from .model.placement import GIB, pick_device
from .model.survey import ROLES, identify
from .options import SPEEDS, EditOptions, Progress
from .pipeline import Pipeline
from .text.glyphs import draw_glyphs
from .text.ocr_models import PACKAGES, ocr_installed
from .text.regions import Region

_SIDE = 512
# The old text, the new text, the box's width and height, its tilt in degrees, and the ground's colour.
_SCENES = (
    ("CLOSED", "OPEN", 300, 90, 0, (0.75, 0.12, 0.12)),
    ("¥199", "¥149", 220, 80, 0, (0.98, 0.93, 0.75)),
    ("今日休息", "欢迎光临", 360, 90, 0, (0.1, 0.25, 0.5)),
    ("Winter Sale", "Summer Sale 50%", 420, 56, -12, (0.9, 0.9, 0.92)),
    ("旧书收购", "新鲜水果", 76, 340, 0, (0.15, 0.4, 0.2)),
    ("4G老人手机", "5G智能手机", 320, 48, 8, (0.12, 0.12, 0.14)),
)


def inventory(paths: Sequence[Path], device: str | None) -> str:
    found = [part for path in paths for part in identify(path)]
    lines = ["Usable files:", *(f"  {part.path.name}: {part.note}" for part in found if part.role)]
    if unusable := [part for part in found if not part.role]:
        lines += ["Not usable:", *(f"  {part.path.name}: {part.note}" for part in unusable)]
    if missing := [role for name, role in ROLES.items() if all(part.role != name for part in found)]:
        lines += ["Missing:", *(f"  {role.title}: put {role.url} into models/{role.folder}" for role in missing)]
    chosen = pick_device(device)
    memory = torch.cuda.get_device_properties(chosen).total_memory / GIB if chosen.type == "cuda" else None
    return "\n".join([*lines, f"Machine: {_machine(chosen)}", f"Advice: {advice(memory)}"])


def advice(gpu_gib: float | None) -> str:
    if gpu_gib is None:
        return "there is no NVIDIA GPU. The miniature takes seconds; the real model needs one to be practical."
    if gpu_gib >= 22:
        return "keep the defaults: every layer that runs at each step fits in bfloat16."
    if gpu_gib >= 11:
        return "choose weight_dtype fp8_e4m3fn and the fp8 T5, so that every layer that runs at each step fits."
    return "choose weight_dtype fp8_e4m3fn or a GGUF Q4 file, and the fp8 T5. Some layers are offloaded."


def _machine(device: torch.device) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return f"{name}, {platform.system()}, Python {platform.python_version()}, PyTorch {torch.__version__}"


def _scene(old: str, new: str, width: int, height: int, tilt: int, ground: tuple[float, ...]) -> tuple[Tensor, Region]:
    cos, sin = math.cos(math.radians(tilt)), math.sin(math.radians(tilt))
    corners = [(x * width / 2, y * height / 2) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    polygon = [(_SIDE / 2 + x * cos - y * sin, _SIDE / 2 + x * sin + y * cos) for x, y in corners]
    paper = torch.tensor(ground) * torch.linspace(1, 0.85, _SIDE)[None, :, None, None]
    ink = torch.tensor(0.05 if sum(ground) > 1.5 else 0.97)
    return torch.lerp(paper, ink, draw_glyphs(_SIDE, _SIDE, [Region(old, polygon)])), Region(new, polygon)


def trial(load: Callable[[], Pipeline], options: EditOptions, progress: Progress) -> str:
    """Edit every scene at both speeds, one attempt each, and return a Markdown report."""
    if not ocr_installed():
        raise FluxError(f"Measuring the spelling needs the OCR. Install it: python -m pip install {PACKAGES}")
    pipeline, scenes = load(), [_scene(*scene) for scene in _SCENES]
    pipeline.finish([Edit(scenes[0][0], [scenes[0][1]], replace(options, steps=1))])  # weights reach the GPU
    rows, right, seconds = [], dict.fromkeys(SPEEDS, 0), dict.fromkeys(SPEEDS, 0.0)
    for number, (image, region) in enumerate(scenes):
        pipeline.encode_prompts(crop.prompt for crop in Edit(image, [region], options).pending)
        results = []
        for speed in SPEEDS:
            started = time.perf_counter()
            results.append(pipeline.finish([Edit(image, [region], replace(options, speed=speed))]))
            seconds[speed] += time.perf_counter() - started
            right[speed] += results[-1].reports[0].status == "right"
            progress(number * len(SPEEDS) + len(results), len(scenes) * len(SPEEDS))
        exact, fast = results
        changed = (exact.image != image).any(dim=-1)
        psnr = -10 * (exact.image - fast.image)[changed].square().mean().log10()
        rows.append(f"| {region.text} | {exact.reports[0].read} | {fast.reports[0].read} | {psnr:.1f} dB |")
    table = ["| Asked | Read, exact | Read, fast | Fast against exact |", "|---|---|---|---|", *rows]
    totals = [f"- {s}: {right[s]} of {len(scenes)} right, {seconds[s] / len(scenes):.2f} s an edit" for s in SPEEDS]
    config = pipeline.backend.config
    heading = (
        f"{config.name}, width {config.width}, {options.steps} steps, guidance {options.guidance}, seed {options.seed}"
    )
    return "\n".join(["", heading, "", *table, "", *totals, f"- peak memory: {_peak_memory()}"])


def _peak_memory() -> str:
    if torch.cuda.is_available() and (
        peak := max(map(torch.cuda.max_memory_allocated, range(torch.cuda.device_count())))
    ):
        return f"{peak / GIB:.2f} GiB on the GPU"
    if platform.system() == "Windows":
        return "not measured without a GPU"
    import resource

    unit = 1 if platform.system() == "Darwin" else 1024
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / GIB:.2f} GiB of RAM"
