"""The same edit through the library, the command line and the nodes, on a small and a large photo."""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from flux_core import Pipeline, Region, find_text
from flux_core.picture_files import read_picture, write_picture
from flux_core.text.regions import dump_regions
from tests.support.models import random_picture
from tests.support.server import Graph, Server, running_server

_STEPS = 4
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


def _node_edit(server: Server, name: str, regions: str, seed: int) -> None:
    graph, info = Graph(), server.get("/object_info/FluxTextEdit")["FluxTextEdit"]["input"]["required"]
    inputs = {
        key: kind[0] if isinstance(kind, list) else options.get("default") for key, (kind, options) in info.items()
    }
    files = dict.fromkeys(("transformer", "t5", "clip", "vae"), inputs["adapter"])
    inputs |= zip(("model", "clip", "vae"), graph.add("LoadFluxModel", **files, weight_dtype="default"), strict=False)
    inputs |= {"image": graph.add("LoadImage", image=name)[0], "regions": regions, "steps": _STEPS, "seed": seed}
    graph.add("PreviewAny", source=graph.add("FluxTextEdit", **inputs)[1])
    server.run(graph)


def photo(server: Server, pipeline: Pipeline, size: str, width: int, height: int) -> None:
    corners = [(0.35, 0.46), (0.65, 0.46), (0.65, 0.53), (0.35, 0.53)]
    old, new = (Region(text, [(x * width, y * height) for x, y in corners]) for text in ("Now ¥199", "特价 ¥149"))
    path, regions = server.base / "input" / f"{width}.jpg", server.base / "regions.json"
    write_picture(path, pipeline.edit(random_picture(width, height), [old], steps=1).image)
    regions.write_text(dump_regions([new]), "utf-8")
    image = read_picture(path).pixels
    command = ("-m", "flux_core", "edit", path, "-o", server.base / "out.jpg", "--demo", "--steps", _STEPS)
    timed(f"Find, {size}, library", lambda _: find_text(image, [("199", "149")]))
    timed(f"Edit, {size}, library", lambda seed: pipeline.edit(image, [new], steps=_STEPS, seed=seed))
    timed(f"Edit, {size}, node", lambda seed: _node_edit(server, path.name, dump_regions([new]), seed))
    timed(f"Edit, {size}, command line", lambda _: _python(*command, "--regions", regions))
    timed(f"Find and edit, {size}, command line", lambda _: _python(*command, "--replace", "199=>149"))


def main() -> None:
    print("| Work | First, s | Then, s |\n|---|---|---|")
    timed("`fluxscribe --help`", lambda _: _python("-m", "flux_core", "--help"), 5)
    timed("Python with `import torch`", lambda _: _python("-c", "import torch"))
    timed("Python with `Pipeline` imported", lambda _: _python("-c", "from flux_core import Pipeline"))
    timed("Load the miniature and encode a prompt", lambda _: Pipeline.demo().encode_prompts(["a shop"]))
    with tempfile.TemporaryDirectory() as base, running_server(Path(base), "--use-pytorch-cross-attention") as server:
        print(f"| The pack's share of ComfyUI's start | {re.findall(r'([0-9.]+) seconds: .*flux', server.log)[0]} | |")
        for size, sides in _PHOTOS.items():
            photo(server, Pipeline.demo(), size, *sides)


if __name__ == "__main__":
    main()
