"""Trains an entry again from its spec and compares. This does run the submission's code."""

import json
import tempfile
from functools import partial
from pathlib import Path

from kevbench.errors import InputError
from kevbench.io.atomic import write_text
from kevbench.reporting.standings import Result, make_boards
from kevbench.runner.executor import run_locally
from kevbench.runner.hardware import choose_device, usable_cores
from kevbench.runner.plan import Plan, Variant
from kevbench.runner.run import carry_out
from kevbench.runner.store import Store
from kevbench.runner.worker import Limits
from kevbench.specs.method import MethodSpec
from kevbench.submissions.format import CODE, RERUNS, Submitted
from kevbench.submissions.official import official_tasks

TOLERANCE = 0.01
"""Of the primary metric. Another processor rounds differently, and tuning can magnify that."""


def rerun(folder: Path, submitted: Submitted, claimed: Result) -> str:
    """Says how close it came, and records the entry as rerun. Raises if it is not close."""
    if submitted.spec is None:
        return "rescored; it has no spec to be rerun from"
    code = (folder / CODE).resolve()
    method = MethodSpec(**submitted.spec | {"folder": code if code.is_dir() else None, "pickled": None})
    variant = Variant(
        official_tasks()[submitted.task],
        claimed.entry.settings,
        [method],
        [],
        submitted.trials,
        submitted.seed,
    )
    device, jobs = choose_device("auto" if claimed.device == "cuda" else "cpu"), usable_cores()
    with tempfile.TemporaryDirectory() as scratch:
        entries = carry_out(
            Plan([variant], []), Path(scratch), device, partial(run_locally, jobs=jobs, limits=Limits()), jobs
        )
        if failures := entries[0].failures:
            raise InputError(f"the rerun failed: {failures[0].reason}")
        (again,) = make_boards(Store(Path(scratch)), entries)[0].results
    metric = claimed.entry.task.primary_metric
    then, now = claimed.scorer.overall[metric], again.scorer.overall[metric]
    if abs(then - now) > TOLERANCE:
        raise InputError(f"the rerun gave {metric} {now:.4f}, not {then:.4f}.")
    write_text(
        folder.parent / RERUNS,
        json.dumps(sorted(reruns_in(folder.parent) | {submitted.digest}), indent=0) + "\n",
    )
    return f"rerun, giving {now:.4f}"


def reruns_in(folder: Path) -> set[str]:
    """The digests of the entries that were trained again. The list lies outside every submission."""
    try:
        return set(json.loads((folder / RERUNS).read_bytes())) if (folder / RERUNS).is_file() else set()
    except (ValueError, TypeError):
        raise InputError(f"{folder / RERUNS} is damaged.") from None
