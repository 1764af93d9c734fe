"""Where a table's cells may point: inputs beside the table, outputs inside the output folder."""

import os
import posixpath
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..errors import FluxError
from ..picture_files import FORMATS, check_output

STATE, REPORT, CONTACT_SHEET, CONTACT_PAGE = ".fluxscribe", "report.csv", "contact-sheet.png", "contact-sheet.html"
OWN_NAMES = (STATE, REPORT, CONTACT_SHEET, CONTACT_PAGE)
# Refused everywhere, so that a table and its results can move to Windows.
_UNPORTABLE = re.compile(r'[<>:"|?*\x00-\x1f]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)(\.|/|$)', re.I)


def identity(path: str | Path) -> str:
    """Equal for paths that are one file on Windows or a Mac."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def resolved(path: Path) -> Path:
    try:
        return path.resolve()
    except (OSError, ValueError, RuntimeError) as error:
        raise FluxError(f"{str(path)!r:.200} is not a usable path ({error}). Check it.") from error


def inside_root(path: Path, root: Path | None) -> Path:
    """The path with its links resolved, if that lies in `root`."""
    if root is None:
        return resolved(path)
    # By its spelling first: merely resolving a network path makes Windows log in to that host.
    spelt = Path(os.path.normpath(path.absolute()))
    if any(map(spelt.is_relative_to, (root.absolute(), resolved(root)))) and resolved(path).is_relative_to(
        resolved(root)
    ):
        return resolved(path)
    raise FluxError(f"{path.name!r} lies outside the input folder. Copy it there, and give its path from the table.")


def _slashed(cell: str) -> str:
    return cell.strip('"').replace("\\", "/")  # Explorer's "Copy as path" adds the quotation marks


@dataclass(frozen=True)
class Folders:
    table: Path  # the table's folder; this and `output` have their links resolved
    output: Path
    input_root: Path | None

    def source(self, cell: str) -> Path:
        return inside_root(self.table / _slashed(cell), self.input_root)

    def default_output(self, image_cell: str) -> str:
        """The picture's own path, so that a/main.jpg and b/main.jpg stay apart. From elsewhere, only its name."""
        path = Path(os.path.normpath(self.table / _slashed(image_cell)))
        name = PurePosixPath(path.relative_to(self.table).as_posix() if path.is_relative_to(self.table) else path.name)
        return str(name if name.suffix.lower() in FORMATS else f"{name}.png")

    def destination(self, cell: str) -> tuple[str, Path]:
        """A checked path from the output folder, with forward slashes, and the file that it leads to."""
        name = posixpath.normpath(_slashed(cell))
        if re.match(r"/|\.\.(/|$)|[A-Za-z]:/", name):
            raise FluxError(
                f"The output {cell!r:.200} leaves the output folder. Give a name inside it, such as zh/1.png."
            )
        if _UNPORTABLE.search(name) or max(len(part.encode(errors="replace")) for part in name.split("/")) > 240:
            raise FluxError(f"The output {cell!r:.200} cannot be a file name on every system. Give a plainer one.")
        if identity(name.split("/")[0]) in OWN_NAMES:
            raise FluxError(f"The output {cell!r:.200} is a name that the batch itself writes. Choose another.")
        target = self.target(name)
        check_output(self.output / name)
        return name, target

    def target(self, name: str) -> Path:
        path = resolved(self.output / name)
        if not path.is_relative_to(self.output):
            raise FluxError(f"The output {name!r} leaves the output folder through a link. Choose another name.")
        return path
