"""Turns an experiment into the task variants and methods to run, checking every name first."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from kevbench.errors import InputError, suggestion
from kevbench.specs.base import Settings, Spec
from kevbench.specs.catalogue import builtins, find
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.imports import module_origin
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

S = TypeVar("S", bound=Spec)


@dataclass(frozen=True)
class Variant:
    """A task with one value for each setting, and the methods to run on it."""

    task: TaskSpec
    settings: Settings
    methods: list[MethodSpec]


@dataclass(frozen=True)
class Plan:
    variants: list[Variant]
    skipped: list[str]
    trials: int
    seed: int


def make_plan(experiment: ExperimentSpec) -> Plan:
    tasks = _distinct(find(TaskSpec, name, experiment.folder) for name in experiment.tasks)
    named = _distinct(find(MethodSpec, name, experiment.folder) for name in experiment.methods)
    for method in named:
        module_origin(method.estimator, method.folder)
    known = {name for task in tasks for name in task.all_settings}
    for name in (*experiment.settings, *experiment.sweep):
        if name not in known:
            raise InputError(f"No chosen task has the setting '{name}'. {suggestion(name, known)}")

    variants, skipped = [], []
    for task in tasks:
        offered = [method.for_track(task.track) for method in named or builtins(MethodSpec)]
        reasons = {method.name: method.unsuitable_for(task) for method in offered if named}
        for reason in dict.fromkeys(filter(None, reasons.values())):
            names = ", ".join(name for name in reasons if reasons[name] == reason)
            skipped.append(f"Skipped {names} on {task.name}: {reason}.")
        if suitable := [method for method in offered if not method.unsuitable_for(task)]:
            methods = _distinct([*suitable, *controls_of(task)])
            variants += [Variant(task, settings, methods) for settings in _settings(task, experiment)]
    if not variants:
        raise InputError(" ".join(["There is nothing to run.", *skipped]))
    return Plan(variants, skipped, experiment.trials, experiment.seed)


def controls_of(task: TaskSpec) -> list[MethodSpec]:
    return [find(MethodSpec, name, task.folder).for_track(task.track) for name in task.controls]


def _settings(task: TaskSpec, experiment: ExperimentSpec) -> Iterator[Settings]:
    values = {**experiment.sweep, **{name: (value,) for name, value in experiment.settings.items()}}
    values = {name: choices for name, choices in values.items() if name in task.all_settings}
    every = (
        task.resolve(dict(zip(values, chosen, strict=True))) for chosen in itertools.product(*values.values())
    )
    return iter({task.settings_text(settings): settings for settings in every}.values())


def _distinct(specs: Iterable[S]) -> list[S]:
    by_name: dict[str, S] = {}
    for spec in specs:
        if by_name.setdefault(spec.name, spec) != spec:
            raise InputError(f"Two different {spec.noun}s are named '{spec.name}'. Give one another 'name'.")
    return list(by_name.values())
