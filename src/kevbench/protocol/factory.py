"""Builds a method's estimator, and its preprocessing, from parameter values."""

import inspect
import pickle
import random
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kevbench.dataset import Inputs
from kevbench.errors import InputError, suggestion
from kevbench.protocol.learners import Classifier, Clusterer, Learner
from kevbench.protocol.pinned import local_paths
from kevbench.protocol.preprocessing import columns_hidden_from_trees, feeds_trees_unscaled, make_preprocessor
from kevbench.specs.imports import load_object
from kevbench.specs.method import MethodSpec, Parameters
from kevbench.specs.python_methods import is_clusterer

_PRESERVES_UNITS = ("none", "impute")


@dataclass(frozen=True)
class EstimatorFactory:
    """Makes the estimators of one method on one track, with the run's seed, device and threads."""

    method: MethodSpec
    track: str
    seed: int
    device: str
    threads: int = 1
    has_raw_units: bool = False
    """Whether the task's table may be in any units."""
    primary_metric: str = "f1"

    @property
    def defaults(self) -> Parameters:
        """The parameters of the first trial, and of a fit with no tuning."""
        return self.method.defaults_on(self.track)

    def learner(self, parameters: Parameters) -> Learner:
        """Return a new, unfitted learner with these `parameters`."""
        # TOML has no null.
        given: Parameters = {name: None if value == "None" else value for name, value in parameters.items()}
        preprocess = given.pop("preprocess")
        # What is missing can tell a classifier much, but would split a clusterer's states in two.
        flag_gaps = self.method.kind == "classify"
        preprocessor = make_preprocessor(preprocess, flag_gaps, self._removes_units(preprocess), self.seed)
        if self.method.cuda:
            given["device"] = self.device
        estimator = self._estimator(given | self._files)
        if self.method.kind == "cluster":
            return Clusterer(
                estimator, preprocessor, self.method.cluster_count_parameter, self.method.supervised
            )
        if is_clusterer(estimator):
            raise InputError(
                f"{self.method.estimator} learns nothing from labels, so its clusters are not classes. "
                'Add kind = "cluster" to its TOML, and run it on a clustering task.'
            )
        return Classifier(estimator, preprocessor)

    def seed_global_generators(self) -> None:
        """Seed them, so that a method with no `random_state` does not depend on what ran before it."""
        random.seed(self.seed)
        np.random.seed(self.seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self.seed)

    def check(self) -> None:
        """Refuse an estimator that cannot be loaded, or that lacks a parameter which the spec names."""
        method = self.method
        named = [*self.defaults, *method.search, *method.files]
        named += [method.stages.parameter, "warm_start"] if method.stages else []
        named += [method.cluster_count_parameter] if method.cluster_count_parameter else []
        named += ["device"] if method.cuda else []
        accepted = inspect.signature(self._constructor).parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            return
        for name in named:
            if name not in (*accepted, "preprocess") and "__" not in name:
                raise InputError(
                    f"{method.estimator} has no parameter '{name}'. {suggestion(name, accepted)}"
                )

    def check_units(self, inputs: Inputs) -> None:
        """Refuse a user's scikit-learn tree that would be blind to a column of `inputs`."""
        preprocess = self.defaults["preprocess"]
        if not (self.has_raw_units and isinstance(inputs, pd.DataFrame)):
            return
        if preprocess not in _PRESERVES_UNITS or self._removes_units(preprocess):
            return
        hidden = columns_hidden_from_trees(inputs)
        if hidden and feeds_trees_unscaled(self.learner(self.defaults).estimator):
            remedy = (
                'Pass make_pipeline(QuantileTransformer(), estimator), or a TOML with preprocess = "rescale"'
                if self.method.pickled
                else 'Add preprocess = "rescale" to its TOML'
            )
            raise InputError(
                f"{self.method.name} would be blind to {', '.join(map(repr, hidden))}: scikit-learn's trees "
                f"cannot split values that are under 1e-7 apart, or above 3e38. {remedy}."
            )

    def _removes_units(self, preprocess: str) -> bool:
        """A user's estimator may rely on the units, unless it has asked for a scaling anyway."""
        may_rescale = self.method.is_built_in or preprocess not in _PRESERVES_UNITS
        return self.has_raw_units and self.method.takes_features and may_rescale

    @cached_property
    def _constructor(self) -> Any:
        if pickled := self.method.pickled:
            return lambda: pickle.loads(pickled)
        return load_object(self.method.estimator, self.method.folder)

    @cached_property
    def _files(self) -> dict[str, str]:
        return {name: str(path) for name, path in local_paths(self.method).items()}

    def _estimator(self, given: Parameters) -> Any:
        nested = {name: given.pop(name) for name in list(given) if "__" in name}
        from_run = {"random_state": self.seed, "primary_metric": self.primary_metric}
        if self.threads > 1:
            from_run["n_jobs"] = self.threads
        accepted = inspect.signature(self._constructor).parameters
        estimator = self._constructor(**{k: v for k, v in from_run.items() if k in accepted} | given)
        if hasattr(estimator, "get_params"):
            for name, value in estimator.get_params().items():
                if value is None and name.endswith("random_state"):
                    nested.setdefault(name, self.seed)
                elif value is None and name == "n_jobs" and name in from_run:
                    nested.setdefault(name, self.threads)
        if nested:
            estimator.set_params(**nested)
        return estimator
