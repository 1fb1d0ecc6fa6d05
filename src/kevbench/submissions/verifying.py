"""Checks whole submissions by rescoring them and, on request, by training them again."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kevbench.errors import InputError
from kevbench.execution.plan import Job, Plan
from kevbench.execution.run import execute_plan
from kevbench.execution.workers import Limits, local_executor
from kevbench.io.atomic import write_text
from kevbench.reporting.boards import Board, Result, Row, make_boards, ranked
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import Variant
from kevbench.store.digests import digest_of, digest_of_file
from kevbench.store.provenance import package_version
from kevbench.store.results import Store
from kevbench.submissions.checking import rescored
from kevbench.submissions.format import CODE, RERUNS, SubmittedEntry, read_submission
from kevbench.submissions.official import (
    builtin_methods,
    check_no_mark,
    is_replication,
    look_alike,
    official_tasks,
    official_variant,
)

RERUN_TOLERANCE = 0.01
"""Of the primary metric. Another processor rounds differently, and tuning can magnify that."""
_BASELINES = "standard"
"""The submission whose methods keep their plain names beside a namesake."""


@dataclass(repr=False)
class Verification:
    """What `verify` found.

    Attributes
    ----------
    passed : list of str
        A line for each entry that holds.
    rejected : list of str
        A line for each fault. Empty if all is well.
    boards : list of Board
        The entries that hold, ranked.
    """

    passed: list[str] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    boards: list[Board] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = [*(f"ok  {line}" for line in self.passed), *(f"REJECTED  {line}" for line in self.rejected)]
        return "\n".join([*lines, f"{len(self.passed)} passed, {len(self.rejected)} rejected."])


def verified(
    folders: Sequence[Path], train_again: bool = False, tasks: Sequence[str] = (), methods: Sequence[str] = ()
) -> Verification:
    """Check the submissions in `folders`, or only their entries of `methods` on `tasks`.

    Each variant is built once. Only `train_again` runs any of their code.
    """
    outcome = Verification()
    by_variant = _entries_by_variant(folders, outcome.rejected)
    owners = {(folder.name, entry.method) for listed in by_variant.values() for folder, entry in listed}
    for variant in sorted(by_variant, key=str):
        if tasks and variant.task not in tasks:
            continue
        results = []
        for folder, entry in by_variant[variant]:
            if methods and entry.method not in methods:
                continue
            name = f"{folder.name}: {entry.method} on {variant}" + (
                f", seed {entry.seed}" if entry.seed else ""
            )
            try:
                result = rescored(folder, entry)
                how = _rerun(folder, entry, variant, result) if train_again else "rescored"
                was_rerun = _rerun_digest(folder, entry) in _reruns_in(folder.parent)
            except InputError as error:
                outcome.rejected.append(f"{name}: {error}")
                continue
            metric = result.task.primary_metric
            outcome.passed.append(f"{name}: {metric} {result.scorer.overall[metric]:.4f}, {how}")
            results.append(replace(result, checked="rerun") if was_rerun else result)
        if results:
            outcome.boards.append(Board(variant, results[0].task, ranked(_rows(results, owners))))
    return outcome


def _entries_by_variant(
    folders: Sequence[Path], rejected: list[str]
) -> dict[Variant, list[tuple[Path, SubmittedEntry]]]:
    by_variant: dict[Variant, list[tuple[Path, SubmittedEntry]]] = defaultdict(list)
    for folder in folders:
        try:
            check_no_mark(folder.name)
            entries = read_submission(folder).entries
        except InputError as error:
            rejected.append(f"{folder.name}: {error}")
            continue
        for entry in entries:
            try:
                listed = by_variant[official_variant(entry.task, entry.settings)]
                _check_siblings(entry, [each for other, each in listed if other == folder])
                listed.append((folder, entry))
            except InputError as error:
                rejected.append(f"{folder.name}: {entry.method} on {entry.task}: {error}")
    return by_variant


def _check_siblings(entry: SubmittedEntry, siblings: list[SubmittedEntry]) -> None:
    """Entries of one name, in one submission and on one board, are averaged as seeds of one method."""
    for sibling in siblings:
        if sibling.method != entry.method:
            continue
        if sibling.seed == entry.seed:
            raise InputError("it is listed twice.")
        if sibling.configuration != entry.configuration:
            raise InputError("its seeds have different specs or budgets.")


def _rows(results: list[Result], owners: set[tuple[str, str]]) -> list[Row]:
    """A name stands for one method on every board, so two submissions share only a built-in's."""
    seeds: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        seeds[result.submission, result.entry.method].append(result)
    rows = []
    for (submission, method), own in seeds.items():
        rivals = seeds if method in builtin_methods() else owners
        namesakes = {other for other, name in rivals if other != submission and look_alike(name, method)}
        # The papers' protocols have boards of their own, so they take no name from anyone.
        is_shared = any(is_replication(submission) or not is_replication(other) for other in namesakes)
        name = f"{submission}/{method}" if is_shared and submission != _BASELINES else method
        rows.append(Row(name, sorted(own, key=lambda result: result.entry.seed)))
    return rows


