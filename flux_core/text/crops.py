"""Group near regions into crops, and cut what the model needs for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from ..errors import FluxError
from ..options import CROP_MODES, check_choice
from .fonts import faces_for
from .frames import frame, sides
from .glyphs import draw_layouts
from .layout import SMALLEST_EM, Layout, lay_out_all
from .prompts import TRAINED_LINES, text_prompt
from .regions import Region, naming_region
from .shapes import PixelBox, around, bounds, common, extent, grown, meet, rasterise, window
from .windows import Window, choose_window, whole_window
from .wrapping import TRAINED_LINE_LENGTH

_LEAST_CONTEXT = 32


@dataclass(frozen=True)
class Crop:
    """The model sees `box` (left, top, right, bottom, in the pixels of a picture of `picture_size`) at `size`."""

    regions: tuple[int, ...]
    size: tuple[int, int]
    box: PixelBox
    picture_size: tuple[int, int]

    @property
    def scale(self) -> float:
        return self.size[0] / extent(self.box)[0]

    @property
    def inside(self) -> PixelBox:
        """The part of the box that is picture; the rest is padding."""
        return common(self.box, (0, 0, *self.picture_size))


@dataclass(frozen=True, eq=False)
class CropInput:
    image: Tensor  # [1, h, w, 3]
    glyph: Tensor  # [1, h, w, 3], white on black
    mask: Tensor  # [1, h, w], 1 = repaint
    prompt: str


@dataclass(frozen=True)
class _Group:
    members: tuple[int, ...]
    box: PixelBox
    context: int
    em: float
    lines: int  # a line past the trained length counts as several
    window: Window


def check_regions(
    width: int, height: int, regions: Sequence[Region], font: Path | None = None, mode: str = "auto"
) -> None:
    """Refuse now whatever planning or cutting would refuse later."""
    lay_out_all(width, height, regions, faces_for(font))
    plan_crops(width, height, regions, mode, font)


def plan_crops(
    width: int, height: int, regions: Sequence[Region], mode: str = "auto", font: Path | None = None
) -> list[Crop]:
    """Every region belongs to exactly one of the crops."""
    check_choice("crop_mode", mode, CROP_MODES)
    layouts = lay_out_all(width, height, regions, faces_for(font), to_draw=())
    if not regions:
        raise FluxError("There are no regions. Paint a mask over the text, or give at least one polygon.")
    if mode == "whole":
        planned = [(tuple(range(len(regions))), whole_window(width, height))]
    else:
        singles = [_single(index, regions[index], layout, width, height) for index, layout in enumerate(layouts)]
        planned = [(group.members, group.window) for group in _clusters(singles, width, height)]
    crops = [Crop(tuple(sorted(members)), view.size, view.box, (width, height)) for members, view in planned]
    for crop in crops:
        for index in crop.regions:
            with naming_region(index):
                _check_legible(layouts[index].em * crop.scale, mode)
    return sorted(crops, key=lambda crop: crop.regions)


def _check_legible(em: float, mode: str) -> None:
    if em < SMALLEST_EM:
        cure = "Use the crop mode auto." if mode == "whole" else "Share the text out over several shorter regions."
        raise FluxError(f"The model would see its text {em:.1f} px high, too small to draw. {cure}")


def _single(index: int, region: Region, layout: Layout, width: int, height: int) -> _Group:
    box = common(bounds(region), (0, 0, width, height))
    # A line's thickness on every side shows the neighbouring characters, whose style the model copies.
    thickness = min(*sides(frame(region)), *extent(box), 1.5 * layout.em, max(width, height) / 8)
    context = max(_LEAST_CONTEXT, round(thickness))
    lines = max(1, sum(math.ceil(len(strip.text) / TRAINED_LINE_LENGTH) for strip in layout.strips))
    return _Group((index,), box, context, layout.em, lines, choose_window(box, context, layout.em, width, height))


def _clusters(singles: list[_Group], width: int, height: int) -> list[_Group]:
    """Join the groups of near regions, the nearest first, wherever that costs no more and blurs nothing."""
    boxes = np.array([single.box for single in singles], np.float32)
    contexts = np.array([single.context for single in singles], np.float32)
    apart = (boxes[:, None, :2] - boxes[None, :, 2:]).clip(min=0)
    gaps = np.linalg.norm(apart + apart.transpose(1, 0, 2), axis=-1)
    firsts, seconds = np.nonzero(np.triu(gaps <= 1.5 * (contexts[:, None] + contexts), 1))
    group_of = list(singles)
    for pair in np.argsort(gaps[firsts, seconds], kind="stable"):
        a, b = group_of[firsts[pair]], group_of[seconds[pair]]
        if a is not b and a.lines + b.lines <= TRAINED_LINES and (joined := _joined(a, b, width, height)):
            for member in joined.members:
                group_of[member] = joined
    return list(dict.fromkeys(group_of))


def _joined(a: _Group, b: _Group, width: int, height: int) -> _Group | None:
    box, context, em = around([a.box, b.box]), max(a.context, b.context), min(a.em, b.em)
    view = choose_window(box, context, em, width, height)
    if view.cost > a.window.cost + b.window.cost or view.sharpness < min(a.window.sharpness, b.window.sharpness) - 1e-6:
        return None
    return _Group(a.members + b.members, box, context, em, a.lines + b.lines, view)


def cut_crop(
    image: Tensor, crop: Crop, regions: Sequence[Region], caption: str = "", font: Path | None = None
) -> CropInput:
    """The model's inputs for one crop of `image` [1, H, W, 3].

    Other crops' regions stay unmasked and show their old text, as unedited lines did in training.
    """
    check_planned_for(image, regions, [crop])
    own = [regions[index] for index in crop.regions]
    # Where regions of two crops overlap, both crops paint both texts, so it does not matter which is pasted last.
    drawn = [i for i, region in enumerate(regions) if any(meet(grown(bounds(o), 1), bounds(region)) for o in own)]
    layouts = lay_out_all(*crop.picture_size, regions, faces_for(font), to_draw=drawn)
    mask = torch.from_numpy(cut_mask(own, crop)).float()[None]
    glyph = draw_layouts([layouts[index] for index in drawn], crop.box, crop.size).mul_(mask[..., None])
    prompt = text_prompt(caption, [strip.text for index in crop.regions for strip in layouts[index].strips])
    return CropInput(torch.from_numpy(cut_pixels(image, crop))[None], glyph, mask, prompt)


def check_planned_for(image: Tensor, regions: Sequence[Region], crops: Sequence[Crop]) -> None:
    for crop in crops:
        width, height = crop.picture_size
        if tuple(image.shape) != (1, height, width, 3) or max(crop.regions) >= len(regions):
            raise FluxError(
                f"The crops were planned for one {width}x{height} picture and its regions, but got the shape "
                f"{list(image.shape)} with {len(regions)} regions. Plan them again for this picture."
            )


def cut_pixels(image: Tensor, crop: Crop) -> np.ndarray:
    """float32 [h, w, 3] at the crop's size, never sharing memory with the picture."""
    part = image[0][window(crop.inside)].detach().cpu().float().numpy()
    return _resampled(part, crop, cv2.INTER_CUBIC).clip(0, 1)


def cut_mask(regions: Sequence[Region], crop: Crop) -> np.ndarray:
    """bool [h, w] at the crop's size: every pixel that the regions touch, so that no trace of the old text shows."""
    return _resampled(rasterise(regions, crop.inside) * np.uint8(255), crop, cv2.INTER_LINEAR) > 0


def _resampled(part: np.ndarray, crop: Crop, enlarging: int) -> np.ndarray:
    interpolation = enlarging if crop.scale > 1 else cv2.INTER_AREA
    if crop.inside != crop.box:
        left, top, right, bottom = (abs(a - b) for a, b in zip(crop.inside, crop.box, strict=True))
        # Resize the unpadded axis first, or the padding of a long banner would outgrow the picture.
        halfway = (part.shape[1] if left or right else crop.size[0], part.shape[0] if top or bottom else crop.size[1])
        part = cv2.resize(part, halfway, interpolation=interpolation)
        # Repeat the edge: a mirror would show the old text again.
        part = cv2.copyMakeBorder(part, top, bottom, left, right, cv2.BORDER_REPLICATE)
    return cv2.resize(part, crop.size, interpolation=interpolation)
