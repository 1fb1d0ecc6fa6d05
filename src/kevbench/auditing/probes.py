"""What a quick forest scores on the task's split, on a random one, and with the groups' labels shuffled."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

from kevbench.auditing.findings import Finding
from kevbench.evaluation.splits import assign_folds
from kevbench.signal.arrays import FloatArray, IndexArray

_MOST_ROWS, _TREES, _MOST_FOLDS, _SHUFFLES = 6000, 40, 5, 3
_NOTABLE_GAP, _LEAST_SHUFFLED_GAIN = 0.05, 0.15


def probes(table: pd.DataFrame, samples: pd.DataFrame) -> Iterator[Finding]:
    few = samples.sample(min(len(samples), _MOST_ROWS), random_state=0)
    values, labels = table.iloc[few.index].to_numpy(float).clip(-1e30, 1e30), pd.factorize(few["label"])[0]
    own, groups = few["fold"].to_numpy() % _MOST_FOLDS, pd.factorize(few["group"])[0]
    grouped, at_random = (assign_folds(few, "classify", _MOST_FOLDS, by_group) for by_group in (True, False))
    is_grouped = (samples.groupby("group")["fold"].nunique() == 1).all()
    scores = [
        _balanced_accuracy(values, labels, folds) for folds in (own if is_grouped else grouped, at_random)
    ]
    text = "a quick forest's balanced accuracy is {:.3f} grouped and {:.3f} split at random.".format(*scores)
    if scores[1] - scores[0] > _NOTABLE_GAP:
        yield Finding("note", "random split", f"{text} Only the grouped figure holds for new groups.")
    else:
        yield Finding("pass", "random split", text)
    by_group = pd.Series(labels).groupby(groups).first().to_numpy()
    shuffles = [np.random.default_rng(seed).permutation(by_group)[groups] for seed in range(_SHUFFLES)]
    shuffled = np.mean([_balanced_accuracy(values, each, own) for each in shuffles])
    chance = 1 / len(set(by_group))
    text = f"with the groups' labels shuffled it is {shuffled:.3f}, where chance is {chance:.3f}."
    if shuffled - chance > max(_LEAST_SHUFFLED_GAIN, 1 / np.sqrt(len(by_group))):
        yield Finding("leak", "shuffled labels", f"{text} The forest recognises groups, not classes.")
    else:
        yield Finding("pass", "shuffled labels", text)


def _balanced_accuracy(values: FloatArray, labels: IndexArray, folds: IndexArray) -> float:
    is_right = np.zeros(len(labels))
    for fold in np.unique(folds):
        forest = ExtraTreesClassifier(_TREES, min_samples_leaf=2, class_weight="balanced", random_state=0)
        forest.fit(values[folds != fold], labels[folds != fold])
        is_right[folds == fold] = forest.predict(values[folds == fold]) == labels[folds == fold]
    return float(pd.Series(is_right).groupby(labels).mean().mean())
