"""The same work through the library, the command line and the nodes, on a small and a large photo."""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from flux_core import Pipeline, Region, draw_glyphs, find_text
from flux_core.batch import plan_batch, run_batch
from flux_core.options import EditOptions
from flux_core.picture_files import read_picture, write_picture
from flux_core.text.regions import dump_regions
from tests.support.models import random_picture
from tests.support.server import Graph, Server, running_server

from .batch import write_table

_STEPS, _ROWS = 4, 10
_PHOTOS = {"0.8 MP": (1100, 740), "12 MP": (4032, 3024)}


def timed(name: str, work: Callable[[int], object], times: int = 3) -> None:
    """`work` gets the run's number, to use as a seed so that nothing is served from a cache."""
    seconds = []
    for number in range(times):
        started = time.perf_counter()
        work(number)
        seconds.append(time.perf_counter() - started)
    print(f"| {name} | {seconds[0]:.2f} | {statistics.median(seconds[1:]):.2f} |", flush=True)


def _python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _run_node(server: Server, kind: str, text_output: int, **given: Any) -> None:
    """One node with the miniature and its defaults. `image` names a file in the input folder."""
    graph, info = Graph(), server.get(f"/object_info/{kind}")[kind]["input"]["required"]
    inputs = {key: (*of, None)[0] if isinstance(of, list) else rest.get("default") for key, (of, rest) in info.items()}
    if "model" in inputs:
        files = dict.fromkeys(("transformer", "t5", "clip", "vae"), inputs["adapter"])
        loaded = graph.add("LoadFluxModel", **files, weight_dtype="default")
        inputs |= {"model": loaded[0], "clip": loaded[1], "vae": loaded[2], "steps": _STEPS}
    if "image" in given:
        given["image"] = graph.add("LoadImage", image=given["image"])[0]
    graph.add("PreviewAny", source=graph.add(kind, **inputs | given)[text_output])
    server.run(graph)


def photo(server: Server, pipeline: Pipeline, size: str, width: int, height: int) -> None:
    corners = [(0.35, 0.46), (0.65, 0.46), (0.65, 0.53), (0.35, 0.53)]
    old, new = (Region(text, [(x * width, y * height) for x, y in corners]) for text in ("Now ¥199", "特价 ¥149"))
    path, regions = server.base / "input" / f"{width}.jpg", server.base / "regions.json"
    write_picture(path, pipeline.edit(random_picture(width, height), [old], steps=1).image)
    regions.write_text(dump_regions([new]), "utf-8")
    image, node = read_picture(path).pixels, partial(_run_node, server, image=path.name)
    command = ("-m", "flux_core", "edit", path, "-o", server.base / "out.jpg", "--demo", "--steps", _STEPS)
    priced = [replace(new, text=f"特价 ¥{number}") for number in range(3)]
    timed(f"Glyphs, {size}, library", lambda n: draw_glyphs(width, height, [priced[n]]))
    timed(f"Glyphs, {size}, node", lambda n: node("GlyphMaskBuilder", 3, regions=dump_regions([priced[n]])))
    timed(f"Find, {size}, library", lambda _: find_text(image, [("199", "149")]))
    timed(f"Find, {size}, node", lambda n: node("FindText", 0, pairs=f"199=>14{n}"))
    timed(f"Edit, {size}, library", lambda seed: pipeline.edit(image, [new], steps=_STEPS, seed=seed))
    timed(f"Edit, {size}, node", lambda seed: node("FluxTextEdit", 1, regions=dump_regions([new]), seed=seed))
    timed(f"Edit, {size}, command line", lambda _: _python(*command, "--regions", regions))
    timed(f"Find and edit, {size}, command line", lambda _: _python(*command, "--replace", "199=>149"))


def batch(server: Server, pipeline: Pipeline) -> None:
    """A second run finds its pictures done."""
    inputs, outputs = server.base / "input", server.base / "output"
    rows = [[f"{_PHOTOS['0.8 MP'][0]}.jpg", "199", f"14{number}", f"{number}.jpg"] for number in range(_ROWS)]
    table = write_table(inputs / "prices.csv", [["image", "find", "text", "output"], *rows])
    options, name = EditOptions(steps=_STEPS), f"Batch of {_ROWS}"
    command = ("-m", "flux_core", "batch", table, "-o", outputs / "command", "--demo", "--steps", _STEPS)
    timed(f"{name}, library", lambda _: run_batch(plan_batch(table, outputs / "library", options), pipeline))
    timed(f"{name}, node", lambda _: _run_node(server, "FluxTextBatch", 1, table=table.name))
    timed(f"{name}, command line", lambda _: _python(*command))


def main() -> None:
    print("| Work | First, s | Then, s |\n|---|---|---|")
    timed("`fluxscribe --help`", lambda _: _python("-m", "flux_core", "--help"), 5)
    timed("Python with `import torch`", lambda _: _python("-c", "import torch"))
    timed("Python with `Pipeline` imported", lambda _: _python("-c", "from flux_core import Pipeline"))
    timed("Load the miniature and encode a prompt", lambda _: Pipeline.demo().encode_prompts(["a shop"]))
    with tempfile.TemporaryDirectory() as base, running_server(Path(base), "--use-pytorch-cross-attention") as server:
        print(f"| The pack's share of ComfyUI's start | {re.findall(r'([0-9.]+) seconds: .*flux', server.log)[0]} | |")
        pipeline = Pipeline.demo()
        for size, sides in _PHOTOS.items():
            photo(server, pipeline, size, *sides)
        batch(server, pipeline)


if __name__ == "__main__":
    main()
