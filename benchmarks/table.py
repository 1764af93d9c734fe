"""The whole speed table in one run: at the real size on a GPU, and as a 1/64 scale model on a CPU."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

from .random_models import Scale

Row = dict[str, Any]
TITLES = {
    "dev step": "dev step, 1024²",
    "text step": "FLUX-Text step, 1024²",
    "edit": "One line on 12 MP, 28 steps",
    "dev picture": "dev picture, 28 steps",
}
_FP8, _PRODUCTS, _FAST = {"weight_dtype": "fp8_e4m3fn"}, {"weight_dtype": "fp8_e4m3fn_fast"}, {"speed": "fast"}
_COMPILED = {"compile": True}
_OURS = ("nodes", "library")
# Ratios refer to the first peer that ran.
_EVERYWHERE: list[tuple[str, str, Row]] = [
    *(("dev step", tool, {}) for tool in ("stock ComfyUI", "diffusers", "nodes", "library")),
    *(("dev step", tool, _COMPILED) for tool in ("diffusers", "nodes", "library")),
    *(("text step", tool, {}) for tool in ("official", "nodes", "library")),
    ("text step", "library", _COMPILED),
    *(("edit", tool, {}) for tool in ("official", "nodes", "library")),
    *(("edit", tool, _FAST) for tool in ("nodes", "library")),
    ("dev picture", "stock ComfyUI", {}),
    *(("dev picture", tool, _FAST) for tool in ("nodes", "library")),
]
_ON_A_GPU: list[tuple[str, str, Row]] = [
    *(("text step", "library", {"attention": name}) for name in ("FLASH_ATTENTION", "EFFICIENT_ATTENTION")),
    *(("edit", tool, _FP8 | {"memory_gib": gib}) for tool in ("nodes", "library") for gib in (11, 7)),
    ("edit", "library", _FAST | _COMPILED),
    ("dev picture", "stock ComfyUI", _PRODUCTS),
    ("dev picture", "diffusers", _COMPILED),
    *(("dev picture", tool, _FAST | _PRODUCTS | _COMPILED) for tool in ("nodes", "library")),
]


def floor_flops(work: str, scale: Scale) -> float:
    """A step's products and attention, with nothing skipped and nothing done twice."""
    config, image = scale.config(False), (scale.side(1024) // 16) ** 2
    width, glyph = config.width, image if work == "text step" else 0
    rows, blocks = scale.text_rows + image + glyph, config.double_blocks + config.single_blocks
    adapter = 2 * scale.rank * width * (13 * config.double_blocks + 17 * config.single_blocks)
    return blocks * (24 * width**2 * rows + 4 * rows**2 * width) + adapter * glyph


def measured(python: str, **request: Any) -> Row:
    command = [python, "-m", "benchmarks.measure", json.dumps(request)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent.parent, check=False)
    result = {"error": done.stderr.strip()[-1500:]} if done.returncode else json.loads(done.stdout.splitlines()[-1])
    print(request, result, file=sys.stderr, flush=True)
    return result


def label(tool: str, options: Row) -> str:
    words = {"compile": "compiled", "memory_gib": f"{options.get('memory_gib')} GiB"}
    return ", ".join([tool, *(words.get(name) or value for name, value in options.items())])


def markdown(rows: list[Row], scale: Scale, rate: float) -> str:
    lines = ["| Work | Tool | Time | Against the peer | Of the matrix rate | GPU peak |", "|---|---|---|---|---|---|"]
    counts = ["| Step | Tool | TFLOP | Other traffic | Operations | Activations |", "|---|---|---|---|---|---|"]
    for row in rows:
        start = f"| {TITLES[row['work']]} | {row['label']} |"
        if "error" in row:
            lines.append(f"{start} failed | | | |")
            continue
        share = f"{floor_flops(row['work'], scale) / rate / row['seconds']:.0%}" if "step" in row["work"] else ""
        peak = f"{row['gpu_peak'] / 2**30:.1f} GiB" if row.get("gpu_peak") else ""
        lines.append(f"{start} {row['seconds']:.3g} s | {row['ratio']} | {share} | {peak} |")
        if "flops" in row:  # scaled up to the real size
            traffic, held = (row[name] * scale.divisor**2 / 2**30 for name in ("bytes", "peak"))
            flops = row["flops"] * scale.divisor**3 / 1e12
            counts.append(f"{start} {flops:.1f} | {traffic:.0f} GiB | {row['operations']:,} | {held:.2f} GiB |")
    return "\n".join([*lines, "", *counts, "", f"Matrix rate: {rate / 1e12:.3g} TFLOP/s"])


def plot(rows: list[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    figure.suptitle(title)
    for axes, (work, name) in zip(figure.subplots(2, 2).flat, TITLES.items(), strict=True):
        shown = [row for row in rows if row["work"] == work and "seconds" in row][::-1]
        colours = ["#d9822b" if row["label"].startswith(_OURS) else "#8a94a0" for row in shown]
        bars = axes.barh([row["label"] for row in shown], [row["seconds"] for row in shown], color=colours)
        axes.bar_label(bars, [row["ratio"] for row in shown], padding=3)
        axes.set(title=name, xlabel="seconds", xmargin=0.18)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--official", metavar="FOLDER", help="a checkout of AMAP-ML/FluxText")
    parser.add_argument("--official-python", default=sys.executable, help="a Python with its diffusers and peft")
    parser.add_argument("--only", choices=TITLES, action="append", help="just this work; may be repeated")
    parser.add_argument("--plot", type=Path, metavar="PNG")
    arguments, on_gpu = parser.parse_args(), torch.cuda.is_available()
    scale = Scale(1 if on_gpu else 4)
    common = {"divisor": scale.divisor, "device": "cuda" if on_gpu else "cpu", "official": arguments.official}
    rate, rows = measured(sys.executable, work="rate", tool="", **common)["rate"], list[Row]()
    for wanted in arguments.only or TITLES:
        first = None
        for work, tool, options in _EVERYWHERE + (_ON_A_GPU if on_gpu else []):
            if work == wanted and (tool != "official" or arguments.official):
                python = arguments.official_python if tool == "official" else sys.executable
                row = measured(python, work=work, tool=tool, **common, **options)
                first = first or (None if tool in _OURS else row.get("seconds"))
                ratio = {"ratio": f"{first / row['seconds']:.2f}x" if first and "seconds" in row else ""}
                rows.append(row | ratio | {"work": work, "label": label(tool, options)})
    print(markdown(rows, scale, rate))
    if arguments.plot:
        machine = torch.cuda.get_device_name() if on_gpu else "1/64 scale model on one CPU core"
        plot(rows, f"Random bf16 weights, {machine}", arguments.plot)


if __name__ == "__main__":
    main()
