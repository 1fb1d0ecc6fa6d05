"""Comparisons, best sets and standings against SciPy's tests and known truths."""

import numpy as np
import pytest
from scipy import stats
from simulated_boards import MeanValue, membership, null_p_values, with_values

from kevbench.evaluation.best_set import best_set
from kevbench.evaluation.comparisons import TaskResults, compare, compare_across
from kevbench.evaluation.standing import standing


class MeanLoss(MeanValue):
    losses = frozenset({"value"})


def board(random, means, groups=40, scorer=MeanValue):
    return {name: with_values(random.normal(mean, 1, groups), scorer=scorer) for name, mean in means.items()}


def test_few_equal_groups_give_the_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 6))
    comparison = compare(with_values(first), with_values(second), "value")
    reference = stats.ttest_rel(first, second)
    assert comparison.p_value == pytest.approx(reference.pvalue)
    assert (comparison.difference.low, comparison.difference.high) == pytest.approx(
        reference.confidence_interval()
    )


def test_seeds_that_shift_all_groups_alike_give_welchs_test():
    groups = np.random.default_rng(0).normal(size=20)
    shifts = ([1.0, 2.5, 2.0], [-1.0, 0.4])
    pair = [with_values(*(groups + shift for shift in each)) for each in shifts]
    assert compare(*pair, "value").p_value == pytest.approx(stats.ttest_ind(*shifts, equal_var=False).pvalue)


@pytest.mark.parametrize("case", [{}, {"copies": True, "seeds": 3, "seed_spread": 0.08}])
def test_p_values_are_uniform_under_the_null(case):
    p_values = null_p_values(120, 30, "mixed", **case)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_the_lower_loss_leads():
    methods = board(np.random.default_rng(0), {"high": 9, "low": 5}, scorer=MeanLoss)
    comparison = compare(methods["low"], methods["high"], "value")
    assert comparison.difference.high < 0 < comparison.lead.low
    assert comparison.first_wins
    assert compare(methods["high"], methods["low"], "value").second_wins
    assert best_set(methods, "value").members == ["low"]


def test_copies_tie_with_an_interval_that_has_a_width():
    values = np.random.default_rng(0).normal(size=20)
    methods = {"a": with_values(values), "copy": with_values(values), "worse": with_values(values - 1)}
    best = best_set(methods, "value")
    assert best.members == ["a", "copy"]
    assert best.lead.p_value == 1
    assert best.lead.difference.low < 0 < best.lead.difference.high


def test_one_group_tells_nothing_apart():
    best = best_set({"a": with_values([1.0]), "b": with_values([5.0])}, "value")
    assert (best.members, best.lead.p_value, best.detectable) == (["b", "a"], None, None)


def test_a_method_with_no_finite_score_comes_last():
    methods = {"broken": with_values(np.full(12, np.nan))} | board(
        np.random.default_rng(0), {"a": 0, "b": 0}, 12
    )
    best = best_set(methods, "value")
    assert best.ranking[-1] == "broken"
    assert sorted(best.members) == ["a", "b"]


def test_the_best_set_agrees_with_dunnetts_test_among_close_rivals():
    """Each method's errors are its own, with the same variance and no chance correlation."""
    errors = (
        np.linalg.qr(np.c_[np.ones(100), np.random.default_rng(0).normal(size=(100, 6))])[0][:, 1:].T * 10
    )
    verdicts = []
    for gap in (0.2, 0.28, 0.36, 0.45):
        values = errors + np.array([0, gap, *[0.1] * 4])[:, None]
        reference = stats.dunnett(*values[1:], control=values[0], alternative="greater", rng=0)
        members = best_set(dict(enumerate(map(with_values, values))), "value").members
        verdicts.append(0 in members)
        assert verdicts[-1] == (reference.pvalue.min() > 0.05)
    assert verdicts == [True, True, False, False]


