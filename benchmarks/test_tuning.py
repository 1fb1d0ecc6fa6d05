"""Tuning XGBoost on sources-chandra, beside an Optuna script that prunes and stops early, and beside FLAML.

All three get the same features, outer and inner folds and metric, and one thread. None logs to MLflow.
"""

import numpy as np
import optuna
import pandas as pd
import xgboost
from flaml import AutoML
from measuring import timed
from sklearn.metrics import f1_score
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.class_weight import compute_sample_weight

from kevbench.evaluation.splits import assign_folds
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.task_data import TaskData
from kevbench.protocol.training import tune_and_fit
from kevbench.specs.catalogue import find
from kevbench.specs.experiment import DEFAULT_TRIALS
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

OUTER_FOLDS = 2
ROUNDS_PER_CHECK = 10
PATIENCE_IN_CHECKS = 3
# Scores on so few folds move by a few hundredths with the seed.
SAME_SCORE = 0.04


def suggest(trial, name, values):
    draw = trial.suggest_int if values.is_integer else trial.suggest_float
    return draw(name, values.low, values.high, log=values.log)


def new_booster(parameters, X, y):
    """Returns an untrained booster and its training matrix."""
    ours_only = ("balance", "n_estimators", "preprocess")
    given = {name: value for name, value in parameters.items() if name not in ours_only}
    weights = compute_sample_weight("balanced", y) ** parameters["balance"]
    matrix = xgboost.QuantileDMatrix(X, y, weight=weights / weights.mean(), max_bin=given["max_bin"])
    fixed = {"objective": "multi:softmax", "num_class": y.max() + 1, "nthread": 1}
    return xgboost.Booster(given | fixed, [matrix]), matrix


def optuna_script(method, X, y, inner, X_test):
    """Grows the inner folds' boosters together, so that a poor trial is pruned after ten rounds.

    It has kevbench's search space, first trial, trial count, sampler and pruner.
    """
    splits = list(PredefinedSplit(inner).split())
    held_out = [xgboost.DMatrix(X[rows]) for _, rows in splits]
    truth = np.concatenate([y[rows] for _, rows in splits])

    def objective(trial):
        parameters = method.defaults | {name: suggest(trial, name, r) for name, r in method.search.items()}
        boosters = [new_booster(parameters, X[rows], y[rows]) for rows, _ in splits]
        scores = []
        for start in range(0, parameters["n_estimators"], ROUNDS_PER_CHECK):
            predicted = []
            for (booster, matrix), validation in zip(boosters, held_out, strict=True):
                for number in range(start, start + ROUNDS_PER_CHECK):
                    booster.update(matrix, number)
                predicted.append(booster.predict(validation))
            scores.append(f1_score(truth, np.concatenate(predicted), average="macro"))
            trial.report(scores[-1], start)
            if trial.should_prune():
                raise optuna.TrialPruned
            if len(scores) - 1 - np.argmax(scores) >= PATIENCE_IN_CHECKS:
                break
        trial.set_user_attr("rounds", ROUNDS_PER_CHECK * (int(np.argmax(scores)) + 1))
        return max(scores)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=6, multivariate=True),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
    )
    study.enqueue_trial({name: method.defaults[name] for name in method.search})
    study.optimize(objective, n_trials=DEFAULT_TRIALS)
    booster, matrix = new_booster(method.defaults | study.best_params, X, y)
    for number in range(study.best_trial.user_attrs["rounds"]):
        booster.update(matrix, number)
    return booster.predict(xgboost.DMatrix(X_test)).astype(int)


def flaml_script(X, y, inner, X_test, budget_s):
    """FLAML searches its own space until its time is up, so it is given a time and judged by its score."""
    automl = AutoML(task="classification", metric="macro_f1", estimator_list=["xgboost"], n_jobs=1, verbose=0)
    options = {"eval_method": "cv", "split_type": "group", "n_splits": inner.max() + 1, "groups": inner}
    automl.fit(X, y, time_budget=budget_s, seed=0, auto_augment=False, mlflow_logging=False, **options)
    return automl.predict(X_test)


def test_tuning(one_thread, report):
    task = find(TaskSpec, "sources-chandra")
    method = find(MethodSpec, "xgboost")
    data = TaskData(task, task.resolve({}))
    factory = EstimatorFactory(method, task.track, 0, "cpu")
    X = data.features.to_numpy()
    y, classes = pd.factorize(data.samples["label"], sort=True)

    def ours(fold):
        train, test = fold.parts(data.features)
        trained = tune_and_fit(task, factory, train, grouped=True, trials=DEFAULT_TRIALS)
        return classes.get_indexer(trained.learner.predict(test)["label"])

    runs = {"kevbench": [], "Optuna": [], "FLAML": []}
    folds = [data.folds[number] for number in range(OUTER_FOLDS)]
    for fold in folds:
        inner = assign_folds(fold.train_samples, task.kind, task.inner_folds, True)
        problem = (X[fold.train_rows], y[fold.train_rows], inner, X[fold.test_rows])
        runs["kevbench"].append(timed(ours, fold))
        runs["Optuna"].append(timed(optuna_script, method, *problem))
        runs["FLAML"].append(timed(flaml_script, *problem, budget_s=2 * runs["kevbench"][-1].wall_s))

    truth = np.concatenate([y[fold.test_rows] for fold in folds])
    seconds = {name: sum(run.cpu_s for run in side) for name, side in runs.items()}
    scores = {
        name: f1_score(truth, np.concatenate([run.result for run in side]), average="macro")
        for name, side in runs.items()
    }
    report(
        "; ".join(
            f"{name} {seconds[name]:.1f} s of CPU time ({seconds[name] / seconds['kevbench']:.2f}x), "
            f"macro F1 {scores[name]:.3f}"
            for name in runs
        )
    )
    assert abs(scores["kevbench"] - scores["Optuna"]) < SAME_SCORE
    assert scores["kevbench"] > scores["FLAML"] - SAME_SCORE
