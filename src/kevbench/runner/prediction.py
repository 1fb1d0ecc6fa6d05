"""Applies a saved model to files, through its task's reader and features."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from kevbench.dataset import FileSamples, Inputs
from kevbench.errors import InputError, suggestion
from kevbench.io.columns import numbers
from kevbench.io.tables import read_table
from kevbench.runner.learners import Clusterer
from kevbench.runner.model import Model, ModelCard
from kevbench.runner.task_data import Part
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import find
from kevbench.specs.imports import load_object
from kevbench.specs.task import TaskSpec


class Predictor:
    def __init__(self, model: Model, own_tasks: Sequence[TaskSpec], options: Mapping[str, Scalar]) -> None:
        self.card, self.learner = model.card, model.learner
        self.task = _task_with_code(self.card, own_tasks)
        self.settings = self.task.resolve({}) | self.card.settings if self.task else self.card.settings
        self.reader = (
            load_object(self.task.reader, self.task.folder) if self.task and self.task.reader else None
        )
        self.options = _reader_options(self.reader, options)

    def predict(self, paths: Sequence[Path]) -> pd.DataFrame:
        """With several files, a first column says which one each row is from."""
        tables = [self._predict_file(path) for path in paths]
        if len(tables) == 1:
            return tables[0]
        named = (
            _beside(pd.DataFrame({"file": str(p)}, t.index), t, False)
            for p, t in zip(paths, tables, strict=True)
        )
        return pd.concat(named, ignore_index=True)

    def _predict_file(self, path: Path) -> pd.DataFrame:
        read = self.reader(path, self.settings, **self.options) if self.reader else self._read_table(path)
        samples = pd.DataFrame({"group": np.arange(len(read.carried)), "episode": 0})
        if read.cluster_count is not None:
            samples["cluster_count"] = read.cluster_count
        part = Part(self._features(read.inputs), samples)
        try:
            if isinstance(self.learner, Clusterer):
                self.learner.fit(part)
            predictions = self.learner.predict(part)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
        return _beside(read.carried.reset_index(drop=True), predictions, True)

    def _read_table(self, path: Path) -> FileSamples:
        table = read_table(path, self.card.columns)
        try:
            return FileSamples(numbers(table, self.card.columns).reset_index(drop=True), table)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def _features(self, inputs: Inputs) -> Inputs:
        if self.card.features is None or self.task is None or self.task.features is None:
            return inputs
        features = load_object(self.task.features, self.task.folder)(inputs, self.settings)
        # A task may gain features after a classifier was fitted.
        return (
            features[self.card.features] if self.card.features and self.card.kind == "classify" else features
        )


def _task_with_code(card: ModelCard, own_tasks: Sequence[TaskSpec]) -> TaskSpec | None:
    if not card.uses_task_code:
        return None
    if not card.own_task:
        return find(TaskSpec, Path(card.task).stem)
    for task in own_tasks:
        if task.name == card.task:
            return task
    raise InputError(f"This model needs code of your task '{card.task}'. Add --trust with that task's TOML.")


def _reader_options(reader: Callable[..., Any] | None, given: Mapping[str, Scalar]) -> dict[str, Any]:
    """A reader's keyword-only parameters are the settings of `predict`."""
    parameters = inspect.signature(reader).parameters.values() if reader else ()
    known = {p.name: p.annotation for p in parameters if p.kind is p.KEYWORD_ONLY}
    options = {}
    for name, value in given.items():
        if name not in known:
            raise InputError(f"Predicting with this model has no setting '{name}'. {suggestion(name, known)}")
        try:
            kind = Any if known[name] is inspect.Parameter.empty else known[name]
            options[name] = TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise InputError(f"Setting '{name}' cannot be '{value}'. {error.errors()[0]['msg']}.") from None
    return options


def _beside(left: pd.DataFrame, right: pd.DataFrame, right_is_ours: bool) -> pd.DataFrame:
    """Joins our columns and the user's. One of theirs that has the name of one of ours gains `input_`."""
    theirs = left if right_is_ours else right
    taken, renamed = {*left, *right}, {}
    for name in set(left) & set(right):
        renamed[name] = name
        while renamed[name] in taken:
            renamed[name] = f"input_{renamed[name]}"
        taken.add(renamed[name])
    theirs = theirs.rename(columns=renamed)
    return pd.concat([theirs, right] if right_is_ours else [left, theirs], axis=1)
