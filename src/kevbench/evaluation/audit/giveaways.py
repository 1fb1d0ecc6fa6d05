"""Single columns that give the label away, told apart from honest predictors."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeClassifier

from kevbench.evaluation.audit.findings import Finding
from kevbench.io.names import spelling_key
from kevbench.signal.arrays import Floats, Rows

_MOST_ROWS, _MOST_PER_CLASS, _FEWEST_PER_CLASS = 20_000, 4_000, 8
_STRONG_SKILL, _STRONG_AUC = 0.5, 0.9
# One measurement can part two or three classes well, but hardly many.
_COPY_SKILL = {2: 0.7, 3: 0.6}
_COPY_SKILL_OF_MANY, _IMPOSSIBLE_SKILL_OF_MANY, _MANY_CLASSES = 0.45, 0.65, 5
_TIE_TO_OTHERS = 0.15
_NAMED_AUC, _UNNAMED_AUC = 0.8, 0.98
_CHECK = "giveaway column"


def giveaways(table: pd.DataFrame, samples: pd.DataFrame, trusted: Collection[str] = ()) -> Iterator[Finding]:
    shuffled = samples.sample(frac=1, random_state=0)
    sizes = shuffled.groupby("label")["label"].transform("size")
    most = min(_MOST_PER_CLASS, _MOST_ROWS // max(1, shuffled["label"].nunique()) + _FEWEST_PER_CLASS)
    chosen = shuffled[sizes >= _FEWEST_PER_CLASS].groupby("label").head(most)
    labels, classes = pd.factorize(chosen["label"], sort=True)
    if len(classes) < 2:
        yield Finding("note", _CHECK, "the classes are too small to check the columns.")
        return
    columns = _Columns(table.iloc[chosen.index], labels, classes, chosen["fold"].to_numpy() % 2)
    leaks, strong = [], []
    for name in table:
        if reason := None if name in trusted else columns.why_a_leak(name):
            leaks.append(Finding("leak", _CHECK, f"'{name}' {reason}. Leave it out with --drop."))
        elif columns.skill[name] >= _STRONG_SKILL or columns.aucs[name].max() >= _STRONG_AUC:
            strong.append(name)
    yield from leaks or [Finding("pass", _CHECK, "no single column gives the label away.")]
    if strong:
        best = sorted(strong, key=lambda name: -columns.aucs[name].max())[:5]
        named = ", ".join(
            f"{name} ({columns.aucs[name].idxmax()}, AUC {columns.aucs[name].max():.2f})" for name in best
        )
        yield Finding(
            "note",
            "strong predictor",
            f"{len(strong)} columns are strong but look like measurements: {named}.",
        )
    yield from _missingness(table.drop(columns=list(trusted), errors="ignore"), samples["label"])


class _Columns:
    def __init__(self, table: pd.DataFrame, labels: Rows, classes: pd.Index, halves: Rows) -> None:
        self._table, self._labels, self._classes = table, labels, classes
        values = {name: _as_numbers(column) for name, column in table.items()}
        self.skill = {name: _skill(column, labels, halves) for name, column in values.items()}
        self.aucs = {name: pd.Series(_aucs(column, labels), classes) for name, column in values.items()}
        ranks = pd.DataFrame(values).select_dtypes("number").groupby(labels).rank(pct=True)
        self._within = (ranks - ranks.groupby(labels).transform("mean")).fillna(0)

    def why_a_leak(self, name: str) -> str | None:
        column, skill, aucs, count = self._table[name], self.skill[name], self.aucs[name], len(self._classes)
        right = f"alone it gets {skill + (1 - skill) / count:.0%} of {count} classes right"
        keys = {spelling_key(str(each)) for each in self._classes}
        if not pd.api.types.is_numeric_dtype(column):
            spelt = column.astype("str").dropna().map(spelling_key)
            if spelt.isin(keys).mean() > 0.5 and skill > 0.2:
                return f"holds the classes' own names, and {right}"
        elif column.dropna().between(0, 1).all():
            for owner, auc in aucs.items():
                is_named = (
                    len(str(owner)) > 1
                    and not str(owner).isdigit()
                    and re.search(rf"(?<![a-z]){re.escape(str(owner))}(?![a-z])", name, re.I)
                )
                is_piled = column.nunique() > 2 and (column.dropna() - 0.5).abs().median() > 0.45
                if auc >= (_NAMED_AUC if is_named else _UNNAMED_AUC if is_piled else np.inf):
                    return f"looks like a classifier's output for {owner} (AUC {auc:.2f})"
        if count >= _MANY_CLASSES and skill >= _IMPOSSIBLE_SKILL_OF_MANY:
            return f"is close to a copy of the label: {right}"
        if skill >= _COPY_SKILL.get(count, _COPY_SKILL_OF_MANY) and self._stands_alone(name):
            return (
                f"is like a noisy copy of the label: {right}, and within a class it is unrelated to the "
                "other columns"
            )
        return None

    def _stands_alone(self, name: str) -> bool:
        """Within a class a measurement varies with others. The noise on a copy varies with nothing."""
        own, others = self._within[name], self._within.drop(columns=name)
        if others.empty:
            return self.skill[name] > 0.97
        ties = (own @ others).abs() / (np.linalg.norm(own) * np.linalg.norm(others, axis=0) + 1e-9)
        return bool(ties.max() < max(_TIE_TO_OTHERS, 4 / np.sqrt(len(own))))


def _as_numbers(column: pd.Series) -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(float))
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, np.nan, codes)


def _skill(values: Floats, labels: Rows, halves: Rows) -> float:
    """Balanced accuracy on held-out folds, from 0 at chance to 1. Missing values are guessed at."""
    is_right, count = np.zeros(len(labels)), labels.max() + 1
    ranks = np.where(np.isnan(values), np.nan, rankdata(np.nan_to_num(values)))[:, None]
    for half in (0, 1):
        train, test = (np.isfinite(values) & side for side in (halves == half, halves != half))
        if train.any() and test.any():
            tree = DecisionTreeClassifier(
                max_leaf_nodes=4 * count, min_samples_leaf=2, class_weight="balanced", random_state=0
            )
            is_right[test] = tree.fit(ranks[train], labels[train]).predict(ranks[test]) == labels[test]
    is_right[np.isnan(values)] = 1 / count
    return float(((np.bincount(labels, is_right) / np.bincount(labels)).mean() - 1 / count) / (1 - 1 / count))


def _aucs(values: Floats, labels: Rows) -> Floats:
    """Of each class against the rest, whichever way round, among the known values."""
    count, is_known = labels.max() + 1, np.isfinite(values)
    sizes = np.bincount(labels[is_known], minlength=count)
    wins = np.bincount(labels[is_known], rankdata(values[is_known]), count) - sizes * (sizes + 1) / 2
    pairs = (
        sizes * (is_known.sum() - sizes) * (np.minimum(sizes, is_known.sum() - sizes) >= _FEWEST_PER_CLASS)
    )
    return np.asarray(0.5 + np.abs(np.divide(wins, pairs, out=np.full(count, 0.5), where=pairs > 0) - 0.5))


def _missingness(table: pd.DataFrame, names: pd.Series) -> Iterator[Finding]:
    labels, classes = pd.factorize(names, sort=True)
    sizes, selected = np.bincount(labels), defaultdict(list)
    for name, column in table.items():
        missing = np.bincount(labels, column.isna())
        inside, outside = missing / sizes, (missing.sum() - missing) / (sizes.sum() - sizes).clip(1)
        for place in np.flatnonzero(sizes >= _FEWEST_PER_CLASS):
            odd = min(missing.sum(), sizes.sum() - missing.sum())
            if abs(inside[place] - outside[place]) >= 0.97 and odd <= 1.1 * min(
                sizes[place], sizes.sum() - sizes[place]
            ):
                state = "missing" if inside[place] > 0.5 else "given"
                yield Finding(
                    "leak",
                    _CHECK,
                    f"'{name}' is {state} for {classes[place]} and for nothing else. Leave it out "
                    "with --drop.",
                )
                break
            if inside[place] >= 0.9 and inside[place] - outside[place] >= 0.5:
                selected[classes[place]].append(
                    (inside[place] - outside[place], name, inside[place], outside[place])
                )
    for owner, found in selected.items():
        _, _, inside, outside = max(found)
        columns = ", ".join(str(name) for _, name, *_ in sorted(found, reverse=True)[:4])
        text = f"missing values predict {owner}, as in {columns}: up to {inside:.0%} of that class"
        yield Finding(
            "note",
            "selection effect",
            f"{text} lack one, and {outside:.0%} of the rest. It holds only for data that is selected alike.",
        )
