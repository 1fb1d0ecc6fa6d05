"""Carries out a plan: reuses what the store holds, runs the rest and records the entries."""

import pickle
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from kevbench.io.messages import say
from kevbench.runner.executor import run_cells
from kevbench.runner.jobs import Cell
from kevbench.runner.plan import Plan, controls_of
from kevbench.runner.progress import WorkLeft
from kevbench.runner.records import Entry, Failure, TaskFacts
from kevbench.runner.store import Store
from kevbench.runner.task_data import TaskData
from kevbench.specs.imports import module_origin
from kevbench.specs.method import MethodSpec


@dataclass
class _Pair:
    """A method on a task variant, and its folds' outcomes so far: a stored cell's name, or a failure."""

    data: TaskData
    method: MethodSpec
    trials: int
    seed: int
    outcomes: dict[int, str | Failure] = field(default_factory=dict)

    def __str__(self) -> str:
        task = self.data.task
        return f"{self.method.name} on {task.name} {task.settings_text(self.data.settings)}".strip()

    def cells(self, device: str, scratch: Path) -> list[Cell]:
        task, digest = self.data.task, self.data.digest_for(self.method)
        hooks = ((self.method.estimator, self.method.folder), (task.scorer, task.folder))
        own_modules = tuple(module_origin(path, folder) for path, folder in hooks if folder)
        return [
            Cell(
                task=task,
                method=self.method,
                own_modules=own_modules,
                data_digest=digest,
                inputs_file=scratch / digest,
                fold=fold,
                grouped=self.data.grouped,
                trials=self.trials,
                seed=self.seed,
                device=device if self.method.cuda else "cpu",
            )
            for fold in self.data.folds
        ]

    def entry(self) -> Entry:
        task, outcomes = self.data.task, [outcome for _, outcome in sorted(self.outcomes.items())]
        return Entry(
            task=TaskFacts(**task.model_dump()),
            settings=self.data.settings,
            settings_text=task.settings_text(self.data.settings),
            method=self.method.name,
            estimator=self.method.estimator,
            is_control=self.method in controls_of(task),
            count_given=bool(self.method.cluster_count_parameter) and "cluster_count" in self.data.samples,
            trials=self.trials,
            seed=self.seed,
            data=self.data.digest,
            cells=[outcome for outcome in outcomes if isinstance(outcome, str)],
            failures=[outcome for outcome in outcomes if isinstance(outcome, Failure)],
            finished=datetime.now(UTC),
        )


def carry_out(plan: Plan, results: Path, jobs: int, device: str, timeout: float | None) -> list[Entry]:
    """Each cell is stored as it finishes, and each entry once all its cells have."""
    for line in plan.skipped:
        say(line)
    datasets = [TaskData(variant.task, variant.settings) for variant in plan.variants]
    store = Store(results, create=True)
    pairs: list[_Pair] = []
    for variant, data in zip(plan.variants, datasets, strict=True):
        store.save_samples(data.digest, data.samples)
        pairs += [
            _Pair(data, method, method.useful_trials(plan.trials), plan.seed) for method in variant.methods
        ]
    entries = []

    def record(pair: _Pair, fold: int, outcome: str | Failure) -> None:
        pair.outcomes[fold] = outcome
        if len(pair.outcomes) == len(pair.data.folds):
            entries.append(pair.entry())
            store.save_entry(entries[-1])

    with tempfile.TemporaryDirectory(prefix="kevbench-") as scratch:
        to_run: dict[str, Cell] = {}
        waiting: dict[str, list[_Pair]] = defaultdict(list)
        for pair in pairs:
            for cell in pair.cells(device, Path(scratch).resolve()):
                if stored := store.reusable_cell(cell.key):
                    record(pair, cell.fold.number, stored)
                    continue
                to_run[cell.key] = cell
                waiting[cell.key].append(pair)
                if not cell.inputs_file.exists():
                    cell.inputs_file.write_bytes(pickle.dumps(pair.data.inputs_for(pair.method)))
        say(f"{len(to_run)} cells to run, {sum(len(pair.outcomes) for pair in pairs)} reused.")

        # Every pair's first fold comes first, so that its pace is soon known.
        ordered = sorted(to_run.values(), key=lambda cell: cell.fold.number)
        names = {key: str(owners[0]) for key, owners in waiting.items()}
        with (
            WorkLeft("cells", names.values(), jobs) as work,
            closing(run_cells(ordered, jobs, timeout)) as done,
        ):
            for cell, result, seconds in done:
                outcome = result if isinstance(result, Failure) else store.save_cell(cell.key, result)
                for pair in waiting[cell.key]:
                    record(pair, cell.fold.number, outcome)
                work.advance(names[cell.key], seconds)
    return entries
