"""Judges each object from its whole record."""

from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from kevbench.estimators.base import ProbabilityClassifier
from kevbench.signal.arrays import FloatArray, IndexArray
from kevbench.signal.record_features import timing_features, track_features, track_points
from kevbench.signal.windows import Windows

_SHORTEST_PIECE = 60
_POINTS_PER_TRACK = 100


class WholeRecord(ProbabilityClassifier):
    """A quadratic discriminant and extra trees on a few features of a record, its halves and its quarters.

    Each class has its own covariance, because black holes spread widely around the neutron stars. If there
    are colours, half the vote goes to extra trees on points along the colour-intensity track.

    X is rows of intensity and colours, or `Windows` of them, with each object's in order of time.

    Parameters
    ----------
    shrinkage : float
        How far each class's covariance is drawn towards the identity.
    n_trees : int
        The number of extra trees.
    random_state : int, optional
        Seeds everything that is drawn at random.
    """

    def __init__(self, shrinkage: float = 0.1, n_trees: int = 200, random_state: int | None = None) -> None:
        self.shrinkage = shrinkage
        self.n_trees = n_trees
        self.random_state = random_state

    def fit(self, X: Windows | ArrayLike, y: ArrayLike, groups: ArrayLike) -> Self:
        """Fit to the objects that `groups` marks in `X`, with the classes `y`, and return the estimator."""
        self.classes_, classes = np.unique(y, return_inverse=True)
        keys = pd.DataFrame({"group": np.asarray(groups), "label": classes})
        objects = keys.groupby(["group", "label"]).indices
        even = np.full(len(self.classes_), 1 / len(self.classes_))
        trees = ExtraTreesClassifier(
            self.n_trees, min_samples_leaf=3, class_weight="balanced", random_state=self.random_state
        )
        members = [
            [
                make_pipeline(
                    StandardScaler(), QuadraticDiscriminantAnalysis(priors=even, reg_param=self.shrinkage)
                ),
                trees,
            ],
            [trees],
        ]
        labels = [label for _, label in objects]
        self.members_ = [
            [clone(member).fit(np.concatenate(view), np.repeat(labels, view.shape[1])) for member in own]
            for view, own in zip(_views(X, objects.values()), members, strict=False)
        ]
        return self

    def predict_proba(self, X: Windows | ArrayLike, groups: ArrayLike | None = None) -> FloatArray:
        """Return each sample's probabilities, which are its object's. Without `groups`, `X` is one object."""
        check_is_fitted(self)
        count = len(X) if isinstance(X, Windows) else np.shape(X)[0]
        codes = np.zeros(count, int) if groups is None else pd.factorize(np.asarray(groups))[0]
        views = _views(X, pd.Series(codes).groupby(codes).indices.values())
        votes = [
            np.mean([member.predict_proba(np.concatenate(view)) for member in own], axis=0)
            .reshape(*view.shape[:2], -1)
            .mean(axis=1)
            for view, own in zip(views, self.members_, strict=True)
        ]
        return np.asarray(np.mean(votes, axis=0)[codes])


def _views(X: Windows | ArrayLike, objects: Iterable[IndexArray]) -> list[FloatArray]:
    """Arrays of shape (objects, pieces or points, features)."""
    pieces, points = [], []
    for rows in objects:
        record = np.asarray(
            X[rows].isolated().series if isinstance(X, Windows) else np.asarray(X)[rows].T, float
        )
        named = [
            track_features(piece) | (timing_features(piece[0]) if isinstance(X, Windows) else {})
            for piece in _pieces(record)
        ]
        pieces.append([list(features.values()) for features in named])
        if len(record) > 1:
            points.append(track_points(record, _POINTS_PER_TRACK))
    return [np.array(view) for view in (pieces, points) if view]


def _pieces(record: FloatArray) -> Iterator[FloatArray]:
    """The whole, three halves and seven quarters: they show how much a record's features can vary."""
    size = record.shape[1]
    for parts in (1, 2, 4):
        length = max(size // parts, min(size, _SHORTEST_PIECE))
        for start in np.linspace(0, size - length, 2 * parts - 1).astype(int):
            yield record[:, start : start + length]
