"""Turn a table into jobs, one a picture, or list everything that is wrong with it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from .. import limits
from ..errors import FluxError
from ..options import EditOptions
from ..picture_files import check_output
from ..text.find import check_pairs
from ..text.spelling import search_form
from .jobs import Job
from .journal import read_journal
from .paths import CONTACT_SHEET, OWN_NAMES, STATE, Folders, identity, inside_root, resolved
from .rows import CheckedRow, RowChecker, seed_of
from .table import read_table

Fault = tuple[int, str]  # a row's number and what is wrong with it


@dataclass(frozen=True)
class BatchPlan:
    folder: Path
    jobs: tuple[Job, ...]


def _conflicts(rows: Sequence[CheckedRow]) -> Iterator[Fault]:
    """What rows with one output must agree on."""
    firsts: dict[object, tuple[int, object]] = {}
    for checked in rows:
        row = checked.row
        claims: list[tuple[object, str, object]] = [
            ("image", "another image", checked.image),
            ("output", "another spelling of its name", checked.output),
            ("caption", "another caption", row.caption or None),
            ("seed", "another seed", seed_of(row.seed) if row.seed else None),
            *((region.polygon, "another text for the same place", region.text) for region in checked.regions),
            *((search_form(old), "another text for the same find", new) for old, new in checked.pairs),
        ]
        for key, what, value in claims:
            if value is not None:
                number, first = firsts.setdefault((what, key), (row.number, value))
                if first != value:
                    cure = "Make them agree, or give each its own output."
                    yield row.number, f"Row {number} has the same output, {checked.output!r}, but {what}. {cure}"
                    break


def _job(rows: Sequence[CheckedRow], options: EditOptions) -> Job:
    first = rows[0]
    regions = tuple(dict.fromkeys(region for checked in rows for region in checked.regions))
    pairs = tuple(check_pairs(pair for checked in rows for pair in checked.pairs))
    caption = next((checked.row.caption for checked in rows if checked.row.caption), options.caption)
    seed = next((seed_of(checked.row.seed) for checked in rows if checked.row.seed), options.seed)
    options = replace(options, caption=caption, seed=seed)
    numbers = tuple(checked.row.number for checked in rows)
    return Job(
        first.output, first.image, first.row.image, first.size[0] * first.size[1], regions, pairs, options, numbers
    )


def _clashes(pictures: dict[str, list[CheckedRow]], inputs: set[str]) -> Iterator[Fault]:
    for name, rows in pictures.items():
        number, output = rows[0].row.number, rows[0].output
        if identity(rows[0].target) in inputs:
            yield number, f"The output {output!r} would replace an input. Choose another output folder or name."
        if (count := sum(len(row.regions) + len(row.pairs) for row in rows)) > limits.REGIONS.most:
            yield number, f"The output {output!r} has {count:,} regions. {limits.REGIONS.cure}"
        if any(str(parent) in pictures for parent in PurePosixPath(name).parents):
            yield number, f"The output {output!r} needs a folder where another row writes a picture. Rename one."


def _check_own_files(folders: Folders, inputs: set[str]) -> None:
    for name in OWN_NAMES:
        if identity(folders.target(name)) in inputs:
            raise FluxError(f"The batch's own {name} would replace an input. Choose another output folder.")


def _refusal(table: Path, faults: list[Fault]) -> FluxError:
    rows_by_fault: dict[str, list[int]] = defaultdict(list)
    for number, fault in sorted(faults, key=lambda fault: fault[0]):
        rows_by_fault[fault].append(number)
    lines = [
        f"Row{'s' if numbers[1:] else ''} {', '.join(map(str, numbers))}: {fault}"
        for fault, numbers in rows_by_fault.items()
    ]
    return FluxError("\n".join([f"Nothing was edited, because {table.name} has faults:", *lines]))


def plan_batch(
    table: str | Path,
    folder: str | Path,
    options: EditOptions,
    input_root: Path | None = None,
    encoding: str | None = None,
) -> BatchPlan:
    """Check every row without loading a model or writing a file. With `input_root`, nothing outside it is read."""
    table = Path(table)
    source = inside_root(table, input_root)
    rows = read_table(source, encoding)
    folders = Folders(resolved(table.absolute().parent), resolved(Path(folder)), input_root)
    check_output(folders.output / CONTACT_SHEET)
    read_journal(folders.output / STATE)
    if options.font:  # a cluster's workers have another current folder
        options = replace(options, font=Path(options.font).absolute())
    checker = RowChecker(folders, options)
    faults: list[Fault] = []
    pictures: dict[str, list[CheckedRow]] = defaultdict(list)
    for row in rows:
        checked = checker.check(row)
        if isinstance(checked, CheckedRow):
            pictures[identity(checked.output)].append(checked)
        else:
            faults += [(row.number, fault) for fault in checked]
    inputs = set(map(identity, [source, *checker.inputs]))
    _check_own_files(folders, inputs)
    faults += _clashes(pictures, inputs)
    faults += [fault for group in pictures.values() for fault in _conflicts(group)]
    if faults:
        raise _refusal(table, faults)
    return BatchPlan(folders.output, tuple(_job(group, options) for group in pictures.values()))
