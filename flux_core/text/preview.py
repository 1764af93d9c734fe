"""A picture that shows which text goes where, before any model runs."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor

from ..errors import FluxError
from ..pictures import from_bytes, to_bytes
from .crops import Crop
from .fonts import faces_for
from .frames import frame
from .glyphs import glyph_overlay, scaling
from .layout import lay_out_all
from .regions import Region
from .shapes import rings

_LONGEST_SIDE = 1280
_COLOURS = ((255, 196, 0), (0, 208, 255), (255, 112, 176), (112, 232, 96), (255, 136, 56), (184, 152, 255))


def numbered_preview(
    image: Tensor, regions: Sequence[Region], font: Path | None = None, crops: Sequence[Crop] = ()
) -> Tensor:
    """`image` [1, H, W, 3], at most 1280 px long, with each region's outline, number and text, and the crops."""
    _, height, width, _ = image.shape
    drawable = [region for region in regions if _can_draw(width, height, region, font)]
    ink = glyph_overlay(width, height, drawable, font, _LONGEST_SIDE)
    size = ink.shape[1], ink.shape[0]
    to_preview = scaling(size[0] / width, size[1] / height)

    def placed(points: np.ndarray) -> np.ndarray:
        return np.rint(cv2.perspectiveTransform(points[None].astype(np.float64), to_preview)[0]).astype(np.int32)

    canvas = to_bytes(image.new_tensor(cv2.resize(image[0].float().numpy(), size, interpolation=cv2.INTER_AREA)))
    for crop in crops:
        start, stop = placed(np.array(crop.inside).reshape(2, 2) - [[0], [1]]).tolist()
        cv2.rectangle(canvas, start, stop, (0, 0, 0), 3)
        cv2.rectangle(canvas, start, stop, (255, 255, 255), 1)
    outlines = [[placed(ring) for ring in rings(region)] for region in regions]
    shade = np.zeros_like(ink)
    for outline in outlines:
        cv2.fillPoly(shade, outline, (1,))
    canvas[shade > 0] //= 4
    canvas = np.maximum(canvas, ink[..., None])
    for index, outline in enumerate(outlines):
        cv2.polylines(canvas, outline, True, _COLOURS[index % len(_COLOURS)], 2, cv2.LINE_AA)
    for index, region in enumerate(regions):
        _badge(canvas, index + 1, placed(frame(region))[0], _COLOURS[index % len(_COLOURS)])
    return from_bytes(canvas)


def _can_draw(width: int, height: int, region: Region, font: Path | None) -> bool:
    """Found text may be too small or hold an emoji. It is outlined all the same, and refused only if it is edited."""
    try:
        return bool(lay_out_all(width, height, [region], faces_for(font)))
    except FluxError:
        return False


def _badge(canvas: np.ndarray, number: int, corner: np.ndarray, colour: tuple[int, int, int]) -> None:
    """The number, just off the text's top-left corner where the picture has room."""
    height, width = canvas.shape[:2]
    scale = max(0.5, max(width, height) / 1600)
    (text_width, text_height), _ = cv2.getTextSize(str(number), cv2.FONT_HERSHEY_DUPLEX, scale, 1)
    x = max(0, min(int(corner[0]) - text_width - 8, width - text_width - 8))
    y = max(0, min(int(corner[1]) - 4, height - text_height - 8))
    cv2.rectangle(canvas, (x, y), (x + text_width + 8, y + text_height + 8), colour, cv2.FILLED)
    cv2.putText(
        canvas, str(number), (x + 4, y + text_height + 4), cv2.FONT_HERSHEY_DUPLEX, scale, (0, 0, 0), 1, cv2.LINE_AA
    )
