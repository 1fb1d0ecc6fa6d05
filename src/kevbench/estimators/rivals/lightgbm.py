"""LightGBM as a classifier that takes any column names, and is saved in LightGBM's own text format."""

from typing import Any, Self

import lightgbm
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from kevbench.estimators.base import ProbabilityClassifier
from kevbench.signal.arrays import FloatArray


class LightGBM(ProbabilityClassifier):
    """LightGBM's gradient-boosted trees. Gaps may be left as NaN.

    Parameters
    ----------
    n_estimators, learning_rate, num_leaves, min_child_samples, colsample_bytree, reg_lambda, class_weight
        As in `lightgbm.LGBMClassifier`, with its defaults.
    subsample : float
        The share of the rows that is drawn anew for each round.
    extra_trees : bool
        Whether each split tries only one random threshold for each feature.
    n_jobs : int
        The number of threads.
    random_state : int, optional
        The seed.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        num_leaves: int = 31,
        min_child_samples: int = 20,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        reg_lambda: float = 0.0,
        extra_trees: bool = False,
        class_weight: str | None = None,
        n_jobs: int = 1,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.min_child_samples = min_child_samples
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.reg_lambda = reg_lambda
        self.extra_trees = extra_trees
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grow the trees on the table `X` and its classes `y`, and return the classifier."""
        # As an array, since LightGBM refuses column names such as F[erg/s].
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        if len(np.unique(y)) < 2:
            raise ValueError("LightGBM needs two classes or more, but y holds one class.")
        # Left to itself, LightGBM picks the layout of its histograms by timing both.
        fitted = lightgbm.LGBMClassifier(
            **self.get_params(), subsample_freq=1, deterministic=True, force_col_wise=True, verbose=-1
        ).fit(X, y)
        self.classes_ = fitted.classes_
        self.booster_ = fitted.booster_
        return self

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the probability of each class for each row of `X`."""
        check_is_fitted(self)
        X = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        given = np.asarray(self.booster_.predict(X, num_threads=self.n_jobs), float)
        return np.column_stack([1 - given, given]) if given.ndim == 1 else given

    @property
    def feature_importances_(self) -> FloatArray:
        """Each feature's share of the gain of all splits."""
        gains = self.booster_.feature_importance("gain")
        return np.asarray(gains / (gains.sum() or 1))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "booster_" in state:
            state["booster_"] = self.booster_.model_to_string()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "booster_" in state:
            self.booster_ = lightgbm.Booster(model_str=state["booster_"])
