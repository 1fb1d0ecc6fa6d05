"""Runs the audit's checks on a task's data."""

from collections.abc import Iterator

import pandas as pd

from kevbench.evaluation.audit import crossings
from kevbench.evaluation.audit.findings import Audit, Finding
from kevbench.io.messages import say
from kevbench.runner.records import TaskFacts
from kevbench.runner.task_data import TaskData

_USUAL_SKY_RADIUS_DEG = 1.0
_MOST_LISTED = 100


def audit_of(data: TaskData, with_probes: bool) -> Audit:
    return Audit(data.task.name, list(_findings(data, with_probes)))


def _findings(data: TaskData, with_probes: bool) -> Iterator[Finding]:
    from kevbench.evaluation.audit.giveaways import giveaways
    from kevbench.evaluation.audit.probes import probes

    samples, own = data.samples, data.task.data
    yield from (Finding("note", "data", note) for note in data.notes if with_probes)
    if data.task.caveat:
        yield Finding("note", "known limit", f"{data.task.caveat}. See: kevbench show {data.task.name}")
    yield from crossings.names(samples)
    if data.task.kind == "cluster":
        yield Finding(
            "pass", "clustering", "each episode is clustered alone, and no label reaches the method."
        )
        return
    yield from crossings.duplicates(data.inputs, samples)
    yield from crossings.overlaps(data.inputs, samples)
    yield from crossings.sky_neighbours(samples, own.sky_radius_deg if own else _USUAL_SKY_RADIUS_DEG)
    if isinstance(data.inputs, pd.DataFrame):
        yield from giveaways(data.inputs, samples, own.trust if own else ())
    if with_probes and (isinstance(data.features, pd.DataFrame) or getattr(data.features, "ndim", 0) == 2):
        yield from probes(pd.DataFrame(data.features), samples)


def checked(data: TaskData) -> TaskFacts:
    """Says what was taken from a user's own data, and marks its task if the cheap checks find a leak."""
    facts = TaskFacts(**data.task.model_dump())
    if not data.task.data:
        return facts
    counts, columns = (
        data.samples["label"].value_counts().sort_index(),
        list(getattr(data.inputs, "columns", ())),
    )
    say(
        f"{data.task.name}: {len(data.samples):,} {data.task.inputs} in "
        f"{data.samples['group'].nunique():,} groups and {data.fold_count} folds."
    )
    say(f"  {len(counts)} classes: {', '.join(f'{name} ({count:,})' for name, count in counts.items())}")
    settings = ", ".join(f"{name}={data.settings.get(name)}" for name in ("bin_s", "window_s", "stride_s"))
    say(f"  {len(columns)} features: {', '.join(columns[:_MOST_LISTED])}" if columns else f"  {settings}")
    audit = audit_of(data, with_probes=False)
    for line in (*data.notes, *(finding for finding in audit.findings if finding.level != "pass")):
        say(f"  {line}")
    doubt = f"IN DOUBT: {', '.join(audit.leaks)}" if audit.leaks else ""
    return facts.model_copy(update={"caveat": "; ".join(filter(None, (facts.caveat, doubt)))})
