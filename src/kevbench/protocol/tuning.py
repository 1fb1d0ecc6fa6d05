"""Chooses a method's parameters by an Optuna study on inner folds of the training part."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.trial import TrialState

from kevbench.errors import InputError, describe_error
from kevbench.evaluation.scorer import load_scorer
from kevbench.evaluation.splits import assign_folds, even_sample
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.folds import Part
from kevbench.protocol.learners import Learner
from kevbench.specs.method import Parameters, Range, Stages
from kevbench.specs.task import TaskSpec
from kevbench.store.digests import digest_of
from kevbench.store.records import Trial

_RANDOM_TRIALS = 6
_UNPRUNED_TRIALS = 2


class TuningError(ValueError):
    """No trial gave a score."""


def tune(
    task: TaskSpec,
    factory: EstimatorFactory,
    train: Part,
    grouped: bool,
    trials: int,
    on_trial: Callable[[Trial], None] = lambda _: None,
    earlier: Sequence[Trial] = (),
) -> tuple[Parameters, list[Trial]]:
    """The best parameters, and every trial. The first trial is the defaults, and it wins a tie.

    The `earlier` trials of an interrupted study are replayed as the sampler asks for them again.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        search = _Search(task, factory, train, grouped, earlier)
        history = []
        for _ in range(trials):
            history.append(search.next_trial())
            on_trial(history[-1])
    complete = [trial for trial in history if trial.state == "complete"]
    if not complete:
        raise TuningError(f"every trial failed, the first with {history[0].error}")
    return max(complete, key=lambda trial: trial.merit).parameters, history


class _Search:
    def __init__(
        self, task: TaskSpec, factory: EstimatorFactory, train: Part, grouped: bool, earlier: Sequence[Trial]
    ) -> None:
        self.factory = factory
        self.metric = task.tuning_metric or task.primary_metric
        self.scorer = load_scorer(task.scorer, task.folder)
        if task.tuning_samples and task.kind == "classify" and factory.method.takes_features:
            train = train.subset(even_sample(train.samples, task.tuning_samples))
        folds = assign_folds(train.samples, task.kind, task.inner_folds, grouped)
        self.splits = [
            (train.subset(np.flatnonzero(folds != fold)), train.subset(np.flatnonzero(folds == fold)))
            for fold in range(folds.max() + 1)
        ]
        self.sign = 1
        """-1 if the metric is a loss, which the first predictions show."""
        self.study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(
                seed=factory.seed,
                n_startup_trials=_RANDOM_TRIALS,
                multivariate=True,
                group=True,
                constant_liar=False,
            ),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=_UNPRUNED_TRIALS),
        )
        self.tried: dict[str, Trial] = {}
        self.earlier = {trial.asked: trial for trial in reversed(earlier)}

    def next_trial(self) -> Trial:
        """Run, or recall, the trial that the sampler asks for next."""
        space = self.factory.method.search
        defaults = self.factory.defaults
        if not self.tried:
            space = {name: r for name, r in space.items() if name in defaults and r.holds(defaults[name])}
            self.study.enqueue_trial({name: defaults[name] for name in space})
        asked = self.study.ask({name: _distribution(values) for name, values in space.items()})
        parameters = defaults | asked.params
        # A small space of choices soon repeats itself.
        key = digest_of(parameters)
        if key in self.tried:
            trial = self.tried[key].model_copy(update={"seconds": 0.0})
        elif key in self.earlier:
            trial = self.tried[key] = self.earlier[key]
            for step, merit in trial.steps.items():
                asked.report(merit, step)
        else:
            trial = self.tried[key] = self._run(asked, parameters, key)
        if trial.state == "complete":
            self.study.tell(asked, trial.merit)
        else:
            self.study.tell(asked, state=TrialState.PRUNED if trial.state == "pruned" else TrialState.FAIL)
        return trial

    def _run(self, asked: optuna.Trial, parameters: Parameters, key: str) -> Trial:
        self.factory.seed_global_generators()
        self.steps: dict[int, float] = {}
        stages = self.factory.method.stages
        start = time.perf_counter()
        try:
            outcome = (
                self._grow(asked, parameters, stages) if stages else self._fold_by_fold(asked, parameters)
            )
        except InputError:
            raise
        except Exception as error:
            outcome = {"state": "failed", "error": describe_error(error)}
        return Trial(
            **{"parameters": parameters, **outcome},
            is_loss=self.sign < 0,
            asked=key,
            steps=self.steps,
            seconds=time.perf_counter() - start,
        )

    def _fold_by_fold(self, asked: optuna.Trial, parameters: Parameters) -> dict[str, Any]:
        predictions = []
        for table in self._predictions([self.factory.learner(parameters) for _ in self.splits]):
            predictions.append(table)
            if len(self.splits) / 2 <= len(predictions) < len(self.splits):
                merit = self._merit(predictions)
                if self._is_pruned(asked, merit, len(predictions)):
                    return {"state": "pruned", "score": self.sign * merit}
        return {"state": "complete", "score": self.sign * self._merit(predictions)}

    def _grow(self, asked: optuna.Trial, parameters: Parameters, stages: Stages) -> dict[str, Any]:
        learners = [self.factory.learner(parameters | {"warm_start": True}) for _ in self.splits]
        merit = -np.inf
        best_size = 0
        for size in stages.sizes:
            for learner in learners:
                learner.estimator.set_params(**{stages.parameter: size})
            grown = self._merit(list(self._predictions(learners)))
            if stages.stop_early and grown < merit:
                break
            merit = grown
            best_size = size
            if size != stages.sizes[-1] and self._is_pruned(asked, merit, size):
                return {"state": "pruned", "score": self.sign * merit}
        chosen = parameters | {stages.parameter: best_size} if stages.stop_early else parameters
        return {"state": "complete", "score": self.sign * merit, "parameters": chosen}

    def _predictions(self, learners: list[Learner]) -> Iterator[pd.DataFrame]:
        for learner, (train, validation) in zip(learners, self.splits, strict=True):
            learner.fit(train)
            yield learner.predict(validation.unlabelled())

    def _merit(self, predictions: list[pd.DataFrame]) -> float:
        """The task's own score, over the first inner folds together."""
        truth = pd.concat([part.samples for _, part in self.splits[: len(predictions)]], ignore_index=True)
        scorer = self.scorer(pd.concat(predictions, ignore_index=True), truth)
        merit = scorer.merit(self.metric)
        self.sign = -1 if scorer.is_loss(self.metric) else 1
        if not np.isfinite(merit):
            raise ValueError(f"{self.metric} is {merit}.")
        return merit

    def _is_pruned(self, asked: optuna.Trial, merit: float, step: int) -> bool:
        self.steps[step] = merit
        asked.report(merit, step)
        return asked.should_prune()


def _distribution(values: Range) -> optuna.distributions.BaseDistribution:
    if values.low is None or values.high is None:
        return optuna.distributions.CategoricalDistribution(values.choices)
    if values.is_integer:
        return optuna.distributions.IntDistribution(int(values.low), int(values.high), values.log)
    return optuna.distributions.FloatDistribution(values.low, values.high, values.log)
