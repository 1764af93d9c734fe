"""Read a painted region back and compare it with the text that was asked for."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

import cv2
import numpy as np
import regex
import torch

from .frames import frame, is_column
from .ocr_models import Array, detect, recognise
from .patches import Patch, in_a_row, runs, straighten
from .regions import Region
from .spelling import can_read, classes_by_shape, shape_form

PATCH_PIXELS = 600_000
MARGINS = (0.15, 0.35)  # around the ink, as shares of its height; a misreading seldom survives both
LEFTOVER_CONFIDENCE = 0.8  # texture reads as characters too, but less surely than this
_ALL_HAN = regex.compile(r"[\p{Han}\s]{2,}")


@dataclass(frozen=True)
class Reading:
    text: str
    status: Literal["right", "wrong", "not verified"]
    score: float  # ranks attempts at one region: from 0.5 to 1 when right, below 0.5 when wrong


def _cut_out(image: torch.Tensor, region: Region) -> Patch:
    """The region upright, with anything that lies in its frame but outside its polygon painted over."""
    corners = (frame(region) + 0.5).astype(np.float32)  # a region's points are pixel centres
    pixels = straighten(image[0].detach().float().cpu().numpy(), corners, PATCH_PIXELS)
    h, w = pixels.shape[:2]
    matrix = cv2.getPerspectiveTransform(corners, np.array([[0, 0], [w, 0], [w, h], [0, h]], np.float32))
    outlines = [cv2.perspectiveTransform(np.array([ring]) + 0.5, matrix) for ring in (region.polygon, *region.holes)]
    inside = cv2.fillPoly(np.zeros((h, w), np.uint8), [ring.round().astype(np.int32) for ring in outlines], (1,))
    return Patch.of(pixels, cv2.dilate(inside, np.ones((3, 3), np.uint8)) > 0)


def _line_counts(patch: Patch, lines: list[str]) -> list[int]:
    """How many lines the text may have been set in, likeliest first."""
    ink = patch.trimmed().ink
    heights = np.diff(runs(ink.max(axis=1)))[:, 0]
    seen = int((heights > heights.max(initial=0) / 2).sum())  # dots and accents make thin bands of their own
    ems = sum(1 if unicodedata.east_asian_width(c) in "WF" else 0.55 for c in "".join(lines))
    filling = round((ems * len(ink) / ink.shape[1] / 1.2) ** 0.5)
    return list(dict.fromkeys(count for count in (len(lines), seen, filling) if count))


def _unstacked(columns: list[Patch], lines: list[str]) -> list[Patch]:
    """Columns of upright characters as lines. `columns` have been turned to lie level."""
    counts = [len(line) for line in lines]
    if len(lines) != len(columns):  # wrapped: each column holds its share of the whole length
        lengths = [column.trimmed().ink.shape[1] for column in columns]
        counts = [max(1, round(sum(counts) * length / sum(lengths))) for length in lengths]
    return [in_a_row(column.turned(-1).bands(n)) for column, n in zip(columns, counts, strict=True)]


def _views(patch: Patch, region: Region) -> Iterator[list[Array]]:
    """Ways to show the region to the recogniser, each a list of lines."""
    column, typed = is_column(region), [line for line in region.lines if line]
    level = patch.turned() if column else patch
    for count in _line_counts(level, typed):
        lines = level.bands(count)
        # Cutting a column by the expected count can hide a doubled character, so Chinese is read as it stands.
        layouts = [lines, _unstacked(lines, typed)] if column and not _ALL_HAN.fullmatch(region.text) else [lines]
        for layout in layouts:
            for margin in MARGINS:
                yield [line.trimmed().with_margin(margin) for line in layout]
            yield [line.closed_up().with_margin(MARGINS[0]) for line in layout]
    yield [level.with_margin(0)]  # for a background too busy to tell from the ink


def _likelihood(probabilities: Array, wanted: str) -> float:
    """How likely the recogniser finds `wanted`, in 0..1, whatever it would have read by itself."""
    shapes = ["", *sorted(set(wanted))]  # spaces fall in with CTC's blank
    merged = np.stack([probabilities[:, classes_by_shape()[shape]].sum(axis=1) for shape in shapes], axis=1)
    targets = torch.tensor([shapes.index(shape) for shape in wanted])
    logs = torch.from_numpy(merged).clamp_min(1e-12).log()
    loss = torch.nn.functional.ctc_loss(logs, targets, (len(logs),), (len(targets),), reduction="sum")  # type: ignore
    return min(1.0, float(torch.exp(-loss)))


def _judge(view: list[Array], wanted: str) -> Reading:
    lines = [recognise(line) for line in view]
    text = "\n".join("".join(c.text for c in characters).strip() for characters, _ in lines).strip()
    likelihood = _likelihood(np.concatenate([probabilities for _, probabilities in lines]), wanted)
    if shape_form(text) == wanted:
        return Reading(text, "right", 0.5 + 0.5 * likelihood)
    similarity = SequenceMatcher(None, shape_form(text), wanted, autojunk=False).ratio()
    return Reading(text, "wrong", 0.45 * similarity + 0.04 * likelihood ** (1 / len(wanted)))


def _check_erased(patch: Patch) -> Reading:
    page = patch.with_margin(0.25)
    leftovers = []
    for rectangle in detect(page, min(2.0, 640 / max(page.shape))):
        line = straighten(page, np.roll(rectangle, -rectangle.sum(axis=1).argmin(), axis=0), PATCH_PIXELS)
        characters, _ = recognise(np.ascontiguousarray(np.rot90(line)) if len(line) > 1.5 * line.shape[1] else line)
        leftovers += [c.text for c in characters if c.confidence > LEFTOVER_CONFIDENCE and c.text.isalnum()]
    return Reading("".join(leftovers), "wrong", 0.5 / (1 + len(leftovers))) if leftovers else Reading("", "right", 1.0)


def read_back(image: torch.Tensor, region: Region) -> Reading:
    """Check `region` of an image [1, H, W, 3] in 0..1. Empty text is right when nothing legible is left."""
    if not can_read(region.text):
        return Reading("", "not verified", 0.0)
    patch, wanted = _cut_out(image, region), shape_form(region.text)
    if not wanted:
        return _check_erased(patch)
    misreadings = []
    for view in _views(patch, region):
        reading = _judge(view, wanted)
        if reading.status == "right":
            return reading
        misreadings.append(reading)
    return max(misreadings, key=lambda reading: reading.score)
