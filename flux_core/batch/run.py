"""Run a batch in this process."""

from ..options import Progress
from ..pipeline import Pipeline
from .painter import Painter
from .plan import BatchPlan
from .report import BatchResult, conclude
from .store import open_store


def run_batch(plan: BatchPlan, pipeline: Pipeline, progress: Progress | None = None) -> BatchResult:
    """`progress` hears of pictures done, at every sampling step. The model is called on this thread only."""
    pipeline.check_can_edit()
    with open_store(plan) as store:

        def on_step() -> None:
            if progress:
                progress(len(store.outcomes), len(plan.jobs))

        Painter(pipeline, store.staging, store.accept, on_step).paint_all(store.resume(pipeline.fingerprint))
        on_step()
        return conclude(store)
