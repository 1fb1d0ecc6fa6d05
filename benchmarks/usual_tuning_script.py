"""The peer: nested tuning as a competent user writes it, with Optuna, cross_val_score and MLflow.

Usage: python usual_tuning_script.py FOLDER TRIALS SEED CORES. FOLDER holds problem.pickle and gets f1.json.
"""

import json
import pickle
import sys
from pathlib import Path

import mlflow
import numpy as np
import optuna
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.utils.class_weight import compute_sample_weight
from xgboost import XGBClassifier

folder = Path(sys.argv[1])
trials, seed, cores = map(int, sys.argv[2:])
X, y, outer_folds, inner_folds, methods = pickle.loads((folder / "problem.pickle").read_bytes())


def suggest(trial, name, values):
    if values["choices"]:
        return trial.suggest_categorical(name, values["choices"])
    draw = trial.suggest_int if isinstance(values["low"], int) else trial.suggest_float
    return draw(name, values["low"], values["high"], log=values["log"])


def model_and_weights(method, parameters, labels, threads):
    given = {name: None if value == "None" else value for name, value in parameters.items()}
    if method == "random-forest":
        return RandomForestClassifier(**given, n_jobs=threads, random_state=seed), {}
    weights = compute_sample_weight("balanced", labels) ** given.pop("balance")
    return XGBClassifier(**given, n_jobs=threads, random_state=seed), {
        "sample_weight": weights / weights.mean()
    }


def tuned_predictions(method, defaults, space, fold):
    train = outer_folds != fold

    def objective(trial):
        parameters = defaults | {name: suggest(trial, name, values) for name, values in space.items()}
        model, weights = model_and_weights(method, parameters, y[train], 1)
        splits = PredefinedSplit(inner_folds[fold])
        # On data of this size, folds in parallel are faster than threads within a model.
        score = cross_val_score(
            model, X[train], y[train], cv=splits, scoring="f1_macro", params=weights, n_jobs=cores
        ).mean()
        with mlflow.start_run(nested=True):
            mlflow.log_params(parameters)
            mlflow.log_metric("f1", score)
        return score

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({name: defaults[name] for name in space})
    study.optimize(objective, n_trials=trials)
    model, weights = model_and_weights(method, defaults | study.best_params, y[train], cores)
    return model.fit(X[train], y[train], **weights).predict(X[~train])


mlflow.set_tracking_uri(f"sqlite:///{folder}/peer.db")
scores = {}
for method, (defaults, space) in methods.items():
    with mlflow.start_run(run_name=method):
        predicted = np.empty_like(y)
        for fold in np.unique(outer_folds):
            predicted[outer_folds == fold] = tuned_predictions(method, defaults, space, fold)
        scores[method] = f1_score(y, predicted, average="macro")
        mlflow.log_metric("f1", scores[method])
(folder / "f1.json").write_text(json.dumps(scores))
