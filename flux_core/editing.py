"""The course of one picture's edit: crop, have the crops painted, stitch, read back, and retry what is wrong.

No model is called here, so a batch can do this work on other threads while the GPU paints.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from .errors import FluxError
from .options import MAX_SEED, EditOptions
from .text.crops import CropInput, cut_crop, plan_crops
from .text.ocr import Reading, read_back
from .text.ocr_models import ocr_installed
from .text.regions import Region
from .text.stitch import stitch

_UNREAD = Reading("", "not verified", 0.0)


@dataclass(frozen=True)
class RegionReport:
    asked: str
    read: str
    status: str  # "right", "wrong" or "not verified"
    seed: int  # of the attempt that was kept
    attempts: int  # made in all

    def __str__(self) -> str:
        read = "" if self.status == "not verified" else f", read {self.read!r}"
        tries = f", best of {self.attempts} attempts" if self.attempts > 1 else ""
        return f"{self.status}: asked {self.asked!r}{read}, seed {self.seed}{tries}"


@dataclass(frozen=True)
class EditResult:
    image: Tensor  # [B, H, W, 3]
    reports: list[RegionReport]  # picture by picture, in the order of the regions

    @property
    def summary(self) -> str:
        return "\n".join(f"{number}. {report}" for number, report in enumerate(self.reports, 1))


class Edit:
    """While `pending` is not empty, paint its crops with `seed` and give them to `accept`."""

    def __init__(self, image: Tensor, regions: Sequence[Region], options: EditOptions) -> None:
        if not isinstance(regions, Sequence):
            raise FluxError(f"The regions are of type {type(regions).__name__}. Give a list of Region.")
        self.image, self.options = image, options
        self.pending: list[CropInput] = []
        self._regions = list(regions)
        self._attempt = 0
        self._best: dict[int, tuple[float, RegionReport]] = {}
        self._plan(list(range(len(self._regions))))

    @property
    def seed(self) -> int:
        return (self.options.seed + self._attempt) % (MAX_SEED + 1)

    @property
    def reports(self) -> list[RegionReport]:
        return [self._best[index][1] for index in sorted(self._best)]

    def accept(self, painted: Sequence[Tensor]) -> None:
        candidate = self._stitched(painted, self._open)
        verify = self.options.verify and ocr_installed()
        improved = []
        for index in self._open:
            region = self._regions[index]
            reading = read_back(candidate, region) if verify else _UNREAD
            if index not in self._best or reading.score > self._best[index][0]:
                self._best[index] = reading.score, RegionReport(region.text, reading.text, reading.status, self.seed, 0)
                improved.append(index)
            score, report = self._best[index]
            self._best[index] = score, replace(report, attempts=self._attempt + 1)
        if improved:
            self.image = candidate if improved == self._open else self._stitched(painted, improved)

        self._attempt += 1
        wrong = [index for index in self._open if self._best[index][1].status == "wrong"]
        self.pending = []
        if wrong and self._attempt < self.options.attempts:
            self._plan(wrong)

    def _plan(self, indices: list[int]) -> None:
        options, (height, width) = self.options, self.image.shape[1:3]
        crops = plan_crops(width, height, [self._regions[i] for i in indices], options.crop_mode, options.font)
        self._open = indices
        self._crops = [replace(crop, regions=tuple(indices[i] for i in crop.regions)) for crop in crops]
        self.pending = [
            cut_crop(self.image, crop, self._regions, options.caption, options.font) for crop in self._crops
        ]

    def _stitched(self, painted: Sequence[Tensor], only: list[int]) -> Tensor:
        options = self.options
        return stitch(self.image, self._regions, self._crops, painted, options.feather, options.colour_match, only)
