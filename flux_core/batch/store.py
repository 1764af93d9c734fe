"""The output folder while a batch runs. Only this module moves files into it, whoever painted them."""

import hashlib
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import compress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import FluxError
from ..text.ocr_models import ocr_installed
from .file_marks import file_digest, file_stamp
from .jobs import Delivery, Job, Outcome
from .journal import append_to_journal, read_journal, rewrite_journal
from .paths import STATE
from .plan import BatchPlan


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FluxError(f"Cannot write {path} ({error.strerror}). Close it or make room, and run again.") from error


class Store:
    def __init__(self, plan: BatchPlan) -> None:
        self.plan = plan
        self.outcomes: dict[str, Outcome] = {}
        self.resumed = 0
        self.set_aside: list[Path] = []
        self._state = plan.folder / STATE
        self.staging, self._previews = self._state / "staging", self._state / "previews"
        self._written = read_journal(self._state)
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir(exist_ok=True)
        self._previews.mkdir(exist_ok=True)

    def preview(self, output: str) -> Path:
        return self._previews / f"{hashlib.sha256(output.encode()).hexdigest()[:20]}.jpg"

    def resume(self, weights: str) -> list[Job]:
        """Take over what earlier runs made, and give the jobs that are left."""
        has_ocr, digest = ocr_installed(), cache(file_digest)  # many jobs may share a picture, and all share the font
        touched: dict[str, Outcome] = {}
        for job in self.plan.jobs:
            if earlier := self._written.get(job.output):
                with suppress(FluxError):
                    stamp = file_stamp(self.plan.folder / job.output)
                    now = replace(earlier, quick_recipe=job.recipe(weights, has_ocr, file_stamp), stamp=stamp)
                    (self.outcomes if now == earlier else touched)[job.output] = now

        def is_same(job: Job) -> bool:
            with suppress(FluxError):
                return touched[job.output].recipe == job.recipe(weights, has_ocr, digest) and self._is_ours(job.output)
            return False

        doubtful = [job for job in self.plan.jobs if job.output in touched]
        with ThreadPoolExecutor(4) as pool:
            self.outcomes |= {
                job.output: touched[job.output] for job in compress(doubtful, pool.map(is_same, doubtful))
            }
        self.resumed = len(self.outcomes)
        self._written |= self.outcomes
        rewrite_journal(self._state, self._written.values())
        return [job for job in self.plan.jobs if job.output not in self.outcomes]

    def accept(self, delivery: Delivery) -> None:
        """A file that cannot be moved, as when a viewer holds it, fails its own picture only."""
        outcome = delivery.outcome
        try:
            if not outcome.error:
                self.publish(self.staging / delivery.picture, outcome, self.staging / delivery.preview)
            elif self._is_ours(outcome.output):  # it shows what the row said before, and must not pass for the result
                self._set_aside(self.plan.folder / outcome.output)
        except FluxError as error:
            earlier_fault = f"{outcome.error} Its old result is still there. " if outcome.error else ""
            outcome = Outcome(outcome.output, error=f"{earlier_fault}{error}")
        self.outcomes[outcome.output] = outcome

    def publish(self, staged: Path, outcome: Outcome, preview: Path | None = None) -> None:
        """Move a finished file to its name. What is there is kept, unless the batch itself wrote it."""
        target, earlier = self.plan.folder / outcome.output, self._written.get(outcome.output)
        with writing(target):
            present = file_digest(target) if target.is_file() else None
            if present == outcome.digest:
                staged.unlink()  # the same file is there, and may be open
            else:
                if present and not (earlier and present == earlier.digest):
                    self._set_aside(target)
                target.parent.mkdir(parents=True, exist_ok=True)
                staged.replace(target)
            if preview:
                preview.replace(self.preview(outcome.output))
            outcome = replace(outcome, stamp=file_stamp(target))
            append_to_journal(self._state, outcome)
        self._written[outcome.output] = outcome

    def _is_ours(self, output: str) -> bool:
        target, earlier = self.plan.folder / output, self._written.get(output)
        return bool(earlier and target.is_file() and file_digest(target) == earlier.digest)

    def _set_aside(self, path: Path) -> None:
        with writing(path):
            self.set_aside.append(path.replace(path.with_name(f"{path.name}.{file_digest(path)[:8]}.bak")))


@contextmanager
def open_store(plan: BatchPlan) -> Iterator[Store]:
    lock = FileLock(plan.folder / STATE / "lock", timeout=0)
    with writing(plan.folder):
        (plan.folder / STATE).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise FluxError(f"Another batch is writing to {plan.folder}. Wait, or choose another folder.") from error
    try:
        store = Store(plan)
        yield store
        shutil.rmtree(store.staging, ignore_errors=True)
    finally:
        lock.release()
