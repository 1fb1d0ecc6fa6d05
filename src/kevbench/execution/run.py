"""Carries out a plan: reuses what the store holds, runs the rest and records the entries."""

import logging
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from kevbench.auditing.run import summarise_and_audit
from kevbench.execution.jobs import Cargo, Cell, Lane, Report
from kevbench.execution.plan import Plan, Variant
from kevbench.execution.progress import WorkLeft
from kevbench.protocol.task_data import TaskData
from kevbench.specs.imports import module_origin
from kevbench.specs.method import MethodSpec
from kevbench.store.digests import digest_of
from kevbench.store.records import Entry, Failure, TaskFacts, TrialsSoFar
from kevbench.store.results import Store

logger = logging.getLogger(__name__)

Executor = Callable[[Sequence[Cell], Mapping[str, Cargo]], Generator[Report, None, None]]
_DECISIVE_IN_A_TASK = {
    "track",
    "kind",
    "scorer",
    "primary_metric",
    "tuning_metric",
    "inner_folds",
    "tuning_samples",
    "explain",
}
_IDLE_IN_A_METHOD = {"name", "description", "folder", "development", "developed_on", "from_paper", "on"}


@dataclass
class _Pair:
    """A method on a task variant, and its folds' outcomes so far: a stored cell's name, or a failure."""

    variant: Variant
    data: TaskData
    facts: TaskFacts
    method: MethodSpec
    outcomes: dict[int, str | Failure] = field(default_factory=dict)

    def __str__(self) -> str:
        task = self.data.task
        return f"{self.method.name} on {task.name} {task.settings_text(self.data.settings)}".strip()

    def cells(self, device: str) -> Iterator[Cell]:
        task, method, digest = self.data.task, self.method, self.data.digest_for(self.method)
        hooks = ((method.estimator, method.folder), (task.scorer, task.folder))
        own = tuple(
            module_origin(path, folder)
            for path, folder in hooks
            if folder and not path.startswith("kevbench.")
        )
        lane, trials = Lane(own, device if method.cuda else "cpu"), method.useful_trials(self.variant.trials)
        # The sampler draws parameters in the order in which they are written.
        specs = [
            task.model_dump(include=_DECISIVE_IN_A_TASK),
            method.model_dump(exclude=_IDLE_IN_A_METHOD),
            list(method.search),
        ]
        shared = digest_of([specs, lane, digest, self.data.grouped, trials, self.variant.seed])
        for fold in range(self.data.fold_count):
            yield Cell(
                digest_of([shared, fold]),
                task,
                method,
                lane,
                digest,
                fold,
                self.data.grouped,
                trials,
                self.variant.seed,
            )

    def entry(self) -> Entry:
        task, outcomes = self.data.task, [outcome for _, outcome in sorted(self.outcomes.items())]
        return Entry(
            task=self.facts,
            settings=self.data.settings,
            settings_text=task.settings_text(self.data.settings),
            method=self.method.name,
            estimator=self.method.estimator,
            spec=self.method.model_dump(
                mode="json", exclude={"folder", "pickled", "on"}, exclude_defaults=True
            )
            | ({"pickled": True} if self.method.pickled else {}),
            method_folder=self.method.folder,
            is_control=self.method in self.variant.controls,
            count_given=bool(self.method.cluster_count_parameter) and "cluster_count" in self.data.samples,
            trials=self.method.useful_trials(self.variant.trials),
            seed=self.variant.seed,
            data=self.data.digest,
            cells=[outcome for outcome in outcomes if isinstance(outcome, str)],
            failures=[outcome for outcome in outcomes if isinstance(outcome, Failure)],
            finished=datetime.now(UTC),
        )


def execute_plan(plan: Plan, results: Path, device: str, execute: Executor, at_once: int) -> list[Entry]:
    """Each trial and cell is stored as it finishes, and each entry once all its cells have."""
    for line in plan.skipped:
        logger.info(line)
    boards = [(variant.task.name, variant.task.settings_text(variant.settings)) for variant in plan.variants]
    built = {
        board: TaskData(v.task, v.settings)
        for board, v in dict(zip(boards, plan.variants, strict=True)).items()
    }
    marks = {board: summarise_and_audit(data) for board, data in built.items()}
    store, entries = Store(results, create=True), []

    def record(pair: _Pair, fold: int, outcome: str | Failure) -> None:
        pair.outcomes[fold] = outcome
        if len(pair.outcomes) == pair.data.fold_count:
            entries.append(pair.entry())
            store.save_entry(entries[-1])

    to_run: dict[str, Cell] = {}
    cargoes: dict[str, Cargo] = {}
    waiting: dict[str, list[_Pair]] = defaultdict(list)
    reused = 0
    for variant, board in zip(plan.variants, boards, strict=True):
        data, facts = built[board], marks[board]
        store.save_samples(data.digest, data.samples)
        for pair in (_Pair(variant, data, facts, method) for method in variant.methods):
            for cell in pair.cells(device):
                if stored := store.reusable_cell(cell.key):
                    record(pair, cell.fold, stored)
                    reused += 1
                    continue
                to_run[cell.key] = replace(cell, earlier_trials=store.earlier_trials(cell.key))
                waiting[cell.key].append(pair)
                cargoes.setdefault(cell.cargo, Cargo(data.inputs_for(pair.method), data.folds))
    kept = sum(len(cell.earlier_trials) for cell in to_run.values())
    logger.info(
        f"{len(to_run)} cells to run, {reused} reused."
        + (f" Carrying on after {kept} saved trials." if kept else "")
    )
    # A worker keeps one data set at a time. Within each, every pair's pace is soon known from its first fold.
    places = {digest: place for place, digest in enumerate(cargoes)}
    ordered = sorted(to_run.values(), key=lambda cell: (places[cell.cargo], cell.fold))
    names = {key: str(owners[0]) for key, owners in waiting.items()}
    with WorkLeft("cells", names.values(), at_once) as work, closing(execute(ordered, cargoes)) as reports:
        for key, news, seconds in reports:
            if isinstance(news, TrialsSoFar):
                if key in waiting:
                    store.save_trials(key, news)
                continue
            outcome = news if isinstance(news, Failure) else store.save_cell(key, news)
            for pair in waiting.pop(key):
                record(pair, to_run[key].fold, outcome)
            work.advance(names[key], seconds)
    return entries
