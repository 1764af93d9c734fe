"""Time the work around the model: python -m benchmarks.around_model [--large]

Prints a Markdown table. --large adds a 120 MP picture, which needs about 4 GB of memory.
"""

import argparse
import math
import statistics
import time
import tracemalloc
from collections.abc import Callable
from itertools import count

import numpy as np
import torch

from flux_core.pictures import check_picture
from flux_core.text.crops import check_regions, cut_crop, plan_crops
from flux_core.text.glyphs import draw_glyphs, glyph_overlay
from flux_core.text.masks import gather_regions
from flux_core.text.regions import Region
from flux_core.text.stitch import stitch

_SERIAL = count(1000)  # every run gets new texts, so that no layout comes from a cache


def box(x: float, y: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def grid(rows: int, columns: int, width: int, height: int) -> list[Region]:
    w, h = width / columns, height / rows
    places = [
        box((x + 0.1) * w, (y + 0.25) * h, 0.8 * w, min(0.5 * h, w / 6)) for y in range(rows) for x in range(columns)
    ]
    return [Region(f"今日特价 {next(_SERIAL)}", place) for place in places]


def edit(image: torch.Tensor, regions: list[Region]) -> torch.Tensor:
    """Everything in an edit but the model, which here hands each crop back unchanged."""
    _, height, width, _ = check_picture(image).shape
    check_regions(width, height, regions)
    crops = plan_crops(width, height, regions)
    return stitch(image, regions, crops, [cut_crop(image, crop, regions, "a shop").image for crop in crops])


def check_table() -> None:
    for _ in range(1000):
        check_regions(800, 600, grid(1, 1, 800, 600))


def report(name: str, work: Callable[[], object], runs: int = 5) -> None:
    seconds = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"| {name} | {seconds[0]:.3f} | {statistics.median(seconds[1:]):.3f} | {peak / 1e6:.0f} |", flush=True)


def photo_rows(megapixels: int) -> None:
    zoom = math.sqrt(megapixels / 12)
    width, height = round(4000 * zoom), round(3000 * zoom)
    image = torch.from_numpy(np.random.default_rng(0).random((1, height, width, 3), np.float32))
    left, top, right, bottom = (round(edge * zoom) for edge in (1200, 1400, 2800, 1700))
    mask = torch.zeros(1, height, width)
    mask[:, top:bottom, left:right] = 1

    def text() -> str:
        return f"今日特价 {next(_SERIAL)}"

    place = box(left, top, right - left, bottom - top)
    report(f"One line, {megapixels} MP, from a polygon", lambda: edit(image, [Region(text(), place)]))
    report(
        f"One line, {megapixels} MP, from a mask", lambda: edit(image, gather_regions(width, height, "", text(), mask))
    )
    if megapixels == 12:
        report("10 lines, 12 MP", lambda: edit(image, grid(5, 2, width, height)), 2)
        report("100 lines, 12 MP", lambda: edit(image, grid(20, 5, width, height)), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    large = parser.parse_args().large
    print("| Work | First run, s | Median after it, s | Peak of arrays, MB |\n|---|---|---|---|")
    report("Glyphs of five regions at 4096 px", lambda: draw_glyphs(4096, 4096, grid(5, 1, 4096, 4096)))
    photo_rows(12)
    if large:
        photo_rows(120)
    report("Overlay of 50 regions, 12 MP", lambda: glyph_overlay(4000, 3000, grid(10, 5, 4000, 3000), None, 1024))
    report("Checking 1,000 table rows", check_table, 1)


if __name__ == "__main__":
    main()
