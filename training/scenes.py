"""Synthetic edits: a finished picture, the mask that hides its new text, the glyph image and the prompt."""

import string
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from flux_core import Region, draw_glyphs
from flux_core.pictures import from_bytes
from flux_core.text.prompts import text_prompt
from flux_core.text.shapes import rasterise

from .backgrounds import log_uniform, random_background, random_colour

SIDE = 256
# The words that the bundled text encoders know, as in "red text".
INKS = {
    "black": (20, 20, 20),
    "white": (245, 245, 245),
    "red": (215, 30, 35),
    "orange": (245, 135, 25),
    "yellow": (250, 225, 45),
    "green": (25, 145, 65),
    "blue": (30, 75, 210),
    "purple": (125, 50, 170),
    "pink": (250, 125, 180),
    "brown": (115, 70, 35),
    "gold": (220, 175, 70),
    "cyan": (45, 210, 225),
}

_CANVAS = SIDE + 128  # a scene is the middle of this, so that lines also run off its edges
_MIDDLE = (slice((_CANVAS - SIDE) // 2, (_CANVAS + SIDE) // 2),) * 2
_COMMON_HAN = [bytes([176 + i // 94, 161 + i % 94]).decode("gb2312") for i in range(3755)]  # GB 2312, level 1
_LATIN = list(2 * string.ascii_lowercase + string.ascii_uppercase + string.digits + "$%&.,!?-")


@dataclass(frozen=True)
class Scene:
    picture: Tensor  # [1, SIDE, SIDE, 3], with the new text in place
    mask: Tensor  # [1, SIDE, SIDE]
    glyph: Tensor  # like the picture, white on black
    prompt: str


def random_scene(rng: Generator, lettered: bool = True) -> Scene:
    """Unless it is `lettered`, nothing is written under the mask."""
    picture = random_background(rng, _CANVAS)[_MIDDLE]
    named = str(rng.choice(list(INKS))) if rng.random() < 0.75 else None
    mask, glyph, lines = np.zeros((SIDE, SIDE), bool), np.zeros((SIDE, SIDE), np.float32), []
    for number, region in enumerate(_regions(rng)):
        area = _area(region)[_MIDDLE]
        strokes = draw_glyphs(_CANVAS, _CANVAS, [region])[0, ..., 0].numpy()[_MIDDLE] * area
        if number and rng.random() < 0.1:  # a line that is not being edited
            picture = _written(rng, picture, strokes, random_colour(rng))
            continue
        mask |= area
        if lettered and rng.random() < 0.95:
            ink = INKS[named or ("black" if picture[area].mean(0) @ (0.299, 0.587, 0.114) > 135 else "white")]
            picture, glyph = _written(rng, picture, strokes, np.array(ink)), np.maximum(glyph, strokes)
            lines.append(region.text)
    return Scene(
        from_bytes(picture.round().astype(np.uint8)),
        torch.from_numpy(mask).float()[None],
        torch.from_numpy(glyph)[None, ..., None].expand(-1, -1, -1, 3),
        text_prompt(f"a sign with {named} text" if named else "", lines),
    )


def _written(rng: Generator, picture: np.ndarray, strokes: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """The weight of the strokes varies and no input tells it, which leaves the seed something to decide."""
    coverage = (cv2.GaussianBlur(strokes, (0, 0), 0.6) * rng.uniform(1.3, 2)).clip(0, 1)
    return picture + coverage[..., None] * (ink - picture)


def _area(region: Region) -> np.ndarray:
    return rasterise([region], (0, 0, _CANVAS, _CANVAS)) > 0


def _regions(rng: Generator) -> list[Region]:
    """Up to five lines that keep apart and reach well into the scene."""
    regions: list[Region] = []
    taken = np.zeros((_CANVAS, _CANVAS), bool)
    height, tilt, column = log_uniform(rng, 30, 130), rng.normal(0, 18) * (rng.random() < 0.35), rng.random() < 0.15
    while not regions:
        for _ in range(30):
            region = _line(rng, max(24, height * log_uniform(rng, 0.65, 1.6)), tilt / 4 if column else tilt, column)
            area = _area(region)
            if len(regions) < 5 and 0.04 < area[_MIDDLE].mean() < 0.85 and not (area & taken).any():
                regions.append(region)
                taken |= cv2.dilate(area.astype(np.uint8), np.ones((13, 13), np.uint8)) > 0
        height *= 0.9
    return regions


def _line(rng: Generator, height: float, tilt: float, column: bool) -> Region:
    length = min(height * rng.uniform(2, 9), _CANVAS - 40)
    chinese = column or rng.random() < 0.6
    count = max(1, round(length / height * (1.1 if chinese else 1.8) * rng.uniform(0.75, 1.1)))
    corners = cv2.boxPoints(((0, 0), (height, length) if column else (length, height), tilt))
    room = np.maximum(_CANVAS - 1 - np.ptp(corners, axis=0), 0)
    text = "".join(rng.choice(_COMMON_HAN if chinese else _LATIN, count))
    return Region(text, corners - corners.min(axis=0) + room * rng.random(2))
