"""What a batch ends with: a table, a contact sheet as a picture and as a page, and a few lines of summary."""

import csv
import html
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from ..errors import FluxError
from ..picture_files import write_picture
from .contact_sheet import Tile, contact_sheet
from .file_marks import file_digest
from .jobs import STATUSES, Job, Outcome
from .paths import CONTACT_PAGE, CONTACT_SHEET, REPORT
from .store import Store, writing

LISTED = 10
_FORMULA_STARTS = tuple("=+-@＝＋－＠\t\r\n")
_PAGE = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="script-src 'none'">
<title>Fluxscribe contact sheet</title>
<style>
body { display: flex; flex-wrap: wrap; gap: 20px; font: 15px sans-serif; }
figure { width: 570px; margin: 0; padding-top: 6px; border-top: 5px solid; }
figcaption { color: #111; white-space: pre-wrap; overflow-wrap: anywhere; }
</style>
"""


@dataclass(frozen=True)
class BatchResult:
    failed: int
    summary: str
    report: Path
    contact_sheet: Path
    outcomes: tuple[Outcome, ...]  # the doubtful first, then in the table's order


def _as_text(cell: object) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if str(cell).lstrip(" ").startswith(_FORMULA_STARTS) else str(cell)


def _table(results: Sequence[tuple[Job, Outcome]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["status", "output", "image", "rows", "asked", "read", "seed", "attempts", "error"])
    for job, outcome in results:
        picture = (job.output, job.image_cell, " ".join(map(str, job.rows)))
        for r in outcome.reports:
            writer.writerow(map(_as_text, (r.status, *picture, r.asked, r.read, r.seed, r.attempts, "")))
        if outcome.error:
            asked = "\n".join([region.text for region in job.regions] + [new for _, new in job.pairs])
            writer.writerow(map(_as_text, ("failed", *picture, asked, "", "", "", outcome.error)))
    return text.getvalue().encode("utf-8-sig", "replace")  # without the mark, Excel takes it for the local encoding


def _tile(job: Job, outcome: Outcome, store: Store) -> Tile:
    reports = sorted(outcome.reports, key=lambda report: STATUSES.index(report.status))
    title = f"{job.output} (row{'s' if job.rows[1:] else ''} {', '.join(map(str, job.rows))})"
    if outcome.error:
        return Tile(outcome.status, title, (f"failed: {outcome.error}",), None)
    return Tile(outcome.status, title, tuple(map(str, reports)), store.preview(job.output))


def _figures(tiles: Sequence[Tile], outputs: Sequence[str], folder: Path) -> Iterator[str]:
    for tile, output in zip(tiles, outputs, strict=True):
        picture = ""
        if tile.preview:
            source = quote(tile.preview.relative_to(folder).as_posix())
            picture = f'<a href="{quote(output)}"><img src="{source}" loading="lazy" alt="before and after"></a>'
        caption = f"<b>{html.escape(tile.title)}</b>\n" + html.escape("\n".join(tile.notes))
        yield f'<figure style="color: rgb{tile.colour}">{picture}<figcaption>{caption}</figcaption></figure>\n'


def _summary(tiles: Sequence[Tile], store: Store) -> list[str]:
    counts = Counter(tile.status for tile in tiles)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in reversed(STATUSES) if counts[status])
    lines = [f"{len(tiles):,} picture{'s' if tiles[1:] else ''} in {store.plan.folder}: {tally}."]
    if store.resumed:
        lines.append(f"Already done, and kept: {store.resumed:,}.")
    if erased := sum(not report.asked for outcome in store.outcomes.values() for report in outcome.reports):
        lines.append(f"Regions erased because their text is empty: {erased:,}.")
    if store.set_aside:
        lines.append(f"Earlier files in the way, renamed like {store.set_aside[0].name}: {len(store.set_aside):,}.")
    doubtful = [f"{tile.title} {tile.notes[0]}" for tile in tiles if tile.status in ("failed", "wrong")]
    more = [f"and {len(doubtful) - LISTED:,} more"] if doubtful[LISTED:] else []
    return [*lines, *doubtful[:LISTED], *more]


def _publish_reports(store: Store) -> list[str]:
    """Why any of them could not be written. Excel holds an open report, and that must not keep back the others."""
    faults = []
    for name in (REPORT, CONTACT_SHEET, CONTACT_PAGE):
        try:
            store.publish(store.staging / name, Outcome(name, digest=file_digest(store.staging / name)))
        except FluxError as error:
            faults.append(str(error))
    return faults


def conclude(store: Store) -> BatchResult:
    results = [(job, store.outcomes[job.output]) for job in store.plan.jobs]
    results.sort(key=lambda result: STATUSES.index(result[1].status))
    tiles = [_tile(job, outcome, store) for job, outcome in results]
    page = _PAGE + "".join(_figures(tiles, [job.output for job, _ in results], store.plan.folder))
    with writing(store.staging):
        (store.staging / REPORT).write_bytes(_table(results))
        (store.staging / CONTACT_PAGE).write_bytes(page.encode(errors="replace"))
    write_picture(store.staging / CONTACT_SHEET, contact_sheet(tiles))
    if faults := _publish_reports(store):
        raise FluxError("\n".join([*_summary(tiles, store), *faults]))
    summary = "\n".join([*_summary(tiles, store), f"See {REPORT} and {CONTACT_PAGE} there."])
    folder, outcomes = store.plan.folder, tuple(outcome for _, outcome in results)
    failed = sum(bool(outcome.error) for outcome in outcomes)
    return BatchResult(failed, summary, folder / REPORT, folder / CONTACT_SHEET, outcomes)
