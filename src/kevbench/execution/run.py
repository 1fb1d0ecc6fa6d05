"""Executes a plan: reuses what the store holds, runs the rest and records the entries."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from kevbench.auditing.run import summarise_and_audit
from kevbench.execution.jobs import Cell, Executor, TaskPayload, WorkerKey
from kevbench.execution.plan import Job, Plan, controls_of
from kevbench.execution.progress import ProgressDisplay
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.pinned import local_paths
from kevbench.protocol.task_data import TaskData
from kevbench.specs.imports import module_origin
from kevbench.specs.task import Variant
from kevbench.store.digests import digest_of
from kevbench.store.provenance import method_digest
from kevbench.store.records import CellOutput, Failure, StoredEntry, TaskFacts, TrialsSoFar
from kevbench.store.results import Store

logger = logging.getLogger(__name__)

_TASK_KEYS_THAT_DECIDE_A_CELL = {
    "track",
    "kind",
    "scorer",
    "primary_metric",
    "tuning_metric",
    "inner_folds",
    "tuning_samples",
    "explain",
}


def execute_plan(plan: Plan, results: Path, executor: Executor, force: bool = False) -> list[StoredEntry]:
    """Run the jobs of `plan` into the folder `results`, and return an entry for each.

    Each trial and cell is stored as it finishes, and each entry once all its cells have. With `force`,
    nothing that was stored before is reused.
    """
    data = _build_and_check(plan)
    for line in plan.skipped:
        logger.warning(line)
    store = Store(results, create=True)
    for each in data.values():
        store.save_samples(each.digest, each.tested_samples)

    entries = []
    outcomes: list[dict[int, str | Failure]] = [{} for _ in plan.jobs]

    def record(number: int, fold: int, outcome: str | Failure) -> None:
        job = plan.jobs[number]
        outcomes[number][fold] = outcome
        if len(outcomes[number]) == data[job.variant].fold_count:
            entries.append(_entry(job, data[job.variant], outcomes[number]))
            store.save_entry(entries[-1])

    to_run: dict[str, Cell] = {}
    payloads: dict[str, TaskPayload] = {}
    waiting_jobs: dict[str, list[int]] = defaultdict(list)
    for number, job in enumerate(plan.jobs):
        own = data[job.variant].as_given_to(job.method)
        for cell in _cells(job, own, executor):
            if not force and (stored := store.reusable_cell(cell.key)):
                record(number, cell.fold, stored)
                continue
            to_run[cell.key] = cell if force else replace(cell, earlier_trials=store.earlier_trials(cell.key))
            waiting_jobs[cell.key].append(number)
            payloads.setdefault(cell.data_digest, TaskPayload(own.inputs_for(job.method), own.folds))
    resumed = sum(len(cell.earlier_trials) for cell in to_run.values())
    logger.info(
        f"{len(to_run)} cells to run, {sum(map(len, outcomes))} reused."
        + (f" Carrying on after {resumed} saved trials." if resumed else "")
    )

    # A worker keeps one data set at a time. Running all first folds first soon shows each job's pace.
    places = {digest: place for place, digest in enumerate(payloads)}
    ordered = sorted(to_run.values(), key=lambda cell: (places[cell.data_digest], cell.fold))
    names = {key: str(plan.jobs[numbers[0]]) for key, numbers in waiting_jobs.items()}
    with (
        ProgressDisplay("cells", names.values(), executor.slots) as progress,
        closing(executor.run(ordered, payloads)) as batches,
    ):
        for events in batches:
            for key, payload, _ in events:
                if isinstance(payload, TrialsSoFar) and key in waiting_jobs:
                    store.save_trials(key, payload)
            outputs = {key: payload for key, payload, _ in events if isinstance(payload, CellOutput)}
            saved = store.save_cells(outputs, force)
            for key, payload, seconds in events:
                if not isinstance(payload, TrialsSoFar):
                    for number in waiting_jobs.pop(key):
                        record(
                            number, to_run[key].fold, payload if isinstance(payload, Failure) else saved[key]
                        )
                    progress.advance(names[key], seconds)
    return entries


def _build_and_check(plan: Plan) -> dict[Variant, TaskData]:
    """Build each variant once. Whatever must stop the run is found here, before anything is trained."""
    data: dict[Variant, TaskData] = {}
    # No check depends on the seed.
    one_seed_each = {(job.variant, job.method.name): job for job in plan.jobs}
    for job in one_seed_each.values():
        if job.variant not in data:
            data[job.variant] = TaskData(job.task, job.task.resolve(dict(job.variant.changed)))
            summarise_and_audit(data[job.variant])
        local_paths(job.method)
        factory = EstimatorFactory(job.method, job.task.track, job.seed, "cpu", 1, job.task.has_raw_units)
        factory.check_units(data[job.variant].as_given_to(job.method).inputs_for(job.method))
    return data


def _cells(job: Job, data: TaskData, executor: Executor) -> Iterator[Cell]:
    task = job.task
    method = job.method
    worker_key = _worker_key(job, executor)
    data_digest = data.digest_for(method)
    shared = digest_of(
        [
            task.model_dump(include=_TASK_KEYS_THAT_DECIDE_A_CELL),
            task.has_raw_units,
            method_digest(method),
            method.is_built_in,
            worker_key,
            data_digest,
            data.grouped,
            job.trials,
            job.seed,
        ]
    )
    for fold in range(data.fold_count):
        key = digest_of([shared, fold])
        yield Cell(key, task, method, worker_key, data_digest, fold, data.grouped, job.trials, job.seed)


def _worker_key(job: Job, executor: Executor) -> WorkerKey:
    method = job.method
    hooks = [(method.estimator, method.folder)]
    if job.trials:
        hooks.append((job.task.scorer, job.task.folder))
    # An estimator from Python may hold anything, so it shares with no other.
    modules = [method.description] if method.pickled else []
    user_modules = []
    for import_path, folder in hooks:
        module = import_path.replace(":", ".").rpartition(".")[0]
        package = module.partition(".")[0]
        modules.append(module if package == "kevbench" else package)
        if folder and package != "kevbench":
            user_modules.append(module_origin(import_path, folder))
    device = executor.device if method.cuda else "cpu"
    return WorkerKey(tuple(modules), tuple(user_modules), device, executor.threads)


def _entry(job: Job, data: TaskData, outcomes: Mapping[int, str | Failure]) -> StoredEntry:
    method = job.method
    in_order = [outcomes[fold] for fold in sorted(outcomes)]
    spec = method.recorded_keys()
    if method.pickled:
        spec["pickled"] = digest_of(method.description)
    controls = [control.name for control in controls_of(job.task)]
    return StoredEntry(
        task=job.task.name,
        facts=TaskFacts(**job.task.model_dump() | {"controls": controls}),
        settings=data.settings,
        changed_settings=tuple(name for name, _ in job.variant.changed),
        method=method.name,
        spec=spec,
        method_folder=method.folder,
        trials=job.trials,
        seed=job.seed,
        data=data.digest,
        features=data.features_digest if method.takes_features else "",
        cells=[outcome for outcome in in_order if isinstance(outcome, str)],
        failures=[outcome for outcome in in_order if isinstance(outcome, Failure)],
        finished=datetime.now(UTC),
    )
