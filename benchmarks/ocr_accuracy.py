"""How often the OCR errs: python -m benchmarks.ocr_accuracy {verify,find,repeats,replace} [--count N]."""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor

from flux_core.errors import FluxError
from flux_core.text.find import find_text
from flux_core.text.glyphs import draw_glyphs
from flux_core.text.ocr import read_back
from flux_core.text.regions import Region
from flux_core.text.shapes import rasterise

from .ocr_scenes import BUNDLED_FONTS, CHINESE, ENGLISH, Poster, backdrop, inked, random_poster, repeating_poster

# The slips that are hardest to see: each character beside one that differs by a stroke or so.
_NEAR = "新薪 品晶 上土 市巿 限恨 时吋 特持 价阶 欢次 迎近 光先 手毛 工土 面而 包句 会合 员贝 专转 享亨 周同 末未 活话 全金 场扬 今令 日目 推堆 间问 茶荼 园圆 ec ao nh rn mn ij tf uv yv FE GC PR BR MN DB 17 38 56 68 89 27 49 08"  # noqa: E501
NEAR_MISSES = {pair[0]: pair[1] for pair in _NEAR.split()}


def random_region(rng: np.random.Generator) -> tuple[str, Region]:
    kind = str(rng.choice(["English", "Chinese", "price", "column", "wrapped"]))
    chinese = kind in ("Chinese", "column") or (kind == "wrapped" and rng.random() < 0.5)
    words = rng.choice(CHINESE if chinese else ENGLISH, 5 if kind == "wrapped" else rng.integers(1, 3), replace=False)
    text = (
        f"¥{rng.integers(10, 999)}.{rng.integers(10, 99)}" if kind == "price" else ("" if chinese else " ").join(words)
    )
    height = rng.uniform(20, 56)
    width = min(440, height * len(text) * (0.9 if chinese else 0.5) * rng.uniform(1, 1.5))
    size = (height, width) if kind == "column" else (260, 150) if kind == "wrapped" else (width, height)
    degrees = 0 if kind == "column" or rng.random() < 0.5 else rng.uniform(-35, 35)
    corners = cv2.boxPoints(((256, 256), size, degrees)) + rng.normal(0, 0.04 * height, (4, 2))
    return kind, Region(text, corners)


def misspelt(rng: np.random.Generator, text: str, slip: str) -> str:
    index = rng.choice([i for i, character in enumerate(text) if character in NEAR_MISSES])
    instead = {"near miss": NEAR_MISSES[text[index]], "dropped": "", "doubled": text[index] * 2}[slip]
    return text[:index] + instead + text[index + 1 :]


def measure_verifying(seeds: range, fonts: tuple[Path, Path]) -> None:
    errors: Counter[tuple[str, str]] = Counter()
    totals: Counter[tuple[str, str]] = Counter()
    seconds = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        kind, region = random_region(rng)
        paper, ink = backdrop(rng, 512, 512)
        for slip in ("none", "near miss", str(rng.choice(["dropped", "doubled"]))):
            text = region.text if slip == "none" else misspelt(rng, region.text, slip)
            glyphs = draw_glyphs(512, 512, [replace(region, text=text)], fonts[max(text) > "\u2e80"])
            image = inked(paper, ink, cv2.GaussianBlur(glyphs[0, ..., 0].numpy(), (0, 0), 0.7))
            start = time.perf_counter()
            reading = read_back(image, region)
            seconds.append(time.perf_counter() - start)
            erred = (reading.status == "right") != (slip == "none")
            for key in ((slip, kind), (slip, "all")):
                totals[key] += 1
                errors[key] += erred
            if erred:
                print(f"seed {seed}: asked {region.text!r}, drew {text!r}, read {reading.text!r} {reading.score:.3f}")
    for slip, kind in sorted(totals):
        verdict = "rejected" if slip == "none" else "accepted"
        print(f"slip: {slip:10} {kind:8} {verdict} {errors[slip, kind]} of {totals[slip, kind]}")
    print(
        f"median {np.median(seconds[::3]) * 1000:.0f} ms when right, {np.median(seconds[1::3]) * 1000:.0f} when wrong"
    )


def judge_regions(poster: Poster, regions: list[Region]) -> dict[str, bool]:
    height, width = poster.target.shape
    covered = rasterise(regions, (0, 0, width, height)) > 0
    return {
        "found once": len(regions) == 1,
        "covers 99% of the old ink": covered[poster.target].mean() >= 0.99,
        "touches under 0.5% of the other ink": covered[poster.others].mean() < 0.005,
    }


def judge_replacing(poster: Poster, regions: list[Region]) -> dict[str, bool]:
    """Reads the whole result again, so the new text must also stand well among the old."""
    from flux_core import Pipeline

    def words(image: Tensor) -> str:
        return "".join("".join(region.text.split()) for region in find_text(image))

    result = Pipeline.demo().edit(poster.image, regions, steps=2)
    return {
        "verified": all(report.status == "right" for report in result.reports),
        "whole picture reads as meant": words(result.image) == words(poster.image).replace(poster.old, poster.new),
    }


def measure_finding(seeds: range, fonts: tuple[Path, Path], replacing: bool) -> None:
    passed: Counter[str] = Counter()
    for seed in seeds:
        poster = random_poster(seed, fonts)
        try:
            regions = find_text(poster.image, [(poster.old, poster.new)])
        except FluxError as error:
            print(f"seed {seed}: {error}")
            continue
        marks = judge_regions(poster, regions) | (judge_replacing(poster, regions) if replacing else {})
        for name, mark in marks.items():
            passed[name] += bool(mark)
            if not mark:
                print(f"seed {seed}: fails '{name}'")
    for name, count in passed.items():
        print(f"{name}: {count} of {len(seeds)}")


def occurrences_found(seed: int, fonts: tuple[Path, Path] = BUNDLED_FONTS) -> tuple[list[bool], int]:
    """Whether each occurrence on a repeating poster got a region, and how many regions there are."""
    image, old, middles = repeating_poster(seed, fonts)
    regions = find_text(image, [(old, "8")])
    return [bool(rasterise(regions, (x, y, x + 1, y + 1)).any()) for x, y in middles], len(regions)


def measure_repeats(seeds: range, fonts: tuple[Path, Path]) -> None:
    found, counts = zip(*(occurrences_found(seed, fonts) for seed in seeds), strict=True)
    for name, count in zip(("headline", "subheading", "text", "small print"), np.sum(found, axis=0), strict=True):
        print(f"{name}: {count} of {len(seeds)}")
    print(f"regions elsewhere: {sum(counts) - np.sum(found)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["verify", "find", "repeats", "replace"])
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=10_000, help="the thresholds were chosen on seeds below 1,000")
    parser.add_argument("--fonts", type=Path, nargs=2, default=BUNDLED_FONTS, metavar=("LATIN", "CHINESE"))
    arguments = parser.parse_args()
    seeds, fonts = range(arguments.seed, arguments.seed + arguments.count), tuple(arguments.fonts)
    if arguments.what == "verify":
        measure_verifying(seeds, fonts)
    elif arguments.what == "repeats":
        measure_repeats(seeds, fonts)
    else:
        measure_finding(seeds, fonts, arguments.what == "replace")


if __name__ == "__main__":
    main()
