"""Edit many pictures from a table: check every row, paint, resume after a kill, and report."""

from .cluster import run_on_ray
from .plan import BatchPlan, plan_batch
from .report import BatchResult
from .run import run_batch

__all__ = ["BatchPlan", "BatchResult", "plan_batch", "run_batch", "run_on_ray"]
