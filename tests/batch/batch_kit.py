"""Tables, pictures and a cheap painter for the batch tests. Run as a script, it is a batch to be killed."""

import csv
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image

from flux_core import Pipeline
from flux_core.batch import plan_batch, run_batch
from flux_core.options import EditOptions

OPTIONS = EditOptions(steps=1)
BOX = "16 24 160 44"


class StrokePainter(Pipeline):
    """Paints the glyph image in place of the model. The ink depends on the seed, so a wrong seed shows."""

    def __init__(self, before_painting=None):
        super().__init__(Pipeline.demo().backend)
        self.before_painting = before_painting or (lambda edit: None)
        self.painted, self.groups = [], []

    def encode_prompts(self, texts):
        self.groups.append(list(texts))

    def paint(self, edit, progress=None):
        self.before_painting(edit)
        progress(0, 1)
        self.painted += [crop.prompt for crop in edit.pending]
        return [self.strokes(crop, edit.seed) for crop in edit.pending]

    def strokes(self, crop, seed):
        cleared = torch.where(crop.mask[..., None] > 0, crop.image[:, :1, :1], crop.image)
        return torch.where(crop.glyph > 0, seed % 50 / 255, cleared)


def run(table, pipeline=None, options=OPTIONS, progress=None, folder="out"):
    return run_batch(plan_batch(table, table.parent / folder, options), pipeline or StrokePainter(), progress)


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def plain_picture(path, shade=220, size=(192, 96)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((size[1], size[0], 3), (shade, 230, 200), np.uint8)).save(path)


def price_table(folder, count):
    for index in range(min(count, 5)):
        plain_picture(folder / f"in{index}.png", 200 + 10 * index)
    rows = [[f"in{i % 5}.png", f"No {1000 + i}", BOX, f"{i:03}.png", i] for i in range(count)]
    return write_csv(folder / "table.csv", [["image", "text", "box", "output", "seed"], *rows])


def visible_files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".fluxscribe" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def use_child_path(monkeypatch):
    """Let other processes import the engine and this file."""
    here = Path(__file__).parent
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (here.parents[1], here))))


def _die_on(text, marker, edit):
    """Kill this very process when it comes to `text`: once if there is a `marker` file to note that in."""
    if text in edit.pending[0].prompt and not (marker and marker.exists()):
        if marker:
            marker.touch()
        psutil.Process().kill()


def mortal_painter(text, marker=None):
    return StrokePainter(partial(_die_on, text, marker))


if __name__ == "__main__":
    run_batch(plan_batch(Path(sys.argv[1]), Path(sys.argv[2]), OPTIONS), mortal_painter(sys.argv[3]))
