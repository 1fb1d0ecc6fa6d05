"""CatBoost as a classifier that can keep growing, and is saved in CatBoost's own binary format."""

import tempfile
from pathlib import Path
from typing import Any, Self

import catboost
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from kevbench.estimators.base import ProbabilityClassifier
from kevbench.signal.arrays import FloatArray


class CatBoost(ProbabilityClassifier):
    """CatBoost's gradient-boosted symmetric trees. Gaps may be left as NaN.

    Parameters
    ----------
    iterations, depth, rsm, random_strength, auto_class_weights
        As in `catboost.CatBoostClassifier`, with its defaults.
    learning_rate : float, optional
        Unset, CatBoost derives it from the number of rows and of `iterations`.
    warm_start : bool
        Whether a later `fit` adds trees up to `iterations`, at the learning rate of the first.
    n_jobs : int
        The number of threads.
    random_state : int, optional
        The seed.
    """

    def __init__(
        self,
        iterations: int = 1000,
        learning_rate: float | None = None,
        depth: int = 6,
        rsm: float = 1.0,
        random_strength: float = 1.0,
        auto_class_weights: str | None = None,
        warm_start: bool = False,
        n_jobs: int = 1,
        random_state: int | None = None,
    ) -> None:
        self.iterations = iterations
        self.learning_rate = learning_rate
        self.depth = depth
        self.rsm = rsm
        self.random_strength = random_strength
        self.auto_class_weights = auto_class_weights
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grow the trees on the table `X` and its classes `y`, and return the classifier."""
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        self.classes_, codes = np.unique(y, return_inverse=True)
        earlier = getattr(self, "booster_", None) if self.warm_start else None
        booster = catboost.CatBoostClassifier(
            iterations=self.iterations - (0 if earlier is None else earlier.tree_count_),
            learning_rate=self.learning_rate if earlier is None else self.learning_rate_,
            depth=self.depth,
            rsm=self.rsm,
            random_strength=self.random_strength,
            auto_class_weights=self.auto_class_weights,
            thread_count=self.n_jobs,
            random_seed=self.random_state,
            logging_level="Silent",
            allow_writing_files=False,
        )
        self.booster_ = booster.fit(self._pool(X, codes), init_model=earlier)
        if earlier is None:
            self.learning_rate_: float = booster.learning_rate_
        return self

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the probability of each class for each row of `X`."""
        check_is_fitted(self)
        X = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        return np.asarray(self.booster_.predict_proba(self._pool(X), thread_count=self.n_jobs))

    @property
    def feature_importances_(self) -> FloatArray:
        """Each feature's share of the change that all splits make to the predictions."""
        return np.asarray(self.booster_.get_feature_importance(thread_count=self.n_jobs) / 100)

    def _pool(self, X: ArrayLike, codes: ArrayLike | None = None) -> catboost.Pool:
        # Given a plain array, CatBoost would read it on every core.
        return catboost.Pool(X, codes, thread_count=self.n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "booster_" in state:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "model.cbm")
                self.booster_.save_model(str(file))
                state["booster_"] = np.fromfile(file, np.uint8)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "booster_" in state:
            self.booster_ = catboost.CatBoostClassifier().load_model(blob=state["booster_"].tobytes())
