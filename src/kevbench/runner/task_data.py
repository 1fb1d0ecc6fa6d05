"""A task's data set, built, split into folds and fingerprinted."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset, Inputs, take
from kevbench.errors import InputError
from kevbench.evaluation.splits import assign_folds
from kevbench.io.download import fetch
from kevbench.runner.digests import digest_of, digest_of_data
from kevbench.signal.arrays import Flags, Rows
from kevbench.specs.base import Settings
from kevbench.specs.imports import load_object
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

_KNOWN_WHEN_PREDICTING = ("group", "episode", "cluster_count")


@dataclass(frozen=True)
class Part:
    """Some samples, as a learner gets them."""

    inputs: Inputs
    samples: pd.DataFrame
    """Opaque `group` and `episode` codes, `cluster_count` if it is given and, only to train on, the truth."""

    def subset(self, rows: Rows) -> "Part":
        return Part(take(self.inputs, rows), self.samples.iloc[rows].reset_index(drop=True))

    def unlabelled(self) -> "Part":
        return Part(self.inputs, _without_truth(self.samples))


@dataclass(frozen=True)
class Fold:
    """One outer split. It has no truth for its test rows, so a cell cannot use any."""

    number: int
    train_rows: Rows
    train_samples: pd.DataFrame
    test_rows: Rows
    test_samples: pd.DataFrame

    def parts(self, inputs: Inputs) -> tuple[Part, Part]:
        return (
            Part(take(inputs, self.train_rows), self.train_samples),
            Part(take(inputs, self.test_rows), self.test_samples),
        )


class TaskData:
    def __init__(self, task: TaskSpec, settings: Settings) -> None:
        self.task = task
        self.settings = settings
        self.grouped = settings.get("split") != "random"
        files = {name: fetch(file) for name, file in task.files.items()}
        dataset = load_object(task.builder, task.folder)(dict(settings), files)
        if not isinstance(dataset, Dataset):
            raise InputError(
                f"{task.builder} must return a kevbench.Dataset, not a {type(dataset).__name__}."
            )
        self.inputs = dataset.inputs
        self.samples = self._sample_table(dataset)
        """Metadata, truth and `fold`, one row a sample."""

    @cached_property
    def digest(self) -> str:
        return digest_of([digest_of_data(self.inputs), digest_of_data(self.samples)])

    @cached_property
    def features(self) -> Inputs:
        if self.task.features is None:
            return self.inputs
        return load_object(self.task.features, self.task.folder)(self.inputs, self.settings)

    @cached_property
    def _features_digest(self) -> str:
        return digest_of([self.digest, digest_of_data(self.features)])

    def inputs_for(self, method: MethodSpec) -> Inputs:
        return self.inputs if method.track else self.features

    def digest_for(self, method: MethodSpec) -> str:
        """Changes with anything that `method` would see, or be scored against."""
        return self.digest if method.track else self._features_digest

    def whole(self, method: MethodSpec) -> Part:
        whole = Part(self.inputs_for(method), self._anonymous_samples)
        return whole if self._is_trained_on.all() else whole.subset(np.flatnonzero(self._is_trained_on))

    @cached_property
    def _is_trained_on(self) -> Flags:
        if self.task.kind == "cluster" and "for_tuning" in self.samples:
            return np.asarray(self.samples["for_tuning"], bool)
        return np.ones(len(self.samples), bool)

    @cached_property
    def folds(self) -> list[Fold]:
        samples, folds = self._anonymous_samples, []
        for number in range(self.samples["fold"].max() + 1):
            held_out = (self.samples["fold"] == number).to_numpy()
            train_rows = np.flatnonzero(~held_out & self._is_trained_on)
            train = samples.iloc[train_rows].reset_index(drop=True)
            test_rows = np.flatnonzero(held_out)
            if self.task.kind == "classify":
                # In a file sorted by class, the order of the groups would give their classes away.
                test_rows = test_rows[np.argsort(samples["group"].to_numpy()[test_rows], kind="stable")]
            test = _without_truth(samples.iloc[test_rows]).reset_index(drop=True)
            folds.append(Fold(number, train_rows, train, test_rows, test))
        return folds

    @cached_property
    def _anonymous_samples(self) -> pd.DataFrame:
        samples = self.samples.drop(columns=["id", "fold"])
        return samples.assign(
            **{name: _opaque(samples[name]) for name in ("group", "episode") if name in samples}
        )

    def _sample_table(self, dataset: Dataset) -> pd.DataFrame:
        parts = (dataset.metadata.reset_index(drop=True), dataset.truth.reset_index(drop=True))
        samples = pd.concat(parts, axis=1).astype({"id": "str", "group": "str", "label": "str"})
        if self.task.kind == "cluster":
            samples["episode"] = samples.get("episode", samples["group"]).astype("str")
            if samples.groupby("episode")["group"].nunique().max() > 1:
                raise InputError(f"Task {self.task.name} has an episode that lies in two groups.")
        elif unlabelled := samples["label"].isna().sum():
            raise InputError(f"Task {self.task.name} has {unlabelled} samples with no label. Leave them out.")
        if "fold" not in samples or not self.grouped:
            return samples.assign(fold=assign_folds(samples, self.task.kind, self.task.folds, self.grouped))
        folds, names = pd.factorize(samples["fold"], sort=True)
        if len(names) < 2 or folds.min() < 0 or samples.groupby("group")["fold"].nunique().max() > 1:
            raise InputError(f"Task {self.task.name} needs two folds or more, with each group wholly in one.")
        return samples.assign(fold=folds)


def _without_truth(samples: pd.DataFrame) -> pd.DataFrame:
    return samples[[name for name in _KNOWN_WHEN_PREDICTING if name in samples]]


def _opaque(names: pd.Series) -> Rows:
    """Codes in the order of the names' hashes, since the order of the names can follow the class."""
    codes, distinct = pd.factorize(names)
    hashes = [hashlib.sha256(name.encode()).hexdigest() for name in distinct]
    return np.asarray(np.argsort(np.argsort(hashes))[codes], np.intp)
