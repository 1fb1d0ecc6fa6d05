"""Six unlike classifiers of a table, pooled and calibrated."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from kevbench.estimators.base import (
    ProbabilityClassifier,
    best_temperature,
    centres_and_scales,
    validation_splits,
)
from kevbench.estimators.boosting import BoostedTrees
from kevbench.estimators.oblique import ObliqueForest
from kevbench.signal.arrays import FloatArray, IndexArray

# No member may veto a class by giving it nothing.
_LEAST_PROBABILITY = 2e-3
_CALIBRATION_PARTS = 3
_FEWEST_TO_CALIBRATE = 200
_ROWS_PER_BATCH = 10_000


class PooledEnsemble(ProbabilityClassifier):
    """Boosted trees, an oblique forest, linear and kernel regressions and networks, by geometric mean.

    Trees take missing values as they are; the others get the mean and a flag. One temperature, learnt on
    held-back groups, calibrates the pool before it is refitted to all samples.

    Parameters
    ----------
    balance : float
        The probabilities are for class shares equal to the training shares to the power of 1 - balance.
    n_trees, n_landmarks : int
        The size of the tree ensembles, and of the kernel approximations.
    random_state : int, optional
        Seeds everything that is drawn at random.
    """

    def __init__(
        self,
        balance: float = 0.35,
        n_trees: int = 200,
        n_landmarks: int = 800,
        random_state: int | None = None,
    ) -> None:
        self.balance = balance
        self.n_trees = n_trees
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to the samples `X` and their classes `y`, holding back whole `groups`, and return self."""
        table, seed = self._table(X), int(check_random_state(self.random_state).randint(2**30))
        self.classes_, classes, counts = np.unique(np.asarray(y), return_inverse=True, return_counts=True)
        self.log_shares_, self.temperature_ = np.log(counts / counts.sum()), 1.0
        kept, held = validation_splits(classes, groups, _CALIBRATION_PARTS, seed)[0]
        if len(classes) >= _FEWEST_TO_CALIBRATE and len(held) < len(classes):
            self._fit_members(table[kept], classes[kept], seed)
            self.temperature_ = best_temperature(self._pooled(table[held]), classes[held])
        self._fit_members(table, classes, seed)
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the probability of each of `classes_` for each sample of `X`."""
        check_is_fitted(self)
        logits = self._pooled(self._table(X)) / self.temperature_ - self.balance * self.log_shares_
        return np.asarray(softmax(logits, axis=1))

    def _table(self, X: Any) -> FloatArray:
        return np.asarray(X, float)

    def _fit_members(self, table: FloatArray, classes: IndexArray, seed: int) -> None:
        self.centres_, self.scales_ = centres_and_scales(table)
        self.has_gaps_ = np.isnan(table).any(axis=0)
        filled = self._filled(table)
        boosted = BoostedTrees(
            self.n_trees, 0.07, 5, 0.3, subsample=0.7, colsample_bytree=0.3, max_bin=64, random_state=seed
        )
        trees: list[Any] = [boosted, ObliqueForest(max(1, self.n_trees // 3), random_state=seed)]
        networks = [
            (
                str(number),
                MLPClassifier(
                    (128,), alpha=0.3, learning_rate_init=3e-3, max_iter=60, random_state=seed + number
                ),
            )
            for number in range(3)
        ]
        smooth = [VotingClassifier(networks, voting="soft"), LogisticRegression(C=0.5, max_iter=300)]
        for kernel in ("rbf", "laplacian"):
            landmarks = min(self.n_landmarks, len(table))
            mapping = Nystroem(kernel, gamma=1.2 / table.shape[1], n_components=landmarks, random_state=seed)
            smooth.append(make_pipeline(mapping, LogisticRegression(C=80, max_iter=200)))
        # The networks are stopped short on purpose, which regularises them.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.trees_ = [member.fit(table, classes) for member in trees]
            self.smooth_ = [member.fit(filled, classes) for member in smooth]

    def _filled(self, table: FloatArray) -> FloatArray:
        """Standardised, with outliers drawn in towards three sigma."""
        scaled = np.nan_to_num((table - self.centres_) / self.scales_)
        return np.hstack([scaled / np.hypot(1, scaled / 3), 0.7 * np.isnan(table[:, self.has_gaps_])])

    def _pooled(self, table: FloatArray) -> FloatArray:
        pooled = []
        for rows in np.array_split(table, len(table) // _ROWS_PER_BATCH + 1):
            filled = self._filled(rows)
            votes = [member.predict_proba(rows) for member in self.trees_]
            votes += [member.predict_proba(filled) for member in self.smooth_]
            pooled.append(np.log(np.array(votes) + _LEAST_PROBABILITY).mean(axis=0))
        return np.concatenate(pooled)
