"""Simulated methods with known true scores, and the error rates of the verdicts on them.

The tests run a few trials of each, and benchmarks/test_verdicts.py runs those quoted in docs/protocol.md.
"""

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from kevbench.evaluation.best_set import best_set
from kevbench.evaluation.chance import chance_tests
from kevbench.evaluation.classification import PooledClassification
from kevbench.evaluation.comparisons import compare
from kevbench.evaluation.intervals import Uncertainty
from kevbench.evaluation.scorer import Scorer
from kevbench.evaluation.splits import assign_folds

METRICS = ("accuracy", "balanced_accuracy", "f1")
CLASS_SHARES = np.array([0.5, 0.3, 0.2])
SHAPES = ("mixed", "objects", "rows")
"""Groups of many classes; groups of one class, with errors that come in clumps; or one row in each group."""
MODELS = {
    "nearest": KNeighborsClassifier(1),
    "linear": LinearDiscriminantAnalysis(),
    "bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(random_state=0),
}


class MeanValue(Scorer):
    """A user's score with no bounds, for which the textbook tests are exact."""

    gains = frozenset({"value"})

    def weighted(self, weights):
        return {"value": weights @ self.predictions["value"].to_numpy() / weights.sum(axis=1)}


def with_values(*seeds, scorer=MeanValue):
    """A method whose groups score these values, with one array for each seed."""
    truth = pd.DataFrame({"group": range(len(seeds[0])), "label": "a"})
    return Uncertainty([scorer(pd.DataFrame({"value": values}), truth) for values in seeds])


def draw_truth(random, groups, shape="mixed"):
    """Sizes are lognormal: the 90th percentile is over six times the 10th."""
    sizes = np.ceil(12 * random.lognormal(0, 0.75, groups)).astype(int)
    group = np.repeat(np.arange(groups), 1 if shape == "rows" else sizes)
    labels = random.choice(3, len(group), p=CLASS_SHARES)
    return pd.DataFrame({"group": group, "label": labels[group] if shape == "objects" else labels})


def draw_method(random, truth, accuracy, shape="mixed", seeds=1, seed_spread=0.0):
    """Each group has its own accuracy for this method, and each seed shifts that of all groups."""
    evenness = 0.5 if shape == "objects" else 8
    by_group = random.beta(evenness * accuracy, evenness * (1 - accuracy), truth["group"].max() + 1)
    return draw_seeds(random, truth, by_group, seeds, seed_spread)


def draw_seeds(random, truth, by_group, seeds, seed_spread):
    """A shift moves each group a share of the way to 0 or 1, so the mean stays where it is."""
    actual = truth["label"].to_numpy()
    scorers = []
    for shift in random.normal(0, seed_spread, seeds):
        accuracy = (by_group + shift * 4 * by_group * (1 - by_group))[truth["group"]]
        labels = np.where(random.random(len(truth)) < accuracy, actual, (actual + 1) % 3)
        scorers.append(PooledClassification(pd.DataFrame({"label": labels}), truth))
    return Uncertainty(scorers)


def true_scores(accuracy):
    predicted = accuracy * CLASS_SHARES + (1 - accuracy) * np.roll(CLASS_SHARES, 1)
    f1 = np.mean(2 * accuracy * CLASS_SHARES / (CLASS_SHARES + predicted))
    return {"accuracy": accuracy, "balanced_accuracy": accuracy, "f1": f1, "completeness/2": accuracy}


def coverage(trials, groups, accuracy, shape, seeds=1, seed_spread=0.0):
    """For each metric, how often the interval holds the true score, and the mean width for accuracy."""
    random = np.random.default_rng(groups)
    rows = []
    for _ in range(trials):
        method = draw_method(random, draw_truth(random, groups, shape), accuracy, shape, seeds, seed_spread)
        targets = {metric: true for metric, true in true_scores(accuracy).items() if metric in method.overall}
        found = {metric: method.estimate(metric) for metric in targets}
        row = {
            metric: float(found[metric].low <= true <= found[metric].high) for metric, true in targets.items()
        }
        rows.append(row | {"width": found["accuracy"].high - found["accuracy"].low})
    return pd.DataFrame(rows).mean()


def null_p_values(trials, groups, shape, seeds=1, seed_spread=0.0, copies=False, metric="accuracy"):
    """Two equally good methods. Copies share their easy and hard groups, and differ only in their seeds."""
    random = np.random.default_rng(groups)
    p_values = []
    for _ in range(trials):
        truth = draw_truth(random, groups, shape)
        by_group = random.beta(5.6, 2.4, groups)
        pair = [
            draw_seeds(random, truth, by_group, seeds, seed_spread)
            if copies
            else draw_method(random, truth, 0.7, shape, seeds, seed_spread)
            for _ in range(2)
        ]
        p_values.append(compare(*pair, metric).p_value)
    return np.array(p_values)


def membership(trials, groups, accuracies, shape, seeds=1, seed_spread=0.0, metric="accuracy"):
    """How often each method is in the best set. The first methods' draws do not depend on the later ones."""
    kept = []
    for trial in range(trials):
        random = np.random.default_rng([groups, trial])
        truth = draw_truth(random, groups, shape)
        methods = {
            place: draw_method(random, truth, accuracy, shape, seeds, seed_spread)
            for place, accuracy in enumerate(accuracies)
        }
        members = best_set(methods, metric).members
        kept.append([place in members for place in methods])
    return np.mean(kept, axis=0)


def beats_chance(trials, groups, shape, models=tuple(MODELS), signal=0.0):
    """How often really cross-validated models beat chance. With no `signal` the labels are random."""
    random = np.random.default_rng(groups)
    rows = []
    for _ in range(trials):
        truth = draw_truth(random, groups, shape)
        labels = truth["label"].to_numpy()
        inputs = random.normal(size=(groups, 3))[truth["group"]] + random.normal(0, 0.5, (len(truth), 3))
        inputs += signal * np.eye(3)[labels]
        folds = assign_folds(truth, "classify", 5, grouped=True)
        for name in models:
            predicted = np.zeros((len(labels), 3))
            for fold in range(folds.max() + 1):
                model = MODELS[name].fit(inputs[folds != fold], labels[folds != fold])
                predicted[np.ix_(folds == fold, model.classes_)] = model.predict_proba(inputs[folds == fold])
            table = pd.DataFrame(predicted).add_prefix("p_").assign(label=predicted.argmax(axis=1))
            method = Uncertainty(PooledClassification(table, truth))
            tests = chance_tests(method, [*METRICS, "log_loss"])
            rows.append({"model": name} | {metric: test.beats_chance for metric, test in tests.items()})
    return pd.DataFrame(rows).groupby("model").mean()
