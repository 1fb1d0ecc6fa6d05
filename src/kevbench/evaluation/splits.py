"""Folds, which depend on the task alone and never on a run's seed."""

import warnings
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from kevbench.errors import InputError
from kevbench.signal.arrays import IndexArray
from kevbench.specs.base import Kind

# StratifiedGroupKFold places groups one by one in Python, which takes minutes for a million.
_MOST_GROUPS_TO_BALANCE = 50_000


def assign_folds(
    samples: pd.DataFrame, kind: Kind, count: int | Literal["each-group"], grouped: bool
) -> IndexArray:
    """A fold number from 0 for each row of a table with `label` and `group`.

    There are fewer than `count` folds if the groups, or the largest class, are too few to fill them.
    """
    groups, names = pd.factorize(samples["group"], sort=True)
    if grouped and len(names) < 2:
        raise InputError("A grouped split needs at least two groups, and these samples are all in one.")
    wanted = len(names) if count == "each-group" else count
    if grouped and wanted >= len(names):
        return np.asarray(groups, np.intp)

    grouped = grouped and (kind == "cluster" or len(names) < len(samples))
    if grouped and kind == "classify" and len(names) > _MOST_GROUPS_TO_BALANCE:
        firsts = samples.iloc[np.unique(groups, return_index=True)[1]]
        return np.asarray(assign_folds(firsts, kind, wanted, grouped=False)[groups])
    if kind == "cluster":
        return _folds_of_equal_size(groups, wanted)
    labels = pd.factorize(samples["label"], sort=True)[0]
    largest_class = int(np.bincount(labels).max())
    if largest_class < 2:
        raise InputError("No class has two samples, so there is nothing to learn and test on.")
    stratified = StratifiedGroupKFold if grouped else StratifiedKFold
    splitter = stratified(min(wanted, largest_class), shuffle=True, random_state=0)
    folds = np.empty(len(samples), np.intp)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held_out) in enumerate(splitter.split(labels, labels, groups if grouped else None)):
            folds[held_out] = fold
    return np.asarray(pd.factorize(folds, sort=True)[0], np.intp)


def _folds_of_equal_size(groups: IndexArray, count: int) -> IndexArray:
    """Each group, from the largest, joins the smallest fold.

    This is scikit-learn's GroupKFold, which before 1.9 orders groups of one size differently on each machine.
    """
    sizes = np.bincount(groups)
    filled = np.zeros(count, np.intp)
    fold_of_group = np.empty(len(sizes), np.intp)
    for group in np.argsort(sizes, kind="stable")[::-1]:
        fold_of_group[group] = filled.argmin()
        filled[fold_of_group[group]] += sizes[group]
    return np.asarray(fold_of_group[groups])


def even_sample(samples: pd.DataFrame, limit: int) -> IndexArray:
    """Up to `limit` rows, in order: each group's first random pick, then each one's second, and so on."""
    shuffled = np.random.default_rng(0).permutation(len(samples))
    turns = samples.iloc[shuffled].groupby("group").cumcount().to_numpy()
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:limit]])


def stratified_sample(labels: pd.Series, limit: int) -> IndexArray:
    """Up to `limit` random rows, in order. Each class keeps its share, and the rarest keeps a row."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    codes = pd.factorize(labels)[0][shuffled]
    turns = pd.Series(codes).groupby(codes).cumcount().to_numpy() / np.bincount(codes)[codes]
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:limit]])
