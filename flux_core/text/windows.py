"""Which part of the picture the model sees for a group of regions, and at which trained size."""

import math
from typing import NamedTuple

from .shapes import PixelBox, common, extent, grown

# Training's sizes near 512, 768 and 1024 squared. It also used their transposes.
_LISTED = (
    ((512, 512), (592, 448), (624, 416), (400, 656), (688, 384), (720, 368), (784, 336)),
    ((768, 768), (880, 672), (944, 624), (592, 992), (1024, 576), (1056, 560), (1088, 544), (1184, 496)),
    ((1024, 1024), (1168, 896), (1264, 832), (800, 1312), (1360, 768), (1392, 752), (1456, 720), (1568, 672)),
)
TRAINED_SIZES = tuple(tuple(dict.fromkeys(size for w, h in tier for size in ((w, h), (h, w)))) for tier in _LISTED)

_LEGIBLE_EM = 32  # pixels that the model needs for the strokes of a Chinese character
_LEAST_SCALE, _MOST_SCALE = 0.5, 4.0  # below the first the pasted edit looks soft; past the second its context does


class Window(NamedTuple):
    box: PixelBox  # it reaches past the picture where the picture is too narrow for the size
    size: tuple[int, int]
    cost: int  # 1, 2 or 4: about its area in pictures of 512 squared
    sharpness: float  # the share of the wanted scale that it gives, up to 1

    @property
    def scale(self) -> float:
        return self.size[0] / extent(self.box)[0]


def choose_window(box: PixelBox, context: int, em: float, width: int, height: int) -> Window:
    """The cheapest window that shows `box` with `context` pixels round it and makes text of size `em` legible."""
    needed = common(grown(box, context), (0, 0, width, height))
    needed_width, needed_height = extent(needed)
    wanted = min(max(_LEGIBLE_EM / em, _LEAST_SCALE), _MOST_SCALE)
    for tier, sizes in enumerate(TRAINED_SIZES):  # noqa: B007
        fits = {size: min(size[0] / needed_width, size[1] / needed_height) for size in sizes}
        if max(fits.values()) >= wanted:
            break
    # Where no size is sharp enough, a tenth of the sharpness is worth giving up to avoid padding.
    least = wanted if max(fits.values()) >= wanted else 0.9 * max(fits.values())
    options: list[tuple[float, float, int, tuple[int, int], float]] = []
    for size in (size for size in sizes if fits[size] >= least):
        # Stay at the picture's own scale if possible, but enlarge a small picture sooner than pad it.
        scale = min(fits[size], max(wanted, 1.0, size[0] / width, size[1] / height))
        shown = min(1, width * scale / size[0]) * min(1, height * scale / size[1])
        options.append(
            (round(1 - shown, 2), round(abs(math.log(scale / max(wanted, 1))), 2), len(options), size, scale)
        )
    *_, size, scale = min(options)
    return Window(_placed(needed, size, scale, width, height), size, 2**tier, min(1.0, scale / wanted))


def whole_window(width: int, height: int) -> Window:
    """The whole picture, padded to the nearest trained size and never stretched."""
    tier = min(range(3), key=lambda i: abs(math.prod(TRAINED_SIZES[i][0]) - width * height))
    size = min(TRAINED_SIZES[tier], key=lambda size: abs(math.log(size[0] * height / (size[1] * width))))
    scale = min(size[0] / width, size[1] / height)
    return Window(_placed((0, 0, width, height), size, scale, width, height), size, 2**tier, 1.0)


def _placed(needed: PixelBox, size: tuple[int, int], scale: float, width: int, height: int) -> PixelBox:
    """Whole pixels, so that cutting and pasting are each other's inverse; centred, then moved into the picture."""
    starts, stops = [], []
    for axis, side in enumerate((width, height)):
        length = round(size[axis] / scale)
        centred = (needed[axis] + needed[axis + 2] - length) // 2
        starts.append(min(max(centred, 0), side - length) if length <= side else (side - length) // 2)
        stops.append(starts[-1] + length)
    return starts[0], starts[1], stops[0], stops[1]
