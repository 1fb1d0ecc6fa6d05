"""The test against chance, and the direction and range of users' own metrics."""

import numpy as np
import pandas as pd
import pytest
from simulated_boards import beats_chance, draw_truth
from toys.toy_tasks import Efficiency

from kevbench.errors import InputError
from kevbench.evaluation.chance import chance_test
from kevbench.evaluation.classification import PooledClassification
from kevbench.evaluation.clustering import MatchedClusters
from kevbench.evaluation.intervals import Uncertainty
from kevbench.evaluation.objects import ByObject
from kevbench.evaluation.scorer import Scorer


class Distances(Scorer):
    """Declares nothing, and its names give no hint."""

    def weighted(self, weights):
        distance = abs(self.predictions["label"].astype(float) - self.truth["label"].astype(float))
        mean = weights @ np.bincount(self.group_codes, distance) / (weights @ self.group_sizes)
        return {"far": mean, "small": mean / 100, "near": 100 - mean, "negated": -mean}


class Statistics(Scorer):
    """Needs a column that the truth cannot supply."""

    def weighted(self, weights):
        mean = (
            weights
            @ np.bincount(self.group_codes, self.predictions["statistic"])
            / (weights @ self.group_sizes)
        )
        return {"delay": 10 * mean, "false_alarms": mean, "share": mean}


def distances(scatter, groups=30):
    random = np.random.default_rng(0)
    values = random.integers(30, size=4 * groups)
    truth = pd.DataFrame({"group": np.arange(len(values)) // 4, "label": values.astype(str)})
    guesses = values + random.integers(-scatter, scatter + 1, len(values))
    return Distances(pd.DataFrame({"label": guesses.astype(str)}), truth)


def test_trained_models_beat_chance_only_if_there_is_something_to_learn():
    assert beats_chance(30, 30, "objects", ["nearest"]).mean(axis=None) <= 0.06
    assert beats_chance(3, 60, "objects", ["linear"], signal=3).min(axis=None) == 1


@pytest.mark.parametrize("scorer", [PooledClassification, ByObject])
def test_a_constant_is_chance_and_the_truth_is_not(scorer):
    truth = draw_truth(np.random.default_rng(0), 20, "objects").astype(str)
    constant = Uncertainty(scorer(truth[["label"]].assign(label="0"), truth))
    for metric in ("accuracy", "balanced_accuracy", "f1"):
        test = chance_test(constant, metric)
        assert (test.level, test.p_value) == pytest.approx((constant.overall[metric], 0.5))
        assert chance_test(Uncertainty(scorer(truth[["label"]], truth)), metric).beats_chance


def test_a_few_lucky_groups_are_no_evidence_however_many_rows_they_have():
    group = np.repeat(np.arange(6), 500)
    truth = pd.DataFrame({"group": group, "label": group % 2})
    guesses = pd.DataFrame({"label": np.array([0, 1, 0, 1, 1, 0])[group]})
    assert not chance_test(Uncertainty(PooledClassification(guesses, truth)), "accuracy").beats_chance


def test_clusters_must_follow_the_classes_and_not_just_come_in_runs():
    random = np.random.default_rng(0)
    episode = np.repeat(np.arange(8), 30)
    runs = np.arange(30) // 10
    truth = pd.DataFrame({"group": episode, "episode": episode, "label": np.tile(runs, 8)})

    def p_value(clusters):
        scorer = MatchedClusters(pd.DataFrame({"cluster": clusters}), truth)
        return chance_test(Uncertainty(scorer), "accuracy").p_value

    assert p_value(truth["label"]) < 0.001
    assert p_value(episode) == 0.5
    misplaced = [
        np.concatenate([np.roll(runs, turn) for turn in random.integers(30, size=8)]) for _ in range(12)
    ]
    assert sum(p_value(clusters) < 0.05 for clusters in misplaced) <= 2


def test_a_users_detection_score_gets_a_test():
    episode = np.arange(120)
    truth = pd.DataFrame({"group": episode // 10, "episode": episode, "label": ["signal", "noise"] * 60})
    noise = np.random.default_rng(0).random(120)
    for strength in (0, 1):
        predictions = pd.DataFrame(
            {"cluster": 0, "statistic": noise + strength * (truth["label"] == "signal")}
        )
        assert chance_test(Uncertainty(Efficiency(predictions, truth)), "efficiency").beats_chance == strength


def test_there_is_no_test_for_one_group():
    assert chance_test(Uncertainty(distances(3, groups=1)), "far") is None


@pytest.mark.parametrize("scatter", [0, 10, 500])
def test_the_direction_of_a_users_metric_is_learnt_from_the_truth(scatter):
    scorer = distances(scatter)
    assert [metric for metric in scorer.overall if scorer.is_loss(metric)] == ["far", "small"]
    assert scorer.merit("far") == -scorer.overall["far"]


def test_a_users_error_gets_an_interval_around_it_and_a_test():
    method = Uncertainty(distances(10))
    for metric, estimate in method.estimates().items():
        reach = (estimate.value - estimate.low, estimate.high - estimate.value)
        assert reach == pytest.approx((0.005, 0.005) if metric == "small" else (0.5, 0.5), rel=0.35)
        assert chance_test(method, metric).beats_chance


def test_a_weak_score_that_can_be_negative_is_not_cut_off_at_zero():
    class Agreement(PooledClassification):
        def weighted(self, weights):
            return {"agreement": 2 * super().weighted(weights)["accuracy"] - 1}

    truth = pd.DataFrame({"group": range(9), "label": list("ababababa")})
    estimate = Uncertainty(Agreement(pd.DataFrame({"label": list("ababaaaaa")}), truth)).estimate("agreement")
    assert estimate.low < 0 < estimate.value


def test_a_direction_that_cannot_be_learnt_is_asked_for():
    truth = pd.DataFrame({"group": [0, 1], "label": ["a", "b"]})
    predictions = pd.DataFrame({"cluster": 0, "statistic": [0.4, 0.6]})
    scorer = Statistics(predictions, truth)
    assert not scorer.is_loss("share")
    for metric in ("delay", "false_alarms"):
        with pytest.raises(InputError, match=f"losses = {{'{metric}'}}"):
            scorer.merit(metric)
    declared = type("Declared", (Statistics,), {"losses": {"share"}, "gains": {"delay"}})(predictions, truth)
    assert (declared.merit("share"), declared.merit("delay")) == (-0.5, 5)
