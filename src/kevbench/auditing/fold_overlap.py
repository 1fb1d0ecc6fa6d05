"""Samples that belong together, and yet lie in different folds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from kevbench.auditing.findings import Finding, option
from kevbench.auditing.same_object import class_agreement, identical_rows
from kevbench.dataset import COPIES, LINK_PREFIX, POSITION, Inputs
from kevbench.dtypes import TEXT_DTYPE
from kevbench.io.tables.names import one_spelling
from kevbench.signal.arrays import BoolArray, IndexArray
from kevbench.signal.curves import Curves
from kevbench.signal.sky import chord, unit_vectors
from kevbench.signal.windows import Windows

SAME_POSITION_DEG = 0.5 / 3600
_LEAST_SHARE_WITH_NEIGHBOURS = 0.02
# Windows that are nearly empty or flat are equal by chance.
_FEWEST_CHANGES_IN_A_WINDOW = 10


def duplicates(inputs: Inputs, samples: pd.DataFrame) -> Iterator[Finding]:
    """Whether a row, window or curve has a copy in another fold."""
    if COPIES in samples:
        sets = samples[COPIES]
    elif isinstance(inputs, Curves):
        sets = pd.Series(identical_curves(inputs))
    else:
        sets = pd.Series(identical_rows(_as_table(inputs)))
    is_split = _crosses_folds(sets.where(sets >= 0), samples)
    if not is_split.any():
        yield Finding("pass", "duplicates", "no sample is repeated across folds.")
        return
    pair = samples[sets == sets[is_split].iloc[0]].drop_duplicates("fold")["id"]
    text = (
        f"{is_split.sum():,} samples are repeated in another fold, such as {pair.iloc[0]} and "
        f"{pair.iloc[1]}. Remove the copies, or give them one value in the column of --group."
    )
    yield Finding("leak", "duplicates", text)


def overlaps(inputs: Inputs, samples: pd.DataFrame) -> Iterator[Finding]:
    """Whether windows in two folds share bins. Other kinds of input give no finding."""
    if not isinstance(inputs, Windows):
        return
    order = np.argsort(inputs.starts)
    overlaps_next = np.diff(inputs.starts[order]) < inputs.length
    is_split = overlaps_next & (np.diff(samples["fold"].to_numpy()[order]) != 0)
    if is_split.any():
        yield Finding(
            "leak", "overlapping windows", f"{is_split.sum():,} windows share bins with one in another fold."
        )
    else:
        yield Finding("pass", "overlapping windows", "no bin is in two folds.")


def names(samples: pd.DataFrame, is_own_data: bool = False) -> Iterator[Finding]:
    """Whether a group, or an object or observation that a `link_` column names, lies in two folds.

    In a user's own data the spellings are already merged, or were kept apart on request.
    """
    groups = samples["group"]
    if not is_own_data:
        groups = one_spelling(groups)
        yield from _similar_classes(samples["label"])
    leaks = []
    if (is_split := _crosses_folds(groups, samples)).any():
        spellings = samples["group"][groups == groups[is_split].iloc[0]].unique()[:3]
        example = " or ".join(f"'{each}'" for each in spellings)
        text = f"{groups[is_split].nunique():,} values of 'group' lie in several folds, such as {example}."
        leaks.append(Finding("leak", "same group", text))
    for link in samples.columns[samples.columns.str.startswith(LINK_PREFIX)].drop(COPIES, errors="ignore"):
        name = link.removeprefix(LINK_PREFIX)
        if len(split := samples[link][_crosses_folds(samples[link], samples)]):
            text = f"{split.nunique():,} values of '{name}' lie in several folds, such as '{split.iloc[0]}'."
            if is_own_data:
                text += (
                    f" Rows with one value tend to have one class. Use {option('group', name)} if it names "
                    f"objects or observations, or else {option('drop', name)} or {option('keep', name)}."
                )
            leaks.append(Finding("leak", f"same {name}", text))
    yield from leaks or [Finding("pass", "names", "no group or object, however spelt, is in two folds.")]


def _similar_classes(labels: pd.Series) -> Iterator[Finding]:
    classes = pd.Series(labels.dropna().unique())
    spelt = one_spelling(classes)
    if len(similar := classes[spelt.duplicated(keep=False) & spelt.notna()]):
        yield Finding("note", "spellings", f"these classes may be the same: {', '.join(similar)}.")


def sky_neighbours(samples: pd.DataFrame, radius_deg: float) -> Iterator[Finding]:
    """Whether the nearest sample in another fold tells the class. Without positions there is no finding."""
    if not set(POSITION) <= set(samples) or (known := samples.dropna(subset=list(POSITION))).empty:
        return
    points = unit_vectors(known["ra"], known["dec"])
    folds = known["fold"].to_numpy()
    labels = pd.factorize(known["label"])[0]
    chords = np.full(len(known), np.inf)
    nearest = np.zeros(len(known), np.intp)
    for fold in np.unique(folds):
        if len(others := np.flatnonzero(folds != fold)):
            # Many rows at one position would make the tree's search quadratic.
            others = others[~known.iloc[others].duplicated(list(POSITION))]
            chords[folds == fold], found = KDTree(points[others]).query(
                points[folds == fold], distance_upper_bound=chord(radius_deg)
            )
            nearest[folds == fold] = others[found % len(others)]
    near = np.flatnonzero(np.isfinite(chords))
    agreement = class_agreement(labels, near, nearest[near])
    is_same_source = (chords <= chord(SAME_POSITION_DEG)) & (labels[nearest] == labels)
    remedy = "Use --group sky, or a smaller radius in degrees, as in --group sky:0.1."
    if agreement.is_notable and len(near) >= _LEAST_SHARE_WITH_NEIGHBOURS * len(known):
        text = (
            f"{len(near):,} samples have a neighbour within {radius_deg:g} deg in another fold, and "
            f"{agreement.share:.0%} share its class ({agreement.chance:.0%} by chance). {remedy}"
        )
        yield Finding("leak", "sky neighbours", text)
    elif is_same_source.mean() >= _LEAST_SHARE_WITH_NEIGHBOURS and agreement.excess > 0:
        text = f"{is_same_source.sum():,} samples are at the very position of one in another fold. {remedy}"
        yield Finding("leak", "sky neighbours", text)
    else:
        text = f"neighbours within {radius_deg:g} deg in other folds do not give the class away."
        yield Finding("pass", "sky neighbours", text)


def _crosses_folds(values: pd.Series, samples: pd.DataFrame) -> BoolArray:
    codes = pd.factorize(values)[0]
    folds = samples["fold"].groupby(codes)
    return np.asarray((folds.transform("min") != folds.transform("max")) & (codes >= 0))


def _as_table(inputs: pd.DataFrame | Windows | NDArray[Any]) -> pd.DataFrame:
    if isinstance(inputs, pd.DataFrame):
        return inputs
    if not isinstance(inputs, Windows):
        flat = pd.DataFrame(inputs.reshape(len(inputs), -1))
        return flat.astype(TEXT_DTYPE) if inputs.dtype == object else flat
    # A few weighted sums tell windows apart. Exact whole weights keep equal windows equal.
    weights = np.random.default_rng(0).integers(-(2**20), 2**20, (3, inputs.length))
    parts = []
    for batch in inputs.batches():
        rates = batch.sum(axis=1)
        sums = np.column_stack([(rates * each).sum(axis=1) for each in weights])
        varies = np.count_nonzero(np.diff(rates), axis=1) >= _FEWEST_CHANGES_IN_A_WINDOW
        parts.append(np.where(varies[:, None], sums, np.nan))
    return pd.DataFrame(np.vstack(parts))


def identical_curves(curves: Curves) -> IndexArray:
    """Return a number for each set of curves with the same values, whatever their times count from.

    The shortest curves and flat ones can be equal by chance, and get -1.
    """
    keys = [curve.values.tobytes() if len(np.unique(curve.values)) > 2 else None for curve in curves]
    return np.asarray(pd.factorize(np.array(keys, object))[0], np.intp)
