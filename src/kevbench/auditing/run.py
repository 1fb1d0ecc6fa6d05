"""Runs the audit's checks on a task's data."""

import logging
from collections.abc import Iterator

import pandas as pd

from kevbench.auditing import fold_overlap
from kevbench.auditing.findings import Audit, Finding
from kevbench.protocol.task_data import TaskData
from kevbench.store.records import TaskFacts

logger = logging.getLogger(__name__)

_USUAL_SKY_RADIUS_DEG = 1.0
_MOST_LISTED = 100


def audit_of(data: TaskData, with_probes: bool) -> Audit:
    return Audit(data.task.name, list(_findings(data, with_probes)))


def _findings(data: TaskData, with_probes: bool) -> Iterator[Finding]:
    from kevbench.auditing.probes import probes
    from kevbench.auditing.target_leakage import target_leakage

    samples, own = data.samples, data.task.data
    yield from (Finding("note", "data", note) for note in data.notes if with_probes)
    if data.task.caveat:
        yield Finding("note", "known limit", f"{data.task.caveat}. See: kevbench show {data.task.name}")
    yield from fold_overlap.names(samples)
    if data.task.kind == "cluster":
        yield Finding(
            "pass", "clustering", "each episode is clustered alone, and no label reaches the method."
        )
        return
    yield from fold_overlap.duplicates(data.inputs, samples)
    yield from fold_overlap.overlaps(data.inputs, samples)
    yield from fold_overlap.sky_neighbours(samples, own.sky_radius_deg if own else _USUAL_SKY_RADIUS_DEG)
    if isinstance(data.inputs, pd.DataFrame):
        yield from target_leakage(data.inputs, samples, own.trust if own else ())
    if with_probes and (isinstance(data.features, pd.DataFrame) or getattr(data.features, "ndim", 0) == 2):
        yield from probes(pd.DataFrame(data.features), samples)


def summarise_and_audit(data: TaskData) -> TaskFacts:
    """Says what was taken from a user's own data, and marks its task if the cheap checks find a leak."""
    facts = TaskFacts(**data.task.model_dump())
    if not data.task.data:
        return facts
    counts, columns = (
        data.samples["label"].value_counts().sort_index(),
        list(getattr(data.inputs, "columns", ())),
    )
    logger.info(
        f"{data.task.name}: {len(data.samples):,} {data.task.inputs} in "
        f"{data.samples['group'].nunique():,} groups and {data.fold_count} folds."
    )
    logger.info(
        f"  {len(counts)} classes: {', '.join(f'{name} ({count:,})' for name, count in counts.items())}"
    )
    settings = ", ".join(f"{name}={data.settings.get(name)}" for name in ("bin_s", "window_s", "stride_s"))
    logger.info(
        f"  {len(columns)} features: {', '.join(columns[:_MOST_LISTED])}" if columns else f"  {settings}"
    )
    audit = audit_of(data, with_probes=False)
    for line in (*data.notes, *(finding for finding in audit.findings if finding.level != "pass")):
        logger.info(f"  {line}")
    doubt = f"IN DOUBT: {', '.join(audit.leaks)}" if audit.leaks else ""
    return facts.model_copy(update={"caveat": "; ".join(filter(None, (facts.caveat, doubt)))})
