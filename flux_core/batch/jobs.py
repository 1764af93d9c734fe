"""One picture's work, and what came of it."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..editing import RegionReport
from ..options import EditOptions
from ..text.find import Pair
from ..text.regions import Region, dump_regions

STATUSES = ("failed", "wrong", "not verified", "right")  # the most doubtful first


@dataclass(frozen=True)
class Job:
    output: str  # from the output folder, with forward slashes
    image: Path
    image_cell: str
    pixels: int
    regions: tuple[Region, ...]
    pairs: tuple[Pair, ...]
    options: EditOptions
    rows: tuple[int, ...]

    def recipe(self, weights: str, has_ocr: bool, mark: Callable[[Path], str]) -> str:
        """Changes with anything that can change the result. `mark` stands in for a file: its digest, or its stamp."""
        options = self.options
        font, verify = options.font and mark(options.font), options.verify and has_ocr
        settings = vars(options) | {"font": font, "verify": verify}
        parts = [weights, mark(self.image), dump_regions(self.regions), self.pairs, settings]
        return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Outcome:
    output: str
    recipe: str = ""
    digest: str = ""  # of the file that was written
    reports: tuple[RegionReport, ...] = ()
    error: str = ""
    # The recipe and the digest again, from stamps. While these hold, no picture needs to be read to resume.
    quick_recipe: str = ""
    stamp: str = ""

    @property
    def status(self) -> str:
        return "failed" if self.error else min((report.status for report in self.reports), key=STATUSES.index)


@dataclass(frozen=True)
class Delivery:
    """An outcome with its files, which wait in the staging folder under these names."""

    outcome: Outcome
    picture: str = ""
    preview: str = ""
