"""The output folder while a batch runs. Only this module moves files into it, whoever painted them."""

import hashlib
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import FluxError
from .jobs import Delivery, Job, Outcome, file_digest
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
        self.staging = self._state / "staging"
        self._written = read_journal(self._state)
        rewrite_journal(self._state, self._written.values())
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir(exist_ok=True)
        (self._state / "previews").mkdir(exist_ok=True)

    def preview(self, output: str) -> Path:
        return self._state / "previews" / f"{hashlib.sha256(output.encode()).hexdigest()[:20]}.jpg"

    def resume(self, weights: str) -> list[Job]:
        """Take over what earlier runs made, and give the jobs that are left."""

        def is_done(job: Job) -> bool:
            earlier = self._written.get(job.output)
            with suppress(FluxError):
                return bool(earlier and earlier.recipe == job.recipe(weights) and self._is_ours(job.output))
            return False

        with ThreadPoolExecutor(4) as pool:
            marks = list(pool.map(is_done, self.plan.jobs))
        done = [job.output for job, mark in zip(self.plan.jobs, marks, strict=True) if mark]
        self.outcomes, self.resumed = {output: self._written[output] for output in done}, len(done)
        return [job for job in self.plan.jobs if job.output not in self.outcomes]

    def accept(self, delivery: Delivery) -> None:
        outcome = delivery.outcome
        if not outcome.error:
            with writing(self._state):
                (self.staging / delivery.preview).replace(self.preview(outcome.output))
            try:
                self.publish(self.staging / delivery.picture, outcome)
            except FluxError as error:
                outcome = Outcome(outcome.output, error=str(error))
        elif self._is_ours(outcome.output):  # it shows what the row said before, and must not pass for the result
            self._set_aside(self.plan.folder / outcome.output)
        self.outcomes[outcome.output] = outcome

    def publish(self, staged: Path, outcome: Outcome) -> Path:
        """Move a finished file to its name. What is there is kept, unless the batch itself wrote it."""
        target = self.plan.folder / outcome.output
        with writing(target):
            if target.is_file() and not self._is_ours(outcome.output) and file_digest(target) != outcome.digest:
                self._set_aside(target)
            target.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(target)
            append_to_journal(self._state, outcome)
        self._written[outcome.output] = outcome
        return target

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
