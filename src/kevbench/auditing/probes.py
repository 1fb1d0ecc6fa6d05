"""What a quick forest scores on the task's split, on a random one, and with the groups' labels shuffled."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

from kevbench.auditing.findings import Finding
from kevbench.evaluation.splits import assign_folds
from kevbench.signal.arrays import FloatArray, IndexArray

_MOST_ROWS = 6000
_TREES = 40
_MOST_FOLDS = 5
_SHUFFLES = 3
_NOTABLE_GAP = 0.05
_LEAST_SHUFFLED_GAIN = 0.15


def probes(table: pd.DataFrame, samples: pd.DataFrame) -> Iterator[Finding]:
    """The findings `random split` and `shuffled labels`, from a table of numbers and its samples."""
    few = samples.sample(min(len(samples), _MOST_ROWS), random_state=0)
    # Ranks, since trees take a spread under 1e-7 for a constant and cannot hold values over 1e38.
    values = table.iloc[few.index].astype(float).rank().to_numpy()
    labels = pd.factorize(few["label"])[0]
    groups = pd.factorize(few["group"])[0]
    task_folds = np.where(few["fold"] < 0, -1, few["fold"] % _MOST_FOLDS)
    is_grouped = (samples.groupby("group")["fold"].nunique() == 1).all()
    grouped_folds = task_folds if is_grouped else assign_folds(few, "classify", _MOST_FOLDS, grouped=True)
    grouped = _balanced_accuracy(values, labels, grouped_folds)
    at_random = _balanced_accuracy(values, labels, assign_folds(few, "classify", _MOST_FOLDS, grouped=False))
    text = f"a quick forest's balanced accuracy is {grouped:.3f} grouped and {at_random:.3f} split at random."
    if at_random - grouped > _NOTABLE_GAP:
        yield Finding("note", "random split", f"{text} Only the grouped figure holds for new groups.")
    else:
        yield Finding("pass", "random split", text)
    by_group = pd.Series(labels).groupby(groups).first().to_numpy()
    shuffles = [np.random.default_rng(seed).permutation(by_group)[groups] for seed in range(_SHUFFLES)]
    shuffled = np.mean([_balanced_accuracy(values, each, task_folds) for each in shuffles])
    chance = 1 / len(set(by_group))
    text = f"with the groups' labels shuffled it is {shuffled:.3f}, where chance is {chance:.3f}."
    if shuffled - chance > max(_LEAST_SHUFFLED_GAIN, 1 / np.sqrt(len(by_group))):
        yield Finding("leak", "shuffled labels", f"{text} The forest recognises groups, not classes.")
    else:
        yield Finding("pass", "shuffled labels", text)


def _balanced_accuracy(values: FloatArray, labels: IndexArray, folds: IndexArray) -> float:
    is_right = np.zeros(len(labels))
    # Fold -1 is only trained on.
    is_tested = folds >= 0
    for fold in np.unique(folds[is_tested]):
        forest = ExtraTreesClassifier(_TREES, min_samples_leaf=2, class_weight="balanced", random_state=0)
        forest.fit(values[folds != fold], labels[folds != fold])
        is_right[folds == fold] = forest.predict(values[folds == fold]) == labels[folds == fold]
    return float(pd.Series(is_right[is_tested]).groupby(labels[is_tested]).mean().mean())
