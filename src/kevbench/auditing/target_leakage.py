"""Single columns that give the label away, told apart from honest predictors."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeClassifier

from kevbench.auditing.findings import Finding
from kevbench.io.tables.names import spelling_key
from kevbench.signal.arrays import FloatArray, IndexArray

_MOST_ROWS, _MOST_PER_CLASS, _FEWEST_PER_CLASS = 20_000, 4_000, 8
_STRONG_SKILL, _STRONG_AUC = 0.5, 0.9
# One measurement can part two or three classes well, but hardly many.
_COPY_SKILL = {2: 0.7, 3: 0.6}
_COPY_SKILL_OF_MANY, _IMPOSSIBLE_SKILL_OF_MANY, _MANY_CLASSES = 0.45, 0.65, 5
_TEXT_SKILL = 0.95
_TIE_TO_OTHERS, _TIE_TO_A_COPY = 0.15, 0.995
_NAMED_AUC, _UNNAMED_AUC = 0.8, 0.98
_CHECK = "giveaway column"


def target_leakage(
    table: pd.DataFrame, samples: pd.DataFrame, trusted: Collection[str] = ()
) -> Iterator[Finding]:
    shuffled = samples.sample(frac=1, random_state=0)
    sizes = shuffled.groupby("label")["label"].transform("size")
    most = min(_MOST_PER_CLASS, _MOST_ROWS // max(1, shuffled["label"].nunique()) + _FEWEST_PER_CLASS)
    chosen = shuffled[sizes >= _FEWEST_PER_CLASS].groupby("label").head(most)
    labels, classes = pd.factorize(chosen["label"], sort=True)
    table, few = table.drop(columns=list(trusted), errors="ignore"), shuffled[:_MOST_ROWS]
    named = [
        name
        for name in table
        if _repeats_the_names(table[name].iloc[few.index].set_axis(few.index), few["label"])
    ]
    leaks = [
        Finding("leak", _CHECK, f"'{name}' holds the classes' own names. Leave it out with --drop.")
        for name in named
    ]
    if len(classes) < 2:
        yield from leaks
        yield Finding("note", _CHECK, "the classes are too small to check the columns.")
        return
    columns = _Columns(table.iloc[chosen.index], labels, classes, chosen["fold"].to_numpy() % 2)
    strong = []
    for name in table.columns.drop(named):
        if reason := columns.why_a_leak(name):
            leaks.append(Finding("leak", _CHECK, f"'{name}' {reason}. Leave it out with --drop."))
        elif columns.skill[name] >= _STRONG_SKILL or columns.aucs[name].max() >= _STRONG_AUC:
            strong.append(name)
    yield from leaks or [Finding("pass", _CHECK, "no single column gives the label away.")]
    if strong:
        best = sorted(strong, key=lambda name: -columns.aucs[name].max())[:5]
        described = ", ".join(
            f"{name} ({columns.aucs[name].idxmax()}, AUC {columns.aucs[name].max():.2f})" for name in best
        )
        yield Finding(
            "note",
            "strong predictor",
            f"{len(strong)} of the columns are strong, but look like measurements: {described}.",
        )
    yield from _missingness(table, samples["label"])


class _Columns:
    def __init__(
        self, table: pd.DataFrame, labels: IndexArray, classes: pd.Index, halves: IndexArray
    ) -> None:
        self._table, self._labels, self._classes = table, labels, classes
        values = {name: _as_numbers(column) for name, column in table.items()}
        self.skill = {name: _skill(column, labels, halves) for name, column in values.items()}
        self.aucs = {name: pd.Series(_aucs(column, labels), classes) for name, column in values.items()}
        ranks = pd.DataFrame(values).select_dtypes("number").groupby(labels).rank(pct=True)
        self._within = (ranks - ranks.groupby(labels).transform("mean")).fillna(0)

    def why_a_leak(self, name: str) -> str | None:
        known, skill, count = self._table[name].dropna(), self.skill[name], len(self._classes)
        right = f"alone it gets {skill + (1 - skill) / count:.0%} of {count} classes right"
        is_number = pd.api.types.is_numeric_dtype(known)
        if is_number and (owner := self._class_told_by(name, known)):
            return (
                f"looks like a classifier's output or a flag for {owner} (AUC {self.aucs[name][owner]:.2f})"
            )
        if (count >= _MANY_CLASSES and skill >= _IMPOSSIBLE_SKILL_OF_MANY) or (
            not is_number and skill >= _TEXT_SKILL
        ):
            return f"is close to a copy of the label: {right}"
        is_copy_shaped = not is_number or count > max(_COPY_SKILL) or self._is_code_and_noise(name)
        if (
            skill >= _COPY_SKILL.get(count, _COPY_SKILL_OF_MANY)
            and is_copy_shaped
            and self._stands_alone(name)
        ):
            return (
                f"is like a noisy copy of the label: {right}, and within a class it is unrelated to the "
                "other columns"
            )
        return None

    def _class_told_by(self, name: str, known: pd.Series) -> str | None:
        if not known.between(0, 1).all():
            return None
        is_piled = (
            min((known < 0.1).mean(), (known > 0.9).mean()) > 0.01 and known.between(0.1, 0.9).mean() < 0.4
        )
        for owner, auc in self.aucs[name].items():
            is_named = len(owner) > 1 and not owner.isdigit() and f" {_words(owner)} " in f" {_words(name)} "
            if auc >= (_NAMED_AUC if is_named else _UNNAMED_AUC if is_piled else np.inf):
                return str(owner)
        return None

    def _is_code_and_noise(self, name: str) -> bool:
        """Whether each class lies around a whole number, and all are about equally wide."""
        by_class = self._table[name].groupby(self._labels)
        centres, widths = by_class.median(), by_class.quantile(0.75) - by_class.quantile(0.25)
        is_whole = ((centres - centres.round()).abs() <= 3 * widths / np.sqrt(by_class.count())).all()
        return bool(widths.max() <= 2 * widths.min() and (is_whole or self.skill[name] > _TEXT_SKILL))

    def _stands_alone(self, name: str) -> bool:
        """Within a class a measurement varies with others. A copy's noise varies only with its copies."""
        own, others = self._within[name], self._within.drop(columns=name)
        ties = (own @ others).abs() / (np.linalg.norm(own) * np.linalg.norm(others, axis=0) + 1e-9)
        return not ties.between(max(_TIE_TO_OTHERS, 4 / np.sqrt(len(own))), _TIE_TO_A_COPY).any()


def _repeats_the_names(column: pd.Series, labels: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column):
        return False
    spelt, true = (each.astype("str").map(spelling_key, na_action="ignore") for each in (column, labels))
    return bool(
        spelt.dropna().isin(set(true)).mean() > 0.5
        and (spelt == true).groupby(true).mean().mean() > 1.3 / true.nunique()
    )


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", str(name).casefold()))


def _as_numbers(column: pd.Series) -> FloatArray:
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(float))
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, np.nan, codes)


def _skill(values: FloatArray, labels: IndexArray, halves: IndexArray) -> float:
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


def _aucs(values: FloatArray, labels: IndexArray) -> FloatArray:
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
