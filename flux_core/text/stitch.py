"""Paste painted crops back, changing nothing outside the regions and their blend band."""

import math
from collections.abc import Collection, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from ..errors import FluxError
from ..options import check_number
from ..pictures import check_picture
from .crops import Crop, check_planned_for, cut_mask, cut_pixels
from .glyphs import scaling
from .regions import Region
from .shapes import PixelBox, bounds, common, extent, grown, rasterise, window

# Colour drift is read this many model pixels from the regions: past the latent cells that straddle their edge.
_RING = (8, 40)
_MOST_DRIFT = 0.15  # a larger difference is no drift of the VAE, and is left alone
_DETAIL, _DAMAGE = 0.2, 0.08  # contrast that marks a neighbour in the band, and the change that would harm it


def stitch(
    image: Tensor,
    regions: Sequence[Region],
    crops: Sequence[Crop],
    painted: Sequence[Tensor],
    feather: int = 8,
    colour_match: bool = True,
    only: Collection[int] | None = None,
) -> Tensor:
    """A copy of `image` [1, H, W, 3] with each crop's regions taken from its painted picture [1, h, w, 3].

    The edit fades out over `feather` pixels outside a region, but never into another region.
    `only` names the regions to paste; the others keep the pixels that they have in `image`.
    """
    check_number("feather", feather, 0, 256, whole=True)
    check_planned_for(image, regions, crops)
    if len(painted) != len(crops):
        raise FluxError(f"There are {len(painted)} painted pictures for {len(crops)} crops. Give one for each crop.")
    patches = [
        _checked(patch, crop, number) for number, (patch, crop) in enumerate(zip(painted, crops, strict=True), 1)
    ]
    result = np.array(image.detach().cpu().float().numpy(), order="C")
    kept = [] if only is None else [region for index, region in enumerate(regions) if index not in only]
    for crop, patch in zip(crops, patches, strict=True):
        chosen = [regions[index] for index in crop.regions if only is None or index in only]
        if not chosen:
            continue
        error = patch - cut_pixels(image, crop) if colour_match else None
        clear = ~_widened(cut_mask(regions, crop), _RING[0]) if colour_match else None
        for region in chosen:
            drift = 0 if error is None or clear is None else _drift(error, clear, region, crop)
            box = common(grown(bounds(region), feather), crop.inside)
            under = result[0][window(box)]
            new = _at_picture_scale(patch - drift, crop, box)
            _blend(under, new, _weights(under, new, region, regions, box, feather) * (1 - rasterise(kept, box)))
    return torch.from_numpy(result)


def _checked(patch: Tensor, crop: Crop, number: int) -> np.ndarray:
    patch = check_picture(patch, f"painted crop {number}")
    if tuple(patch.shape[:3]) != (1, crop.size[1], crop.size[0]):
        raise FluxError(
            f"Painted crop {number} is {len(patch)} of {patch.shape[2]}x{patch.shape[1]}, but one picture of "
            f"{crop.size[0]}x{crop.size[1]} was cut. Keep the crops' order and do not resize them."
        )
    return patch[0].numpy()


def _widened(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


def _drift(error: np.ndarray, clear: np.ndarray, region: Region, crop: Crop) -> np.ndarray:
    """The colour shift near a region, in what the model was only meant to copy."""
    left, top, right, bottom = bounds(region)
    corners = np.array([left, top, right, bottom]) - crop.box[:2] * 2
    x0, y0, x1, y1 = (round(value * crop.scale) for value in corners.tolist())
    near = window(common(grown((x0, y0, x1, y1), _RING[1]), (0, 0, *crop.size)))
    samples = error[near][clear[near]]
    if not len(samples):
        samples = error[clear]
    drift = np.median(samples[:: 1 + len(samples) // 20_000], axis=0) if len(samples) else np.zeros(3, np.float32)
    return drift * (np.abs(drift).max() <= _MOST_DRIFT)


def _at_picture_scale(patch: np.ndarray, crop: Crop, box: PixelBox) -> np.ndarray:
    """The part of a painted crop that lies over `box`, in the picture's pixels."""
    width, height = extent(crop.box)
    if crop.scale >= 1:
        return cv2.resize(patch, (width, height), interpolation=cv2.INTER_AREA)[window(box, crop.box)].clip(0, 1)
    to_box = scaling(1, 1, box[0] - crop.box[0], box[1] - crop.box[1]) @ scaling(
        width / crop.size[0], height / crop.size[1]
    )
    part = cv2.warpAffine(patch, to_box[:2], extent(box), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return part.clip(0, 1, out=part)


def _weights(
    under: np.ndarray, new: np.ndarray, region: Region, regions: Sequence[Region], box: PixelBox, feather: int
) -> np.ndarray:
    """1 in the region, falling smoothly to 0 across the band."""
    own = rasterise([region], box)
    weights = own.astype(np.float32)
    if not feather:
        return weights
    distance = cv2.distanceTransform(1 - own, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    band = np.nonzero((distance <= feather) & (rasterise(regions, box) == 0))
    fade = 0.5 + 0.5 * np.cos(distance[band] * (math.pi / (feather + 1)))
    # The model smears what lies just outside its mask. Where that is a neighbouring character, keep the original.
    grey = cv2.cvtColor(under, cv2.COLOR_RGB2GRAY)
    contrast = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((2 * feather + 1,) * 2, np.uint8))[band]
    change = np.abs(new[band] - under[band]).max(axis=-1, initial=0)
    harm = (2 * contrast / _DETAIL - 1).clip(0, 1) * (2 * change / _DAMAGE - 1).clip(0, 1)
    weights[band] = np.where(_overhang(harm > 0, band, distance, feather), 1, fade * (1 - harm))
    return weights


def _overhang(marked: np.ndarray, band: tuple[np.ndarray, ...], distance: np.ndarray, feather: int) -> np.ndarray:
    """The marks in the band that touch the region and soon end: tips of the old text, left out of a tight mask."""
    if not marked.any():
        return marked
    marks = np.zeros(distance.shape, np.uint8)
    marks[band] = marked
    labels, depth = cv2.connectedComponents(marks)[1][band], distance[band]
    return marked & np.isin(labels, labels[depth < 1.5]) & ~np.isin(labels, labels[depth > feather / 2])


def _blend(under: np.ndarray, new: np.ndarray, weights: np.ndarray) -> None:
    band = np.nonzero((weights > 0) & (weights < 1))
    under[band] += weights[band][:, None] * (new[band] - under[band])
    np.copyto(under, new, where=(weights == 1)[..., None])
