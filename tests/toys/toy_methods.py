import ctypes
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin
from sklearn.cluster import DBSCAN
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info


class GroupJudge(ClassifierMixin, BaseEstimator):
    """Judges each object by the mean of all its rows."""

    def fit(self, X, y, groups):
        self.model_ = LogisticRegression().fit(X[["signal"]].groupby(groups).transform("mean"), y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X, groups):
        return self.model_.predict_proba(X[["signal"]].groupby(groups).transform("mean"))


class RankedClumps(ClusterMixin, BaseEstimator):
    def __init__(self, radius=0.5):
        self.radius = radius

    def fit(self, X, y=None):
        self.labels_ = DBSCAN(self.radius, min_samples=3).fit_predict(X[["time"]])
        self.cluster_scores_ = X["energy"][self.labels_ >= 0].groupby(self.labels_[self.labels_ >= 0]).sum()
        return self


class Spy(ClassifierMixin, BaseEstimator):
    """Logs which objects each fit saw, and which it was then asked about."""

    def __init__(self, log, knob=0.0):
        self.log = log
        self.knob = knob

    def fit(self, X, y):
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}, "a cell has one thread"
        self.seen_ = sorted(set(X["fingerprint"]))
        return self

    def predict(self, X):
        line = json.dumps({"fitted": self.seen_, "asked": sorted(set(X["fingerprint"])), "columns": list(X)})
        with open(self.log, "a") as log:  # noqa: PTH123
            log.write(line + "\n")
        return np.zeros(len(X), int)


class Dice(ClassifierMixin, BaseEstimator):
    """Draws from NumPy's global generator, as careless code does."""

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.random.randint(3, size=len(X))


class Reversed(LogisticRegression):
    """Lists its classes, and so its probabilities, backwards."""

    def fit(self, X, y):
        super().fit(X, y)
        self.classes_, self.coef_, self.intercept_ = (
            self.classes_[::-1],
            self.coef_[::-1],
            self.intercept_[::-1],
        )
        return self


class Faulty(ClassifierMixin, BaseEstimator):
    def __init__(self, fault):
        self.fault = fault

    def fit(self, X, y):
        print("a method's own chatter")
        if self.fault == "raise":
            raise RuntimeError("no | good <b>")
        if self.fault == "die":
            os._exit(3)
        if self.fault == "segfault":
            ctypes.string_at(0)
        if self.fault == "exit":
            raise SystemExit(0)
        if self.fault == "hang":
            subprocess.Popen(["sleep", "600"])
            Path(f"hanging-{os.getpid()}").touch()
            # Like compiled code, this never lets another thread run.
            ctypes.PyDLL(None).sleep(600)
        if self.fault == "greedy":
            self.hoard_ = [b"x" * 50_000_000 for _ in range(20)]
            time.sleep(600)
        if self.fault == "once" and not Path("failed").exists():
            Path("failed").touch()
            raise OSError("not yet")
        return self

    def predict_proba(self, X):
        table = pd.DataFrame(1 / 3, index=X.index, columns=range(3))
        return {"nan": table * np.nan, "shape": table[:-1], "sum": table * 2}.get(self.fault, table)


class Slow(ClassifierMixin, BaseEstimator):
    """Depends on its parameter and on the global generator, so that a resumed study must match in both."""

    def __init__(self, noise=1.0, seconds=0.03):
        self.noise = noise
        self.seconds = seconds

    def fit(self, X, y):
        time.sleep(self.seconds)
        self.model_ = LogisticRegression().fit(X + np.random.normal(0, self.noise, X.shape), y)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


class ThreadCounter(Dice):
    """Reports, as if they were training curves, how many threads it was given."""

    def __init__(self, n_jobs=None):
        self.n_jobs = n_jobs

    def fit(self, X, y):
        self.history_ = {"n_jobs": [self.n_jobs], "blas": [max(p["num_threads"] for p in threadpool_info())]}
        return self
