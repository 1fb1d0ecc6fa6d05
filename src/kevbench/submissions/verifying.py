"""Checks whole submissions, building each task once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kevbench.errors import InputError
from kevbench.reporting.standings import Board, Result, ranked
from kevbench.submissions.checking import rescored
from kevbench.submissions.format import Submitted, read_submission
from kevbench.submissions.official import Place, place_of
from kevbench.submissions.rerunning import rerun, reruns_in

_BASELINES = "standard"
"""The submission whose methods keep their plain names beside a namesake."""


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
