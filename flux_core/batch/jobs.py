"""One picture's work, and what came of it."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from ..editing import RegionReport
from ..errors import FluxError
from ..options import EditOptions
from ..text.find import Pair
from ..text.ocr import ocr_installed
from ..text.regions import Region, dump_regions

STATUSES = ("failed", "wrong", "not verified", "right")  # the most doubtful first


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError as error:
        raise FluxError(f"Cannot read {path} ({error.strerror}). Check that it is still there.") from error
    return digest.hexdigest()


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

    def recipe(self, weights: str) -> str:
        """Changes with anything that can change the result, and not when rows or folders only move."""
        options = self.options
        font, verify = options.font and file_digest(options.font), options.verify and ocr_installed()
        settings = asdict(options) | {"font": font, "verify": verify}
        parts = [weights, file_digest(self.image), dump_regions(self.regions), self.pairs, settings]
        return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Outcome:
    output: str
    recipe: str = ""
    digest: str = ""  # of the file that was written
    reports: tuple[RegionReport, ...] = ()
    error: str = ""

    @property
    def status(self) -> str:
        return "failed" if self.error else min((report.status for report in self.reports), key=STATUSES.index)


@dataclass(frozen=True)
class Delivery:
    """An outcome with its files, which wait in the staging folder under these names."""

    outcome: Outcome
    picture: str = ""
    preview: str = ""
