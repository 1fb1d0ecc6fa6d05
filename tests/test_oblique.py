import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris, make_classification
from sklearn.model_selection import RepeatedKFold, cross_validate
from sklearn.tree import DecisionTreeClassifier

from kevbench.estimators.oblique import ObliqueForest, ObliqueTree


def test_iris_is_within_the_published_interval():
    """Murthy et al. (1994) report 94.7 +- 3.1% with 3.1 leaves, from ten 5-fold runs."""
    runs = RepeatedKFold(n_splits=5, n_repeats=10, random_state=0)
    found = cross_validate(
        ObliqueTree(random_state=0), *load_iris(return_X_y=True), cv=runs, return_estimator=True
    )
    assert found["test_score"].mean() == pytest.approx(0.947, abs=0.031)
    assert np.mean([tree.n_leaves_ for tree in found["estimator"]]) == pytest.approx(3.1, abs=0.5)


@pytest.mark.parametrize("criterion", ["twoing", "gini"])
def test_a_slanted_boundary_takes_a_few_leaves_where_cart_needs_dozens(criterion):
    X = np.random.default_rng(0).normal(size=(3000, 5))
    y = X @ [1, -2, 0.5, 3, 1] > 0.5
    ours = ObliqueTree(criterion, random_state=0).fit(X[:1500], y[:1500])
    cart = DecisionTreeClassifier(random_state=0).fit(X[:1500], y[:1500])
    assert ours.n_leaves_ <= 4
    assert cart.get_n_leaves() > 48
    assert ours.score(X[1500:], y[1500:]) > 0.98 > 0.93 > cart.score(X[1500:], y[1500:])


@given(st.integers(0, 10**6), st.sampled_from(["gini", "twoing"]))
def test_the_first_axis_parallel_split_is_the_best_by_brute_force(seed, criterion):
    random = np.random.default_rng(seed)
    X, y = random.integers(12, size=(60, 3)).astype(float), random.integers(3, size=60)

    def goodness(is_right):
        left, right = (np.bincount(y[side], minlength=3) / side.sum() for side in (~is_right, is_right))
        share = is_right.mean()
        if criterion == "twoing":
            return share * (1 - share) * np.abs(left - right).sum() ** 2
        return (1 - share) * (left**2).sum() + share * (right**2).sum()

    best = max(goodness(column > value) for column in X.T for value in np.unique(column)[:-1])
    stump = ObliqueTree(criterion, n_restarts=0, prune_fraction=0, ccp_alpha=-1, max_depth=1).fit(X, y)
    probabilities = stump.predict_proba(X)
    assert goodness((probabilities != probabilities[0]).any(axis=1)) == pytest.approx(best)


def test_pruning_gives_the_subtree_of_least_cost():
    X, y = make_classification(300, 4, flip_y=0.2, random_state=0)
    alphas = [0, 0.002, 0.005, 0.01, 0.05, 1]
    trees = [
        ObliqueTree(n_restarts=1, prune_fraction=0, ccp_alpha=a, random_state=0).fit(X, y) for a in alphas
    ]
    assert (trees[0].score(X, y), trees[-1].n_leaves_) == (1, 1)
    for alpha, tree in zip(alphas, trees, strict=True):
        costs = [1 - other.score(X, y) + alpha * other.n_leaves_ for other in (tree, *trees)]
        assert costs[0] == pytest.approx(min(costs))
    assert (
        ObliqueTree(n_restarts=1, prune_fraction=0.3, random_state=0).fit(X, y).n_leaves_
        < trees[0].n_leaves_ / 2
    )


@pytest.mark.parametrize("kind", [ObliqueTree, ObliqueForest])
def test_being_missing_can_be_the_signal(kind):
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 2
    X[y == 1, 0], X[:, 2] = np.nan, np.nan
    assert kind(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) == 1


def test_class_weights_favour_the_rare_class():
    X, y = make_classification(3000, 4, weights=[0.93], class_sep=0.5, random_state=0)
    plain, weighted = (
        ObliqueTree(max_depth=2, class_weight=w, random_state=0).fit(X, y) for w in (None, "balanced")
    )
    assert weighted.predict(X[y == 1]).mean() > plain.predict(X[y == 1]).mean() + 0.2


def test_a_forest_grown_in_stages_equals_one_fit():
    X, y = make_classification(200, random_state=0)
    grown = ObliqueForest(3, warm_start=True, random_state=0).fit(X, y).set_params(n_estimators=9).fit(X, y)
    np.testing.assert_array_equal(
        grown.predict_proba(X), ObliqueForest(9, random_state=0).fit(X, y).predict_proba(X)
    )


def test_a_bad_parameter_is_named():
    with pytest.raises(ValueError, match="max_combined must be a whole number of at least 1, not 0"):
        ObliqueTree(max_combined=0).fit([[0], [1]], [0, 1])
