"""Pictures and masks as tensors: [B, H, W, 3] and [B, H, W], float32 in 0..1, with 1 = repaint."""

import numpy as np
import torch
from torch import Tensor

from . import limits
from .errors import FluxError

EMPTY_MASK = "Nothing is painted: the mask is empty. Paint over the text in the mask editor, or give regions."
FAINT_MASK = "Nothing is painted at half strength or more, so the mask is empty. Use an opaque brush."


def check_picture(image: object, name: str = "image") -> Tensor:
    """The picture as float32 [B, H, W, 3] on the CPU; the same memory if it is that already."""
    picture = _float_tensor(image, name, "[batch, height, width, 3]")
    if picture.ndim != 4 or picture.shape[-1] != 3 or not picture.numel():
        cure = " Split off its alpha channel first." if picture.shape[-1:] == (4,) else ""
        raise FluxError(f"The {name} has the shape {list(picture.shape)}. Give [batch, height, width, 3].{cure}")
    limits.PICTURE_PIXELS.check(picture.shape[1] * picture.shape[2])
    return _in_range(picture, name)


def check_mask(mask: object, width: int, height: int) -> Tensor:
    """The mask as float32 [B, H, W] on the CPU, if it has the picture's size and something is painted."""
    if isinstance(mask, Tensor) and not mask.is_floating_point():
        mask = mask.float()
    values = _float_tensor(mask, "mask", "[batch, height, width]")
    if values.ndim not in (2, 3) or not values.numel():
        raise FluxError(f"The mask has the shape {list(values.shape)}. Give [batch, height, width].")
    values = _in_range(values if values.ndim == 3 else values[None], "mask")
    if values.max() == 0:  # before the size: with nothing painted, LoadImage gives 64x64 zeros
        raise FluxError(EMPTY_MASK)
    if values.shape[1:] != (height, width):
        raise FluxError(
            f"The mask is {values.shape[2]}x{values.shape[1]} but the picture is {width}x{height}. "
            "Paint the mask on this picture, or resize both alike."
        )
    return values


def _float_tensor(value: object, name: str, shape: str) -> Tensor:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        found = f"holds {value.dtype}" if isinstance(value, Tensor) else f"is of type {type(value).__name__}"
        raise FluxError(f"The {name} {found}. Give a float tensor {shape} with values from 0 to 1.")
    return value


def _in_range(values: Tensor, name: str) -> Tensor:
    values = values.detach() if values.requires_grad else values
    values = values.to("cpu", torch.float32)
    low, high = (float(end) for end in torch.aminmax(values))
    if not (low >= -0.5 and high <= 1.5):  # sharpening and resizing nodes overshoot a little
        raise FluxError(f"The {name} has values from {low:g} to {high:g}. Give finite values from 0 to 1.")
    return values


def to_bytes(picture: Tensor) -> np.ndarray:
    """[H, W, 3] in 0..1 as uint8, rounded."""
    return picture.detach().cpu().float().mul(255).round_().clamp_(0, 255).to(torch.uint8).numpy()


def from_bytes(pixels: np.ndarray) -> Tensor:
    """uint8 [H, W, 3] as [1, H, W, 3] in 0..1."""
    return torch.from_numpy(np.divide(pixels, 255, dtype=np.float32, order="C"))[None]


def side_by_side(before: Tensor, after: Tensor) -> Tensor:
    """Two pictures of one height, left and right of a white gap."""
    batch, height, width, _ = before.shape
    return torch.cat([before, before.new_ones(batch, height, max(2, width // 64), 3), after], dim=2)


def as_batch(pictures: list[Tensor]) -> Tensor:
    """Pictures [1, H, W, 3] of one size as a batch. A single one is not copied."""
    return pictures[0] if len(pictures) == 1 else torch.cat(pictures)


def white_on_black(glyph: Tensor, mask: Tensor) -> Tensor:
    """Invert the glyph images [B, h, w, 3] whose ground is light, judged outside the mask [B, H, W]."""
    outside = torch.nn.functional.interpolate(mask.amax(0)[None, None].float(), glyph.shape[1:3])[0, 0] < 0.5
    light = glyph.mean(-1) > 0.5
    ground = light[:, outside.to(light.device)] if outside.float().mean() > 0.05 else light.flatten(1)
    inverted = ground.float().mean(1) > 0.5
    return torch.where(inverted[:, None, None, None], 1 - glyph, glyph) if inverted.any() else glyph
