"""Regions from a painted mask and typed texts."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from torch import Tensor

from .. import limits
from ..errors import FluxError
from ..pictures import EMPTY_MASK, FAINT_MASK, check_mask
from .reading_order import reading_order
from .regions import Region, parse_regions

ERASE = "[erase]"
LINE_BREAK = "\\n"
_SPECK_AREA = 50  # pixels: too few for any character
_INVERTED_SHARE = 0.9

_Shape = tuple[np.ndarray, list[np.ndarray]]  # an outline and its holes


def split_texts(text: str) -> list[str]:
    r"""A text box as one text per line. `\n` breaks a line inside a region; `[erase]` or a blank line erases."""
    lines = [line.strip() for line in text.rstrip().splitlines()]
    return ["" if line.lower() == ERASE else line.replace(LINE_BREAK, "\n") for line in lines]


def regions_from_mask(mask: Tensor | np.ndarray, texts: Sequence[str] | str) -> list[Region]:
    """One region for each painted area, matched to `texts` in reading order. A string is a single text.

    The mask is [H, W] or [1, H, W], in 0..1 or 0..255, and counts as painted from half upwards.
    """
    if not isinstance(texts, Sequence):
        raise FluxError(f"The texts are {texts!r:.40}. Give a list with one text for each painted area.")
    return _painted_regions(mask, [texts] if isinstance(texts, str) else texts)


def gather_regions(
    width: int,
    height: int,
    regions_json: str,
    text: str,
    mask: Tensor | None,
    direction: str = "auto",
    spacing: str | float = "auto",
) -> list[Region]:
    """The regions of one picture: those in the JSON, then the painted areas with the lines of `text`."""
    regions = parse_regions(regions_json, direction, spacing)
    texts = split_texts(text)
    if mask is None and not regions:
        raise FluxError("There is no place for the text. Draw a box on the picture, or connect a painted mask.")
    if mask is None or (regions and not mask.any()):
        if texts:
            raise FluxError(
                f"The typed text {text.strip()!r:.40} has no painted area to go into, and the regions carry "
                "their own texts. Clear the text, or paint a mask for it."
            )
        return regions
    painted = _painted_regions(check_mask(mask, width, height), texts or None)
    return regions + [replace(region, direction=direction, spacing=spacing) for region in painted]


def _painted_regions(mask: Tensor | np.ndarray, texts: Sequence[str] | None) -> list[Region]:
    """Without texts, every area is erased."""
    painted = _binary(mask)
    shapes = _shapes(painted)
    if texts is None:
        texts = [""] * len(shapes)
    shapes = _without_strays(shapes, len(texts), max(painted.shape))
    limits.REGIONS.check(len(shapes))
    if len(shapes) != len(texts):
        raise FluxError(
            f"The mask has {_count(len(shapes), 'painted area')} for {_count(len(texts), 'text')}. Give one text "
            f"for each area, in reading order. In a text box, {LINE_BREAK} breaks a line inside an area "
            f"and {ERASE} erases one."
        )
    ordered = [shapes[index] for index in reading_order([outline for outline, _ in shapes])]
    return [Region(text, outline, holes=holes) for text, (outline, holes) in zip(texts, ordered, strict=True)]


def _count(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def _binary(mask: Tensor | np.ndarray) -> np.ndarray:
    if isinstance(mask, Tensor):
        mask = (mask.detach().float() if mask.is_floating_point() else mask).cpu().numpy()
    if not isinstance(mask, np.ndarray) or mask.ndim not in (2, 3) or mask.dtype.kind not in "biuf" or not mask.size:
        found = f"{mask.dtype} {list(mask.shape)}" if isinstance(mask, np.ndarray) else type(mask).__name__
        raise FluxError(f"The mask is {found}. Give a tensor or array [height, width] or [1, height, width].")
    limits.PICTURE_PIXELS.check(mask.shape[-2] * mask.shape[-1])
    peak = float(mask.max())
    if not peak <= 255:
        raise FluxError(f"The mask has the value {peak:g}. Give values from 0 to 1, or from 0 to 255.")
    if peak <= 0:
        raise FluxError(EMPTY_MASK)
    layers = (mask >= (128 if peak > 1.5 else 0.5)).reshape(-1, *mask.shape[-2:])
    if len(layers) > 1 and (layers != layers[0]).any():
        raise FluxError(f"The mask has the shape {list(mask.shape)} and its layers differ. Give one mask at a time.")
    share = np.count_nonzero(layers[0]) / layers[0].size
    if not share:
        raise FluxError(FAINT_MASK)
    if share > _INVERTED_SHARE:
        raise FluxError(
            f"The mask covers {share:.0%} of the picture, so it is probably inverted: white marks the text to "
            "replace. Invert it, or give a polygon to repaint that much."
        )
    return np.ascontiguousarray(layers[0]).view(np.uint8)


def _shapes(painted: np.ndarray) -> list[_Shape]:
    """The painted areas, largest first, without specks and pinholes."""
    contours, hierarchy = cv2.findContours(painted, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    shapes: dict[int, _Shape] = {}
    for index in sorted((i for i, area in enumerate(areas) if area >= _SPECK_AREA), key=lambda i: -areas[i]):
        parent, points = int(hierarchy[0, index, 3]), contours[index][:, 0].astype(np.float64)
        if parent < 0:
            shapes[index] = (points, [])
        elif areas[index] > 0.02 * areas[parent]:  # smaller holes are gaps between brush strokes
            shapes[parent][1].append(points)
    if not shapes:
        raise FluxError("Apart from specks, the mask is empty. Paint an area at least 9 px across over the text.")
    return list(shapes.values())


def _without_strays(shapes: list[_Shape], wanted: int, picture_side: int) -> list[_Shape]:
    """Drop stray dabs of the brush: areas beyond the number of texts that are tiny beside the others."""
    if not 0 < wanted < len(shapes):
        return shapes
    sizes = [float(np.ptp(outline, axis=0).max()) for outline, _ in shapes]
    tiny = min(max(16, 0.01 * picture_side), 0.25 * min(sizes[:wanted]))
    return shapes[:wanted] + [shape for shape, size in zip(shapes[wanted:], sizes[wanted:], strict=True) if size > tiny]