def test_the_best_set_holds_the_best():
    assert membership(50, 10, [0.8] * 8, "mixed").mean() >= 0.94


def test_clearly_worse_entries_cost_little_power():
    alone, crowded = (1 - membership(25, 200, [0.9, 0.8, *more], "rows")[1] for more in ([], [0.65] * 9))
    assert alone >= 0.6
    assert alone - crowded <= 0.1


def test_a_lone_member_always_has_a_clear_lead():
    random = np.random.default_rng(0)
    sets = [best_set(board(random, {"a": 1.8, "b": 0, "c": 0}, 6), "value") for _ in range(60)]
    assert 10 < sum(len(best.members) == 1 for best in sets) < 50
    for best in sets:
        assert best.lead.first_wins == (best.lead.p_value < 0.05)
        assert best.lead.first_wins or len(best.members) > 1


def test_the_detectable_difference_has_four_fifths_power():
    first, second = np.random.default_rng(0).normal(size=(2, 9))
    size = compare(with_values(first), with_values(second), "value").detectable / stats.sem(first - second)
    assert stats.nct.sf(stats.t.ppf(0.975, 8), 8, size) == pytest.approx(0.8, abs=0.01)


def test_pooling_gains_from_new_families_but_not_from_repeats_or_units():
    random = np.random.default_rng(0)
    tasks = [TaskResults(board(random, {"a": 10.3, "b": 10}), "value", str(family)) for family in range(12)]
    one = compare_across(tasks[:1], "a", "b")
    assert one.p_value == pytest.approx(compare(*tasks[0].methods.values(), "value").p_value)
    rescaled = {
        name: with_values(-1e30 * method.scorer.predictions["value"], scorer=MeanLoss)
        for name, method in tasks[0].methods.items()
    }
    repeated = compare_across([tasks[0], TaskResults(rescaled, "value", "0")], "a", "b")
    assert (repeated.value, repeated.p_value) == pytest.approx((one.value, one.p_value))
    pooled = compare_across(tasks, "a", "b")
    assert 0 < pooled.lead.low < 0.03 < pooled.lead.high


def test_a_standing_counts_a_family_once_and_leaves_out_incomplete_methods():
    random = np.random.default_rng(0)
    twins = [TaskResults(board(random, {"a": 9, "b": 6, "c": 0}), "value", "twins") for _ in range(3)]
    other = TaskResults(
        board(random, {"a": 30, "b": 20, "c": 25, "new": 9}, scorer=MeanLoss), "value", "other"
    )
    result = standing([*twins, other])
    assert [(name, share.value) for name, share in result.shares.items()] == [
        ("b", 0.75),
        ("a", 0.5),
        ("c", 0.25),
    ]
    assert (result.leaders, result.incomplete, result.families) == (["b"], ["new"], 2)
    assert all(share.low < share.value < share.high for share in result.shares.values())
    assert standing([TaskResults(board(random, {"a": 0}), "value", "one")]).shares == {}


def test_a_standings_intervals_cover_and_equal_methods_share_the_lead():
    random = np.random.default_rng(0)
    means = {"a": 0.6, "b": 0.5, "c": 0.4, "d": 0}
    results = [
        standing([TaskResults(board(random, means, 8), "value", family) for family in "xyz"])
        for _ in range(30)
    ]
    assert np.mean([each.shares["b"].low <= 2 / 3 <= each.shares["b"].high for each in results]) >= 0.9
    assert np.mean(["a" in each.leaders for each in results]) >= 0.9


def test_enough_tasks_are_resampled_too():
    random = np.random.default_rng(0)
    boards = [board(random, {"a": 9 if place < 5 else -9, "b": 0}) for place in range(8)]
    tasks = [TaskResults(methods, "value", str(place)) for place, methods in enumerate(boards)]
    assert standing(tasks[:7]).leaders == ["a"]
    assert standing(tasks).leaders == ["a", "b"]
