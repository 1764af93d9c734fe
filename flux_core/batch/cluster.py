"""Run a batch on Ray, one worker a GPU. Workers paint into the staging folder; this process alone publishes."""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ..errors import FluxError
from ..options import Progress, check_number
from ..pipeline import Pipeline
from .jobs import Delivery, Job, Outcome
from .painter import GROUP_PICTURES, Painter, take_group
from .plan import BatchPlan
from .ray_session import ray_session
from .report import BatchResult, conclude
from .store import Store, open_store

MOST_DEATHS = 3  # of workers over one picture, or in a row while loading
MOST_WORKERS = 1024
POLL_SECONDS = 0.2
_log = logging.getLogger(__name__)


class _Worker:
    """Lives in a Ray actor. `take` runs on a second thread while `paint` works."""

    def __init__(self) -> None:
        self._deliveries: deque[Delivery] = deque()

    def load(self, load: Callable[[], Pipeline], staging: Path, threads: int) -> str:
        if not staging.is_dir():
            raise FluxError(
                f"A worker cannot see {staging.parents[1]}. Put the files on a disk that all machines share."
            )
        torch.set_num_threads(threads)  # a CPU sums in another order with another number of threads
        pipeline = load()
        pipeline.check_can_edit()
        self._painter = Painter(pipeline, staging, self._deliveries.append, lambda: None)
        return pipeline.fingerprint

    def paint(self, jobs: list[Job]) -> None:
        self._painter.paint_all(jobs)

    def take(self) -> list[Delivery]:
        return [self._deliveries.popleft() for _ in range(len(self._deliveries))]


@dataclass
class _Seat:
    actor: Any
    call: Any  # the load or paint under way, if any
    loaded: bool = False
    jobs: list[Job] = field(default_factory=list)
    failed_loads: int = 0


class _Crew:
    def __init__(self, ray: ModuleType, store: Store, load: Callable[[], Pipeline], workers: int, gpus: int) -> None:
        self._ray, self._store, self._load = ray, store, load
        self._actors = ray.remote(num_cpus=0, num_gpus=gpus, max_concurrency=2)(_Worker)
        self._weights: str | None = None
        self._waiting: deque[Job] = deque()
        self._deaths: Counter[str] = Counter()
        self._seats = [self._hire() for _ in range(workers)]

    def _hire(self, failed_loads: int = 0) -> _Seat:
        actor = self._actors.remote()
        call = actor.load.remote(self._load, self._store.staging, torch.get_num_threads())
        return _Seat(actor, call, failed_loads=failed_loads)

    def work(self, progress: Progress | None) -> None:
        total = len(self._store.plan.jobs)
        try:
            while len(self._store.outcomes) < total:
                self._ray.wait([seat.call for seat in self._seats if seat.call], timeout=POLL_SECONDS)
                self._seats = [self._attend(seat) for seat in self._seats]
                if progress:
                    progress(len(self._store.outcomes), total)
        finally:
            for seat in self._seats:
                self._ray.kill(seat.actor)

    def _attend(self, seat: _Seat) -> _Seat:
        ray = self._ray
        try:
            over = seat.call and ray.wait([seat.call], timeout=0)[0]
            for delivery in ray.get(seat.actor.take.remote()) if seat.jobs else ():
                self._store.accept(delivery)
            if over:
                answer = ray.get(seat.call)
                if not seat.loaded:
                    self._note_weights(answer)
                seat = _Seat(seat.actor, None, loaded=True)
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
            return self._replace(seat, error)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from (None if isinstance(error.cause, FluxError) else error)
        if seat.call is None and self._waiting:
            seat.jobs = self._share()
            seat.call = seat.actor.paint.remote(seat.jobs)
        return seat

    def _note_weights(self, weights: str) -> None:
        if self._weights is None:
            self._weights = weights
            self._waiting.extend(self._store.resume(weights))
        elif weights != self._weights:
            raise FluxError("The workers loaded different weights. Give every machine the same model files.")

    def _share(self) -> list[Job]:
        """Shares shrink towards the end, so that all workers finish together. A suspect picture goes alone."""
        most = min(GROUP_PICTURES, math.ceil(len(self._waiting) / (2 * len(self._seats))))
        return take_group(self._waiting, 1 if self._deaths[self._waiting[0].output] else most)

    def _replace(self, seat: _Seat, error: Exception) -> _Seat:
        _log.warning("A worker died. Another takes over its pictures.")
        self._ray.kill(seat.actor)
        if not seat.loaded and seat.failed_loads + 1 >= MOST_DEATHS:
            raise FluxError(f"Workers keep dying while they load the model. Try fewer workers. Ray says: {error}")
        for job in reversed([job for job in seat.jobs if job.output not in self._store.outcomes]):
            self._deaths[job.output] += 1
            if self._deaths[job.output] < MOST_DEATHS:
                self._waiting.appendleft(job)
            else:
                reason = f"{MOST_DEATHS} workers died on this picture, perhaps for lack of memory. Try it by itself."
                self._store.accept(Delivery(Outcome(job.output, error=reason)))
        return self._hire(0 if seat.loaded else seat.failed_loads + 1)


def run_on_ray(
    plan: BatchPlan,
    load: Callable[[], Pipeline],
    workers: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> BatchResult:
    """Each worker calls `load` once. Without `address`, Ray is started here; without `workers`, each GPU gets one."""
    if workers is not None:
        check_number("workers", workers, 1, MOST_WORKERS, whole=True)
    with open_store(plan) as store:
        with ray_session(address) as ray:
            gpus = int(ray.cluster_resources().get("GPU", 0))
            if workers and 0 < gpus < workers:
                raise FluxError(f"{workers} workers need a GPU each, and there are {gpus}. Ask for {gpus} or fewer.")
            if not gpus:
                _log.warning("Ray sees no GPU, so the workers run on the CPU.")
            _Crew(ray, store, load, min(workers or gpus or 1, len(plan.jobs)), min(gpus, 1)).work(progress)
        return conclude(store)