def _rerun(folder: Path, entry: SubmittedEntry, variant: Variant, claimed: Result) -> str:
    """Train the entry again, record that, and return how close it came. Raises if it is not close."""
    if entry.spec is None:
        return "rescored; it has no spec to be rerun from"
    code = None if entry.method in builtin_methods() else (folder / CODE).resolve()
    method = MethodSpec(**entry.spec | {"folder": code, "pickled": None})
    if reason := method.unavailable():
        raise InputError(f"{reason}.")
    job = Job(official_tasks()[entry.task], variant, method, entry.trials, entry.seed)
    device = "auto" if any(cell.device == "cuda" for cell in claimed.cells) else "cpu"
    with tempfile.TemporaryDirectory() as scratch:
        entries = execute_plan(Plan([job]), Path(scratch), local_executor(None, 1, device, Limits()))
        (board,) = make_boards(Store(Path(scratch)), entries)
    if not board.rows:
        raise InputError(f"the rerun failed: {board.failed[0].failures[0].reason}")
    metric = claimed.task.primary_metric
    then = claimed.scorer.overall[metric]
    now = board.rows[0].scorer.overall[metric]
    if abs(then - now) > RERUN_TOLERANCE:
        raise InputError(f"the rerun gave {metric} {now:.4f}, not {then:.4f}.{_other_versions(entry)}")
    digests = _reruns_in(folder.parent) | {_rerun_digest(folder, entry)}
    write_text(folder.parent / RERUNS, json.dumps(sorted(digests), indent=0) + "\n")
    return f"rerun, giving {now:.4f}"


def _other_versions(entry: SubmittedEntry) -> str:
    """Another Optuna draws other trials, so an honest entry can fail its rerun."""
    changed = [
        f"{name} {version}"
        for name, version in entry.versions.items()
        if name != "python" and package_version(name) != version
    ]
    return f" It ran with {', '.join(changed)}, so try again with those." if changed else ""


def _rerun_digest(folder: Path, entry: SubmittedEntry) -> str:
    """Changes with the entry, and with any file of the submission's code."""
    files = [
        path for path in (folder / CODE).rglob("*") if path.is_file() and "__pycache__" not in path.parts
    ]
    code = {path.relative_to(folder).as_posix(): digest_of_file(path) for path in files}
    # Only what the manifest says counts, so that a new optional key leaves earlier marks valid.
    return digest_of(entry.model_dump(exclude_unset=True) | code)


def _reruns_in(folder: Path) -> set[str]:
    """The digests of the entries that were trained again. The list lies outside every submission."""
    try:
        return set(json.loads((folder / RERUNS).read_bytes())) if (folder / RERUNS).is_file() else set()
    except (ValueError, TypeError):
        raise InputError(f"{folder / RERUNS} is damaged.") from None
