"""Oblique decision trees (OC1), and ClassX's voting set of them."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kevbench.estimators.base import ProbabilityClassifier, centres_and_scales
from kevbench.estimators.oc1 import Ints, Search, grow, leaves_of, summed_upwards
from kevbench.signal.arrays import BoolArray, FloatArray

Tree = tuple[Ints, Ints, FloatArray, FloatArray]
"""For each node: its left child or 0, its features, its hyperplane and its class probabilities."""
ClassWeight = dict[Any, float] | str | None


class _ObliqueTrees(ProbabilityClassifier):
    """What a tree and a forest share. Missing values become the mean, and a flag that splits can use too."""

    trees_: list[Tree]
    _lower_limits: ClassVar[dict[str, tuple[type, float]]] = {
        "n_restarts": (Integral, 0),
        "n_jumps": (Integral, 0),
        "max_combined": (Integral, 1),
        "max_depth": (Integral, 1),
        "axis_bias": (Real, 1),
        "min_weight_fraction_leaf": (Real, 0),
    }

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the probability of each of `classes_` for each sample of `X`."""
        check_is_fitted(self)
        columns = self._columns(
            validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        )
        votes = np.zeros((columns.shape[1], len(self.classes_)))
        for lefts, chosen, planes, probabilities in self.trees_:
            # A memory-mapped model's arrays are read-only, which the compiled code does not take.
            arrays = (np.require(array, requirements=["C", "W"]) for array in (lefts, chosen, planes))
            votes += probabilities[leaves_of(columns, *arrays)]
        return votes / len(self.trees_)

    def _prepare(
        self, X: ArrayLike, y: ArrayLike, share_tried: float
    ) -> tuple[FloatArray, Ints, FloatArray, Search]:
        self._check_parameters()
        table, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        self.centres_, self.scales_ = centres_and_scales(table)
        # Columns that are missing together, such as one survey's bands, share a flag.
        patterns = {np.packbits(gaps).tobytes(): i for i, gaps in enumerate(np.isnan(table).T) if gaps.any()}
        self.flagged_ = np.array(list(patterns.values()), int)
        columns = self._columns(table)
        weights = compute_sample_weight(self.class_weight, y).astype(float)
        if not weights.min() > 0:
            raise ValueError(f"class_weight must be positive, not {self.class_weight}.")
        tried = max(1, round(share_tried * len(columns)))
        search = Search(
            twoing=self.criterion == "twoing",
            restarts=int(self.n_restarts),
            jumps=int(self.n_jumps),
            features_tried=tried,
            features_combined=int(min(tried, self.max_combined or tried)),
            axis_bias=float(self.axis_bias),
            min_leaf_weight=float(self.min_weight_fraction_leaf * weights.sum()),
            max_depth=int(self.max_depth or -1),
        )
        return columns, classes.astype(np.int64), weights, search

    def _columns(self, table: FloatArray) -> FloatArray:
        scaled = np.nan_to_num((table - self.centres_) / self.scales_)
        return np.ascontiguousarray(np.hstack([scaled, np.isnan(table[:, self.flagged_])]).T)

    def _class_totals(self, lefts: Ints, leaves: Ints, classes: Ints, weights: FloatArray) -> FloatArray:
        shape = (len(lefts), len(self.classes_))
        at_leaves = np.bincount(leaves * shape[1] + classes, weights, shape[0] * shape[1]).reshape(shape)
        return np.asarray(summed_upwards(lefts, at_leaves))

    def _check_parameters(self) -> None:
        if self.criterion not in ("twoing", "gini"):
            raise ValueError(f"criterion must be 'twoing' or 'gini', not {self.criterion!r}.")
        for name, (kind, least) in self._lower_limits.items():
            value = getattr(self, name)
            if not (value is None and name in ("max_combined", "max_depth")) and not (
                isinstance(value, kind) and getattr(self, name) >= least
            ):
                noun = "a whole number" if kind is Integral else "a number"
                raise ValueError(f"{name} must be {noun} of at least {least}, not {value!r}.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ObliqueTree(_ObliqueTrees):
    """A tree whose splits are hyperplanes. The defaults are those of the OC1 paper.

    Parameters
    ----------
    criterion : {"twoing", "gini"}
        How a split is judged.
    n_restarts : int
        Searches at each node. The first starts from the best axis-parallel split, and the others at
        random. 0 gives an ordinary tree.
    n_jumps : int
        Random directions tried at each local best.
    max_combined : int, optional
        A hyperplane uses only this many features, those that split best by themselves.
    axis_bias : float
        How many times better than the axis-parallel split a hyperplane must be.
    prune_fraction : float
        The share of samples held back to choose among the cost-complexity prunings.
    ccp_alpha : float
        Prune at least what saves less than this share of errors for each leaf.
    max_depth, min_weight_fraction_leaf, class_weight : optional
        As in scikit-learn's trees.
    random_state : int, optional
        Seeds everything that is drawn at random.

    Attributes
    ----------
    n_leaves_ : int
        The size of the tree.
    """

    def __init__(
        self,
        criterion: str = "twoing",
        n_restarts: int = 20,
        n_jumps: int = 5,
        max_combined: int | None = None,
        axis_bias: float = 1.0,
        prune_fraction: float = 0.1,
        ccp_alpha: float = 0.0,
        max_depth: int | None = None,
        min_weight_fraction_leaf: float = 0.0,
        class_weight: ClassWeight = None,
        random_state: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.n_restarts = n_restarts
        self.n_jumps = n_jumps
        self.max_combined = max_combined
        self.axis_bias = axis_bias
        self.prune_fraction = prune_fraction
        self.ccp_alpha = ccp_alpha
        self.max_depth = max_depth
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to the samples `X` and their classes `y`, and return the estimator."""
        if not 0 <= self.prune_fraction < 1:
            raise ValueError(f"prune_fraction must be from 0 to below 1, not {self.prune_fraction!r}.")
        columns, classes, weights, search = self._prepare(X, y, 1.0)
        random = check_random_state(self.random_state)
        is_held = _stratified_share(classes, self.prune_fraction, random)
        lefts, chosen, planes = grow(columns, classes, weights * ~is_held, search, random.randint(2**31 - 1))
        leaves = leaves_of(columns, lefts, chosen, planes)
        grown, held = (
            self._class_totals(lefts, leaves, classes, weights * part) for part in (~is_held, is_held)
        )

        errors = (grown.sum(axis=1) - grown.max(axis=1)) / grown[0].sum()
        held_errors = held.sum(axis=1) - np.take_along_axis(held, grown.argmax(axis=1)[:, None], 1)[:, 0]
        least = np.inf
        for pruned in _prunings(lefts.copy(), errors, self.ccp_alpha):
            error = summed_upwards(pruned, held_errors[:, None].copy())[0, 0]
            # Of equally good trees, the smallest.
            if error <= least + 1e-9:
                least, lefts = error, pruned.copy()
            if not is_held.any():
                break
        self.n_leaves_ = int(summed_upwards(lefts, np.ones((len(lefts), 1)))[0, 0])
        self.trees_ = [(lefts, chosen, planes, _smoothed(grown, int((~is_held).sum())))]
        return self


class ObliqueForest(_ObliqueTrees):
    """Unpruned oblique trees, each grown on a bootstrap sample, that vote with their probabilities.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_features : float
        The share of the features that each node may choose from.
    criterion, n_restarts, n_jumps, max_combined, axis_bias : optional
        As in `ObliqueTree`.
    max_depth, min_weight_fraction_leaf, class_weight : optional
        As in scikit-learn's trees.
    warm_start : bool
        A later `fit` to the same data adds trees up to `n_estimators`.
    random_state : int, optional
        Seeds everything that is drawn at random.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        max_features: float = 0.2,
        criterion: str = "twoing",
        n_restarts: int = 1,
        n_jumps: int = 1,
        max_combined: int | None = 4,
        axis_bias: float = 1.0,
        max_depth: int | None = None,
        min_weight_fraction_leaf: float = 0.0,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.criterion = criterion
        self.n_restarts = n_restarts
        self.n_jumps = n_jumps
        self.max_combined = max_combined
        self.axis_bias = axis_bias
        self.max_depth = max_depth
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to the samples `X` and their classes `y`, and return the estimator."""
        if not (0 < self.max_features <= 1 and self.n_estimators >= 1):
            raise ValueError(
                f"Need 0 < max_features <= 1 <= n_estimators: got {self.max_features}, {self.n_estimators}."
            )
        columns, classes, weights, search = self._prepare(X, y, self.max_features)
        if not (self.warm_start and hasattr(self, "trees_")):
            self.trees_ = []
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)
        for seed in seeds[len(self.trees_) :]:
            drawn = np.random.default_rng(seed).integers(len(classes), size=len(classes))
            bagged = weights * np.bincount(drawn, minlength=len(classes))
            lefts, chosen, planes = grow(columns, classes, bagged, search, seed)
            totals = self._class_totals(lefts, leaves_of(columns, lefts, chosen, planes), classes, bagged)
            self.trees_.append((lefts, chosen, planes, totals / totals.sum(axis=1, keepdims=True)))
        return self


def _stratified_share(classes: Ints, share: float, random: np.random.RandomState) -> BoolArray:
    """Picks that share of each class, rounded down, so a class of one is never held back."""
    is_picked = np.zeros(len(classes), bool)
    for members in (np.flatnonzero(classes == k) for k in range(classes.max() + 1)):
        is_picked[random.permutation(members)[: int(share * len(members))]] = True
    return is_picked


def _prunings(lefts: Ints, errors: FloatArray, first_alpha: float) -> Iterator[Ints]:
    """Breiman's weakest-link sequence, from the tree at `first_alpha` to the root alone."""
    own = np.column_stack([errors, np.ones(len(lefts))])
    alpha = first_alpha
    while lefts[0]:
        below, leaves = summed_upwards(lefts, own).T
        saved_per_leaf = np.where(lefts > 0, (errors - below) / np.maximum(leaves - 1, 1), np.inf)
        weakest = saved_per_leaf.min()
        if weakest > alpha + 1e-12:
            yield lefts
            alpha = weakest
        lefts[saved_per_leaf <= weakest + 1e-12] = 0
    yield lefts


def _smoothed(totals: FloatArray, samples: int) -> FloatArray:
    """Class shares with a little of the whole sample's mixed in, so that no class is ever ruled out."""
    shares = totals / totals.sum(axis=1, keepdims=True)
    sizes = samples * totals.sum(axis=1, keepdims=True) / totals[0].sum()
    doubt = 0.5 / (np.maximum(sizes, 1) + 0.5)
    return np.asarray((1 - doubt) * shares + doubt * shares[0])
