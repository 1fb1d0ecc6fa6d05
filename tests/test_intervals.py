"""Intervals keep their coverage, and have a width, for any score, groups and seeds."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated_boards import METRICS, coverage, draw_method, draw_truth, with_values

from kevbench.errors import InputError
from kevbench.evaluation.classification import PooledClassification
from kevbench.evaluation.clustering import MatchedClusters
from kevbench.evaluation.intervals import Estimate, Uncertainty
from kevbench.evaluation.objects import ByObject

TRIALS = 100
LEAST_COVERAGE = 0.92 - 2 * np.sqrt(0.92 * 0.08 / TRIALS)


@pytest.mark.parametrize(
    ("groups", "accuracy", "shape", "seeds", "spread", "widest"),
    [
        (30, 0.5, "mixed", 1, 0, 0.22),
        (30, 0.95, "objects", 1, 0, 0.25),
        (30, 0.98, "rows", 1, 0, 0.2),
        (5, 0.7, "mixed", 1, 0, 0.7),
        (30, 0.6, "mixed", 3, 0.15, 0.65),
    ],
)
def test_intervals_cover_without_being_needlessly_wide(groups, accuracy, shape, seeds, spread, widest):
    covered = coverage(TRIALS, groups, accuracy, shape, seeds, spread)
    assert covered[list(METRICS)].min() >= LEAST_COVERAGE
    assert covered["width"] <= widest


def test_single_rows_get_about_the_exact_binomial_interval():
    truth = pd.DataFrame({"group": range(200), "label": "a"})
    scorer = PooledClassification(pd.DataFrame({"label": ["a"] * 180 + ["b"] * 20}), truth)
    estimate = Uncertainty(scorer).estimate("accuracy")
    exact = stats.binomtest(180, 200).proportion_ci()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(exact), abs=0.005)


def test_few_equal_groups_and_no_bounds_give_the_t_interval():
    values = np.array([-1.0, 4, 2.5, 7, 3])
    method = with_values(values)
    estimate = method.estimate("value")
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert [scores["value"] for scores in method.by_group().values()] == list(values)


def test_seeds_that_shift_all_groups_alike_give_the_t_interval_of_the_seeds():
    shifts = [-3.0, 1, 8]
    estimate = with_values(*(np.full(20, shift) for shift in shifts)).estimate("value")
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_1samp(shifts, 0).confidence_interval())
    assert (estimate.value, estimate.seed_spread) == pytest.approx((2, np.std(shifts, ddof=1)))


def test_seeds_that_agree_by_luck_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=30)
    seeds = with_values(values, values[::-1] + 1e-3).estimate("value")
    groups_alone = with_values((values + values[::-1] + 1e-3) / 2).estimate("value")
    assert seeds.high >= groups_alone.high - 1e-12


@pytest.mark.parametrize("groups", [2, 5, 30])
@pytest.mark.parametrize("scorer", [PooledClassification, ByObject, MatchedClusters])
@pytest.mark.parametrize("kind", ["perfect", "constant", "wrong"])
def test_no_interval_has_zero_width(groups, scorer, kind):
    group = np.repeat(np.arange(groups), 4)
    truth = pd.DataFrame({"group": group, "episode": group, "label": (group % 2).astype(str)})
    codes = {"perfect": group % 2, "constant": 0 * group, "wrong": 1 - group % 2}[kind]
    predictions = pd.DataFrame(
        {"label": codes.astype(str), "cluster": codes, "p_0": 1.0 - codes, "p_1": codes}
    )
    for metric, estimate in Uncertainty([scorer(predictions, truth)] * 2).estimates().items():
        assert estimate.low <= estimate.value <= estimate.high < np.inf, metric
        assert estimate.high - estimate.low > 0.05, metric


def test_a_rare_class_that_is_all_right_gets_a_wide_interval():
    truth = pd.DataFrame({"group": range(300), "label": ["rare"] * 3 + ["common"] * 297})
    estimates = Uncertainty(PooledClassification(truth[["label"]], truth)).estimates()
    assert estimates["completeness/rare"].low == pytest.approx(0.05 ** (1 / 3))
    assert estimates["accuracy"].low == pytest.approx(0.05 ** (1 / 300))
    assert estimates["balanced_accuracy"].low < 0.8


def test_one_group_has_no_interval():
    assert with_values([3.0]).estimates() == {"value": Estimate(3.0)}


def test_seeds_on_other_groups_are_refused():
    random = np.random.default_rng(0)
    with pytest.raises(InputError, match="different groups"):
        Uncertainty([draw_method(random, draw_truth(random, groups), 0.8).scorer for groups in (5, 6)])
