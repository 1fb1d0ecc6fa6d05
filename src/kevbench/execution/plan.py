"""Turns an experiment into the task variants and methods to run, checking every name first."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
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
    controls: list[MethodSpec]
    trials: int
    seed: int


@dataclass(frozen=True)
class Plan:
    variants: list[Variant]
    skipped: list[str]


def make_plan(parts: Sequence[ExperimentSpec], given: Sequence[MethodSpec] = ()) -> Plan:
    """`given` are methods made in Python. They count as named in every part."""
    tasks = [_distinct(find(TaskSpec, name, part.folder) for name in part.tasks) for part in parts]
    known = {name for own in tasks for task in own for name in task.all_settings}
    variants: list[Variant] = []
    skipped: list[str] = []
    for part, own in zip(parts, tasks, strict=True):
        for name in (*part.settings, *part.sweep):
            if name not in known:
                raise InputError(f"No chosen task has the setting '{name}'. {suggestion(name, known)}")
        named = _distinct([*(find(MethodSpec, name, part.folder) for name in part.methods), *given])
        for method in named:
            if not method.pickled:
                module_origin(method.estimator, method.folder)
        for task in own:
            usual = (
                named
                or [find(MethodSpec, name, task.folder) for name in task.methods]
                or builtins(MethodSpec)
            )
            offered = [method.for_track(task.track) for method in usual]
            skipped += _reasons(task, offered) if named else []
            if suitable := [method for method in offered if not method.unsuitable_for(task)]:
                controls = [
                    find(MethodSpec, name, task.folder).for_track(task.track) for name in task.controls
                ]
                methods = _distinct([*suitable, *controls])
                variants += [
                    Variant(task, s, methods, controls, part.trials, part.seed) for s in _settings(task, part)
                ]
    if not variants:
        raise InputError(" ".join(["There is nothing to run.", *skipped]))
    return Plan(_without_repeats(variants), list(dict.fromkeys(skipped)))


def _reasons(task: TaskSpec, methods: Sequence[MethodSpec]) -> list[str]:
    names = defaultdict(list)
    for method in methods:
        names[method.unsuitable_for(task)].append(method.name)
    return [f"Skipped {', '.join(own)} on {task.name}: {reason}." for reason, own in names.items() if reason]


def _without_repeats(variants: Sequence[Variant]) -> list[Variant]:
    """Where two parts name one method on one task and settings, the first holds."""
    seen: set[tuple[str, str, str]] = set()
    kept = []
    for variant in variants:
        board = (variant.task.name, variant.task.settings_text(variant.settings))
        if methods := [method for method in variant.methods if (*board, method.name) not in seen]:
            seen.update((*board, method.name) for method in methods)
            kept.append(replace(variant, methods=methods))
    return kept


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
