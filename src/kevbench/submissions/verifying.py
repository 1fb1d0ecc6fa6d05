"""Checks whole submissions by rescoring them and, on request, by training them again."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from kevbench.errors import InputError
from kevbench.execution.plan import Plan, Variant
from kevbench.execution.resources import choose_device, usable_cores
from kevbench.execution.run import execute_plan
from kevbench.execution.workers import Limits, run_locally
from kevbench.io.atomic import write_text
from kevbench.reporting.standings import Board, Result, make_boards, ranked
from kevbench.specs.method import MethodSpec
from kevbench.store.results import Store
from kevbench.submissions.checking import rescored
from kevbench.submissions.format import CODE, RERUNS, Submitted, read_submission
from kevbench.submissions.official import Place, official_tasks, place_of

_BASELINES = "standard"
"""The submission whose methods keep their plain names beside a namesake."""

TOLERANCE = 0.01
"""Of the primary metric. Another processor rounds differently, and tuning can magnify that."""


@dataclass(repr=False)
class Verification:
    passed: list[str] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    """A line for each fault. Empty if all is well."""
    boards: list[Board] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = [*(f"ok  {line}" for line in self.passed), *(f"REJECTED  {line}" for line in self.rejected)]
        return "\n".join([*lines, f"{len(self.passed)} passed, {len(self.rejected)} rejected."])


def verified(folders: Sequence[Path], train_again: bool = False) -> Verification:
    outcome = Verification()
    by_place: dict[Place, list[tuple[Path, Submitted]]] = defaultdict(list)
    for folder in folders:
        try:
            entries = read_submission(folder).entries
        except InputError as error:
            outcome.rejected.append(f"{folder.name}: {error}")
            continue
        for entry in entries:
            try:
                rivals = by_place[place_of(entry.task, entry.settings)]
                if any((folder, entry.method) == (other, rival.method) for other, rival in rivals):
                    raise InputError("it is listed twice.")
                rivals.append((folder, entry))
            except InputError as error:
                outcome.rejected.append(f"{folder.name}: {entry.method} on {entry.task}: {error}")
    for place, rivals in sorted(by_place.items()):
        results = []
        for folder, entry in rivals:
            name = f"{folder.name}: {entry.method} on {' '.join(place).strip()}"
            try:
                result = rescored(folder, entry)
                metric = result.entry.task.primary_metric
                how = rerun(folder, entry, result) if train_again else "rescored"
            except InputError as error:
                outcome.rejected.append(f"{name}: {error}")
                continue
            outcome.passed.append(f"{name}: {metric} {result.scorer.overall[metric]:.4f}, {how}")
            results.append(
                _labelled(
                    result,
                    folder,
                    entry,
                    is_shared=sum(rival.method == entry.method for _, rival in rivals) > 1,
                )
            )
        if results:
            outcome.boards.append(ranked(results[0].entry, results, [], []))
    return outcome


def _labelled(result: Result, folder: Path, entry: Submitted, is_shared: bool) -> Result:
    result.checked = "rerun" if entry.digest in reruns_in(folder.parent) else "rescored"
    result.submission = folder.name
    if is_shared and folder.name != _BASELINES:
        result.entry = result.entry.model_copy(update={"method": f"{folder.name}/{entry.method}"})
    return result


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
        entries = execute_plan(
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
