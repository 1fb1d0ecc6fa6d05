"""Builds a method's estimator, and its preprocessing, from parameter values."""

import inspect
import pickle
import random
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, StandardScaler

from kevbench.errors import InputError, suggestion
from kevbench.protocol.learners import Classifier, Clusterer, Learner
from kevbench.specs.imports import load_object
from kevbench.specs.method import MethodSpec, Parameters


@dataclass(frozen=True)
class EstimatorFactory:
    """A method on one track, with the run's seed and device."""

    method: MethodSpec
    track: str
    seed: int
    device: str

    @property
    def defaults(self) -> Parameters:
        return self.method.defaults_on(self.track)

    def learner(self, parameters: Parameters) -> Learner:
        # TOML has no null.
        given: Parameters = {name: None if value == "None" else value for name, value in parameters.items()}
        preprocessor = self._preprocessor(given.pop("preprocess"))
        if self.method.cuda:
            given["device"] = self.device
        estimator = self._estimator(given)
        if self.method.kind == "cluster":
            return Clusterer(estimator, preprocessor, self.method.cluster_count_parameter)
        return Classifier(estimator, preprocessor)

    def seed_global_generators(self) -> None:
        """So that a method with no `random_state` does not depend on what its process ran before."""
        random.seed(self.seed)
        np.random.seed(self.seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self.seed)

    def check(self) -> None:
        """Refuses an estimator that cannot be loaded, or that lacks a parameter which the spec names."""
        method = self.method
        named = [*self.defaults, *method.search]
        named += [method.stages.parameter, "warm_start"] if method.stages else []
        named += [method.cluster_count_parameter] if method.cluster_count_parameter else []
        named += ["device"] if method.cuda else []
        accepted = inspect.signature(self._factory).parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            return
        for name in named:
            if name not in (*accepted, "preprocess") and "__" not in name:
                raise InputError(
                    f"{method.estimator} has no parameter '{name}'. {suggestion(name, accepted)}"
                )

    @cached_property
    def _factory(self) -> Any:
        if pickled := self.method.pickled:
            return lambda: pickle.loads(pickled)
        return load_object(self.method.estimator, self.method.folder)

    def _estimator(self, given: Parameters) -> Any:
        nested = {name: given.pop(name) for name in list(given) if "__" in name}
        if "random_state" in inspect.signature(self._factory).parameters:
            given.setdefault("random_state", self.seed)
        estimator = self._factory(**given)
        if hasattr(estimator, "get_params"):
            unset = (name for name, value in estimator.get_params().items() if value is None)
            nested = {name: self.seed for name in unset if name.endswith("random_state")} | nested
        if nested:
            estimator.set_params(**nested)
        return estimator

    def _preprocessor(self, name: str) -> Any:
        if name == "none":
            return None
        # What is missing can tell a classifier much, but would split a clusterer's states in two.
        imputer = SimpleImputer(
            strategy="median", add_indicator=self.method.kind == "classify", keep_empty_features=True
        )
        scalers = {
            "impute": "passthrough",
            "standard": StandardScaler(),
            "min-max": MinMaxScaler(),
            "quantile": QuantileTransformer(n_quantiles=200, random_state=self.seed),
        }
        return make_pipeline(imputer, scalers[name])
