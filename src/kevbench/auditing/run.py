"""Runs the audit's checks on a task's data, and stops a run on a user's data that leaks."""

import logging
from collections.abc import Iterator

import pandas as pd

from kevbench.auditing import fold_overlap
from kevbench.auditing.findings import GIVEAWAY, Audit, Finding
from kevbench.errors import InputError
from kevbench.io.tables.columns import find_column
from kevbench.protocol.task_data import TaskData

logger = logging.getLogger(__name__)

_USUAL_SKY_RADIUS_DEG = 1.0
_MOST_LISTED = 100


def audit_of(data: TaskData, with_probes: bool) -> Audit:
    """The audit of a task's data. `with_probes` adds the builder's notes and the checks that fit forests."""
    return Audit(data.task.name, list(_findings(data, with_probes)))


def _findings(data: TaskData, with_probes: bool) -> Iterator[Finding]:
    # Imported here, so that commands that audit nothing do not wait for scikit-learn's forests.
    from kevbench.auditing.probes import probes
    from kevbench.auditing.target_leakage import target_leakage

    samples = data.samples
    own = data.task.data
    if with_probes:
        yield from (Finding("note", "data", note) for note in data.notes)
    if data.task.caveat:
        yield Finding("note", "known limit", f"{data.task.caveat}. See: kevbench show {data.task.name}")
    yield from fold_overlap.names(samples, is_own_data=own is not None)
    if data.task.kind == "cluster":
        yield Finding(
            "pass", "clustering", "each episode is clustered alone, and no label reaches the method."
        )
        return
    yield from fold_overlap.duplicates(data.inputs, samples)
    yield from fold_overlap.overlaps(data.inputs, samples)
    yield from fold_overlap.sky_neighbours(samples, own.sky_radius_deg if own else _USUAL_SKY_RADIUS_DEG)
    if isinstance(data.inputs, pd.DataFrame):
        vouched_for = [find_column(data.inputs, name) for name in (own.keep + own.trust if own else ())]
        trusted = [column.name for column in vouched_for if column is not None]
        yield from target_leakage(data.inputs, samples, trusted, own.label if own else "")
    if with_probes and getattr(data.features, "ndim", 0) == 2:
        yield from probes(pd.DataFrame(data.features), samples)


def summarise_and_audit(data: TaskData) -> None:
    """Logs what was taken from a user's own data, and raises an InputError that lists its leaks, if any.

    A random split parts related samples on purpose, so with it only a copy of the label stops the run.
    """
    if not data.task.data:
        return
    _log_summary(data)
    leaks = []
    for finding in audit_of(data, with_probes=False).findings:
        if finding.level == "leak" and (data.grouped or finding.check == GIVEAWAY):
            leaks.append(f"\n  {finding.check}: {finding.text}")
        elif finding.level != "pass":
            logger.info(f"  {finding}")
    if leaks:
        raise InputError(
            f"Nothing was trained, since the scores on {data.task.name} could be too good to be true:"
            + "".join(leaks)
            + "\nIn Python, and in a task file's [data] table, these options are drop, keep and group."
        )


def _log_summary(data: TaskData) -> None:
    logger.info(
        f"{data.task.name}: {len(data.samples):,} {data.task.inputs} in "
        f"{data.samples['group'].nunique():,} groups and {data.fold_count} folds."
    )
    counts = data.samples["label"].value_counts().sort_index()
    classes = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    logger.info(f"  {len(counts)} classes: {classes}")
    if columns := list(getattr(data.inputs, "columns", ())):
        logger.info(f"  {len(columns)} features: {', '.join(columns[:_MOST_LISTED])}")
    else:
        shown = [name for name in ("bin_s", "window_s", "stride_s", "time_axis") if name in data.settings]
        logger.info("  " + ", ".join(f"{name}={data.settings[name]}" for name in shown))
    for note in data.notes:
        logger.info(f"  {note}")
