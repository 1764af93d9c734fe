"""The progress file: a header line, then one JSON line for each file written. A later line replaces an earlier."""

import json
from collections.abc import Iterable
from pathlib import Path

from ..editing import RegionReport
from ..errors import FluxError
from ..picture_files import atomic_path
from .file_marks import reading
from .jobs import STATUSES, Outcome

JOURNAL = "progress.jsonl"
FORMAT = 1


def _entry(line: bytes) -> Outcome | None:
    try:
        fields = json.loads(line)
        reports = tuple(RegionReport(**report) for report in fields["reports"])
        outcome = Outcome(**fields | {"output": str(fields["output"]), "reports": reports})
    except (ValueError, TypeError, KeyError):
        return None  # torn by a kill: that picture is simply done again
    return outcome if all(report.status in STATUSES for report in reports) else None


def _line(outcome: Outcome) -> bytes:
    return json.dumps(outcome, default=vars).encode() + b"\n"


def read_journal(folder: Path) -> dict[str, Outcome]:
    path = folder / JOURNAL
    with reading(path):  # progress that is only out of reach must not be taken for none, and written over
        data = path.read_bytes() if path.exists() else b""
    try:
        header, *lines = data.splitlines()
        version = json.loads(header)["format"]
    except (ValueError, TypeError, KeyError):
        return {}
    if version != FORMAT:
        raise FluxError(
            f"{path} has format {version!r:.20}, and this Fluxscribe reads format {FORMAT}. "
            "Update Fluxscribe, or choose another output folder."
        )
    return {outcome.output: outcome for outcome in map(_entry, lines) if outcome}


def rewrite_journal(folder: Path, outcomes: Iterable[Outcome]) -> None:
    with atomic_path(folder / JOURNAL) as path:
        path.write_bytes(json.dumps({"format": FORMAT}).encode() + b"\n" + b"".join(map(_line, outcomes)))


def append_to_journal(folder: Path, outcome: Outcome) -> None:
    with (folder / JOURNAL).open("ab") as file:
        file.write(_line(outcome))
