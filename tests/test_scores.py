"""Scores against scikit-learn, SciPy and brute force."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from kevbench.evaluation.classification import PooledClassification
from kevbench.evaluation.clustering import MatchedClusters

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = st.sampled_from(["1", "10", "2", "b"])


def overall(scores):
    return {metric: value for metric, value in scores.items() if "/" not in metric}


def reference(actual, predicted, **options):
    return {
        "accuracy": metrics.accuracy_score(actual, predicted, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(actual, predicted, **options),
        "precision": metrics.precision_score(actual, predicted, average="macro", **options),
        "f1": metrics.f1_score(actual, predicted, average="macro", **options),
        "precision_weighted": metrics.precision_score(actual, predicted, average="weighted", **options),
        "f1_weighted": metrics.f1_score(actual, predicted, average="weighted", **options),
    }


@given(st.lists(st.tuples(NAMES, NAMES, st.integers(0, 4)), min_size=2, max_size=40), st.randoms())
def test_classification_equals_scikit_learn_on_any_resample(rows, random):
    table = pd.DataFrame(rows, columns=["label", "predicted", "group"])
    scorer = PooledClassification(pd.DataFrame({"label": table["predicted"]}), table)
    assert overall(scorer.overall) == pytest.approx(reference(table["label"], table["predicted"]))

    drawn = random.choices(range(len(scorer.group_names)), k=len(scorer.group_names))
    resample = pd.concat(table[scorer.group_codes == group] for group in drawn)
    weighted = scorer.weighted(np.bincount(drawn, minlength=len(drawn))[None].astype(float))
    assert overall({m: v[0] for m, v in weighted.items()}) == pytest.approx(
        reference(resample["label"], resample["predicted"])
    )


def test_log_loss_and_confusion_equal_scikit_learn():
    random, classes = np.random.default_rng(0), ["1", "10", "2"]
    probabilities = random.dirichlet([1, 1, 1], 60)
    truth = pd.DataFrame({"label": random.choice(classes, 60), "group": np.arange(60) // 5})
    predictions = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes]).iloc[:, ::-1]
    predictions["label"] = np.array(classes)[probabilities.argmax(axis=1)]
    scorer = PooledClassification(predictions, truth)
    assert scorer.overall["log_loss"] == pytest.approx(metrics.log_loss(truth["label"], probabilities))
    assert (
        scorer.confusion().to_numpy() == metrics.confusion_matrix(truth["label"], predictions["label"])
    ).all()


def matched(clusters, labels, episodes=0):
    truth = pd.DataFrame({"label": labels, "group": episodes, "episode": episodes})
    return MatchedClusters(pd.DataFrame({"cluster": clusters}), truth).overall


@given(st.lists(st.tuples(st.integers(-1, 3), NAMES), min_size=2, max_size=25))
def test_matching_finds_the_best_one_to_one_assignment(rows):
    clusters, labels = map(list, zip(*rows, strict=True))
    best = max(
        np.mean([cluster >= 0 and names[cluster] == label for cluster, label in rows])
        for names in permutations(["1", "10", "2", "b"])
    )
    scores = matched(clusters, labels)
    assert scores["accuracy"] == pytest.approx(best)
    singletons = [cluster if cluster >= 0 else 10 + row for row, cluster in enumerate(clusters)]
    assert scores["ari"] == pytest.approx(metrics.adjusted_rand_score(labels, singletons))


def test_noise_and_spare_clusters_are_wrong_and_unlabelled_days_are_not_scored():
    scores = matched([0, 0, 0, 1, 2, 2, -1, 0], ["a", "a", "a", "a", "b", "b", "b", None])
    named = ["a", "a", "a", "spare", "b", "b", "noise"]
    assert scores["accuracy"] == pytest.approx(5 / 7)
    assert scores["f1"] == pytest.approx(
        metrics.f1_score(list("aaaabbb"), named, labels=["a", "b"], average="macro")
    )


def test_a_short_outburst_counts_as_much_as_a_long_one():
    assert matched([0] * 10, list("aaaaaaaaab"), [0] * 8 + [1] * 2)["accuracy"] == pytest.approx(
        (1 + 0.5) / 2
    )
