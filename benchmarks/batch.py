"""The batch's own costs: python -m benchmarks.batch {check,run} [--rows N] [--steps N]."""

import argparse
import csv
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import openpyxl

from flux_core import FluxError, Pipeline, limits
from flux_core.batch import plan_batch, run_batch
from flux_core.options import EditOptions
from flux_core.picture_files import write_picture

from .ocr_scenes import random_poster


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - start:.2f} s")


def write_table(path: Path, rows: list[list[str]]) -> Path:
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return path
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(path)
    return path


def measure_checking(folder: Path, count: int) -> None:
    """Every row has a picture file, a box and a text of its own, so that no cache helps."""
    write_picture(folder / "poster.jpg", random_poster(0).image)
    rows = [["image", "box", "text"]]
    for index in range(count):
        shutil.copy(folder / "poster.jpg", folder / f"{index}.jpg")
        rows.append([f"{index}.jpg", f"{index % 100} {index // 100 % 400} 300 60", f"特价 ¥{index}"])
    for suffix in (".csv", ".xlsx"):
        table = write_table(folder / f"table{suffix}", rows)
        with timed(f"checking {count:,} rows of {suffix}"):
            plan_batch(table, folder / "out", EditOptions())
        table = write_table(folder / f"long{suffix}", rows + rows[1:2] * limits.TABLE_ROWS.most)
        with timed(f"refusing a {suffix} past the row limit"), suppress(FluxError):
            plan_batch(table, folder / "out", EditOptions())


def run_timed(table: Path, folder: Path, steps: int) -> None:
    pipeline, inside = Pipeline.demo(), []

    def counted(call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = call(*arguments)
            inside.append(time.perf_counter() - start)
            return result

        return run

    for name in ("encode_prompt", "encode", "sample", "decode"):
        setattr(pipeline.backend, name, counted(getattr(pipeline.backend, name)))
    start = time.perf_counter()
    print(run_batch(plan_batch(table, folder, EditOptions(steps=steps)), pipeline).summary)
    whole = time.perf_counter() - start
    print(f"{whole:.1f} s, of which {whole - sum(inside):.1f} s ({1 - sum(inside) / whole:.1%}) outside the model")


def measure_running(folder: Path, count: int, steps: int) -> None:
    """Find and replace with the miniature: once in one go, and once killed halfway and resumed."""
    rows = [["image", "find", "text"]]
    for index in range(count):
        poster = random_poster(20_000 + index)
        write_picture(folder / f"p{index}.png", poster.image)
        rows.append([f"p{index}.png", poster.old, poster.new])
    table, whole, resumed = write_table(folder / "table.csv", rows), folder / "whole", folder / "resumed"
    run_timed(table, whole, steps)
    doomed = multiprocessing.get_context("spawn").Process(target=run_timed, args=(table, resumed, steps))
    doomed.start()
    while doomed.is_alive() and len(list(resumed.glob("p*.png"))) < count // 2:
        time.sleep(0.3)
    doomed.kill()
    doomed.join()
    run_timed(table, resumed, steps)
    files = [{path.name: path.read_bytes() for path in side.glob("[!.]*")} for side in (whole, resumed)]
    print(f"{len(files[0])} files; identical after the kill: {files[0] == files[1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["check", "run"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--steps", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "check":
            measure_checking(Path(folder), arguments.rows or 10_000)
        else:
            measure_running(Path(folder), arguments.rows or 200, arguments.steps)


if __name__ == "__main__":
    main()
