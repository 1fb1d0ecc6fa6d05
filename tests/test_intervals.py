"""Intervals and ties keep their stated error rates on simulated groups."""

import numpy as np
import pandas as pd
import pytest

from kevbench.evaluation.classification import PooledClassification
from kevbench.evaluation.intervals import Uncertainty, tied_with_best

REPEATS = 400
TWO_STANDARD_ERRORS = 2 * np.sqrt(0.95 * 0.05 / REPEATS)


def draw_truth(random, groups, size_spread):
    sizes = np.ceil(20 * random.lognormal(0, size_spread, groups)).astype(int)
    group = np.repeat(np.arange(groups), sizes)
    return pd.DataFrame({"group": group, "label": random.integers(3, size=len(group))})


def method(random, truth, accuracy=0.75):
    """Some groups are much easier than others, so rows are far from independent."""
    chance = random.beta(8 * accuracy, 8 * (1 - accuracy), truth["group"].max() + 1)[truth["group"]]
    labels = np.where(random.random(len(truth)) < chance, truth["label"], (truth["label"] + 1) % 3)
    return Uncertainty(PooledClassification(pd.DataFrame({"label": labels}), truth))


# With skewed scores a t interval of a few groups falls a little short of 95%, as the protocol states.
@pytest.mark.parametrize(
    ("groups", "size_spread", "stated"),
    [(5, 0, 0.93), (8, 0.5, 0.94), (10, 0, 0.95), (20, 0.5, 0.95), (60, 1, 0.95)],
)
def test_intervals_cover_the_truth_without_being_needlessly_wide(groups, size_spread, stated):
    random = np.random.default_rng(groups)
    estimates = [method(random, draw_truth(random, groups, size_spread)).estimates() for _ in range(REPEATS)]
    for metric in ("accuracy", "f1"):
        coverage = np.mean([each[metric].low <= 0.75 <= each[metric].high for each in estimates])
        assert stated - TWO_STANDARD_ERRORS <= coverage


def test_equal_methods_are_rarely_told_apart_and_a_worse_one_usually_is():
    random, all_tied, worse_found = np.random.default_rng(0), [], []
    for _ in range(100):
        truth = draw_truth(random, 30, 0.3)
        methods = {name: method(random, truth) for name in "abcd"} | {"worse": method(random, truth, 0.5)}
        tied = tied_with_best(methods, "accuracy")
        all_tied.append("a" in tied)
        worse_found.append("worse" not in tied)
    assert np.mean(all_tied) >= 0.95
    assert np.mean(worse_found) >= 0.95
