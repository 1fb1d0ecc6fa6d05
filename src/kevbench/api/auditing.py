"""Looking for leaks in a task or in a user's own data."""

from collections.abc import Mapping, Sequence

from kevbench.api.own_data import Data, one_task
from kevbench.evaluation.audit.findings import Audit
from kevbench.runner.auditing import audit_of
from kevbench.runner.task_data import TaskData
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Reference, find
from kevbench.specs.task import TaskSpec


def audit(
    task: Reference | None = None,
    *,
    data: "Data | None" = None,
    label: str | None = None,
    group: str | None = None,
    drop: str | Sequence[str] = (),
    settings: Mapping[str, Scalar] | None = None,
) -> Audit:
    """Every check, on a task or on a table as `run` takes it. `leaks` is empty if it passes."""
    with one_task(task, data, label, group, drop, settings) as reference:
        spec = find(TaskSpec, reference)
        return audit_of(TaskData(spec, spec.resolve(settings or {})), with_probes=True)
