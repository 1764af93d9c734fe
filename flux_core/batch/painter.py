"""Keep the model busy: one thread reads pictures ahead of it, and another stitches, checks and writes behind it."""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from torch import Tensor

from ..editing import Edit
from ..errors import FluxError
from ..model.prompt import CACHED_PROMPTS
from ..picture_files import PictureFile, read_picture, write_picture
from ..pipeline import Pipeline
from ..text.find import find_text
from ..text.ocr_models import ocr_installed
from ..text.regions import Region
from .contact_sheet import before_and_after
from .file_marks import file_digest, file_stamp
from .jobs import Delivery, Job, Outcome

# A group's prompts are encoded together. Two groups are in memory at a time, as 12 bytes a pixel.
GROUP_PICTURES, GROUP_PIXELS = 32, 48_000_000
FIRST_GROUP = 4  # small, because the model stands idle until it has been read
BACKLOG = 2  # painted pictures that may wait to be checked and written


class _Cancelled(BaseException):
    """Carries a FluxError from the progress callback past the handler for a picture's own faults."""


@dataclass(frozen=True, eq=False)
class _Work:
    job: Job
    outcome: Outcome  # with the recipes alone so far
    source: PictureFile
    regions: list[Region]
    edit: Edit


def take_group(jobs: deque[Job], most: int = GROUP_PICTURES) -> list[Job]:
    group: list[Job] = []
    while jobs and len(group) < most and (not group or sum(job.pixels for job in [*group, jobs[0]]) <= GROUP_PIXELS):
        group.append(jobs.popleft())
    return group


def _by_prompts(works: Sequence[_Work]) -> Iterator[tuple[list[_Work], list[str]]]:
    """Stretches whose prompts fit the pipeline's cache together."""
    stretch: list[_Work] = []
    prompts: dict[str, None] = {}
    for work in works:
        own = dict.fromkeys(crop.prompt for crop in work.edit.pending)
        if stretch and len(prompts | own) > CACHED_PROMPTS:
            yield stretch, list(prompts)
            stretch, prompts = [], {}
        stretch.append(work)
        prompts |= own
    if stretch:
        yield stretch, list(prompts)


@dataclass(frozen=True)
class Painter:
    pipeline: Pipeline
    staging: Path
    deliver: Callable[[Delivery], None]  # called from one background thread
    on_step: Callable[[], None]  # called from the thread that runs the model; it may raise, to stop

    def paint_all(self, jobs: Iterable[Job]) -> None:
        reader, finisher = ThreadPoolExecutor(1, "fluxscribe-read"), ThreadPoolExecutor(1, "fluxscribe-finish")
        try:
            self._run(deque(jobs), reader, finisher)
        except _Cancelled as cancelled:
            raise cancelled.args[0] from None
        finally:
            reader.shutdown(cancel_futures=True)
            finisher.shutdown()  # what has been painted is worth keeping

    def _run(self, jobs: deque[Job], reader: ThreadPoolExecutor, finisher: ThreadPoolExecutor) -> None:
        weights = self.pipeline.fingerprint
        reading = [reader.submit(_open, job, weights) for job in take_group(jobs, FIRST_GROUP)]
        finishing: deque[Future[_Work | None]] = deque()
        retries: list[_Work] = []

        def collect(left: int) -> None:
            while finishing and (len(finishing) > left or finishing[0].done()):
                retries.extend(filter(None, [finishing.popleft().result()]))

        while jobs or reading or finishing or retries:
            opened = [self._wait(future) for future in reading]
            reading = [reader.submit(_open, job, weights) for job in take_group(jobs)]
            finishing += [finisher.submit(self.deliver, Delivery(o)) for o in opened if isinstance(o, Outcome)]
            collect(BACKLOG if opened else 0)
            # Retries have prompts of their own, so they travel with the next group.
            group, retries[:] = retries + [work for work in opened if isinstance(work, _Work)], []
            for stretch, prompts in _by_prompts(group):
                self.pipeline.encode_prompts(prompts)
                for work in stretch:
                    finishing.append(finisher.submit(self._finish, work, self._paint(work)))
                    collect(BACKLOG)

    def _wait(self, future: "Future[_Work | Outcome]") -> "_Work | Outcome":
        self.on_step()
        return future.result()

    def _paint(self, work: _Work) -> list[Tensor] | FluxError:
        def on_step(done: int, total: int) -> None:
            try:
                self.on_step()
            except FluxError as error:
                raise _Cancelled(error) from error

        try:
            return self.pipeline.paint(work.edit, on_step)
        except FluxError as error:
            return error

    def _finish(self, work: _Work, painted: list[Tensor] | FluxError) -> _Work | None:
        """Deliver the picture, or give it back for another attempt."""
        try:
            if isinstance(painted, FluxError):
                raise painted
            work.edit.accept(painted)
            if work.edit.pending:
                return work
            delivery = self._write(work)
        except FluxError as error:
            if getattr(error.__cause__, "errno", None):  # a full or lost disk would fail every picture after this
                raise
            delivery = Delivery(Outcome(work.job.output, error=str(error)))
        self.deliver(delivery)
        return None

    def _write(self, work: _Work) -> Delivery:
        token = secrets.token_hex(8)
        picture, preview = self.staging / f"{token}{Path(work.job.output).suffix}", self.staging / f"{token}-small.jpg"
        write_picture(picture, work.edit.image, like=work.source)
        write_picture(preview, before_and_after(work.source.pixels, work.edit.image, work.regions))
        outcome = replace(work.outcome, digest=file_digest(picture), reports=tuple(work.edit.reports))
        return Delivery(outcome, picture.name, preview.name)


def _open(job: Job, weights: str) -> _Work | Outcome:
    recipe = partial(job.recipe, weights, ocr_installed())
    try:
        quick_recipe = recipe(file_stamp)  # first, so that a change from here on is noticed
        outcome = Outcome(job.output, recipe(file_digest), quick_recipe=quick_recipe)
        source = read_picture(job.image)
        regions = [*job.regions, *(find_text(source.pixels, job.pairs) if job.pairs else ())]
        return _Work(job, outcome, source, regions, Edit(source.pixels, regions, job.options))
    except FluxError as error:
        return Outcome(job.output, error=str(error))
