"""Samples that belong together, and yet lie in different folds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from kevbench.auditing.findings import Finding
from kevbench.dataset import LINK_PREFIX, POSITION, Inputs
from kevbench.io.tables.names import one_spelling
from kevbench.signal.arrays import BoolArray
from kevbench.signal.sky import chord, unit_vectors
from kevbench.signal.windows import Windows

_LOG_CHANCE_OF_A_TWIN = np.log(0.01)
_SAME_SOURCE_DEG = 0.5 / 3600
_LEAST_AGREEMENT, _LEAST_NEIGHBOURS = 0.25, 0.02


def duplicates(inputs: Inputs, samples: pd.DataFrame) -> Iterator[Finding]:
    table = _as_table(inputs)
    hashes = pd.util.hash_pandas_object(table, index=False)
    twins = np.flatnonzero(_crosses(hashes, samples))
    # Rows of a few coarse or missing values are equal by chance.
    log_chance = np.full(len(twins), np.log(len(table)))
    for _, column in table.items() if len(twins) else ():
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        log_chance += np.log(np.bincount(codes)[codes[twins]] / len(table))
    is_mostly_known = table.iloc[twins].notna().mean(axis=1).to_numpy() >= 0.25
    if len(twins := twins[(log_chance < _LOG_CHANCE_OF_A_TWIN) & is_mostly_known]):
        pair = samples[(hashes == hashes.iloc[twins[0]]).to_numpy()].drop_duplicates("fold")["id"]
        text = (
            f"{len(twins):,} samples are repeated in another fold, such as {pair.iloc[0]} and {pair.iloc[1]}."
        )
        yield Finding("leak", "duplicates", f"{text} Remove the copies, or group them.")
    else:
        yield Finding("pass", "duplicates", "no sample is repeated across folds.")


def overlaps(inputs: Inputs, samples: pd.DataFrame) -> Iterator[Finding]:
    if not isinstance(inputs, Windows):
        return
    order = np.argsort(inputs.starts)
    is_split = (np.diff(inputs.starts[order]) < inputs.length) & (
        np.diff(samples["fold"].to_numpy()[order]) != 0
    )
    if is_split.any():
        yield Finding(
            "leak", "overlapping windows", f"{is_split.sum():,} windows share bins with one in another fold."
        )
    else:
        yield Finding("pass", "overlapping windows", "no bin is in two folds.")


def names(samples: pd.DataFrame) -> Iterator[Finding]:
    """Spellings of one group or class, and objects or observations that the groups do not keep whole."""
    classes = pd.Series(samples["label"].dropna().unique())
    spelt = one_spelling(classes)
    if (is_twin := spelt.duplicated(keep=False) & spelt.notna()).any():
        yield Finding("note", "spellings", f"these classes may be the same: {', '.join(classes[is_twin])}.")
    links = {
        name.removeprefix(LINK_PREFIX): samples[name] for name in samples if name.startswith(LINK_PREFIX)
    }
    is_clean = True
    for name, values in {"group": one_spelling(samples["group"]), **links}.items():
        if (is_split := _crosses(values, samples)).any():
            is_clean, example = False, values[is_split].iloc[0]
            spellings = " or ".join(f"'{each}'" for each in samples["group"][values == example].unique()[:3])
            text = f"{values[is_split].nunique():,} values of '{name}' lie in several folds, such as "
            yield Finding(
                "leak", f"same {name}", text + (f"{spellings}." if name == "group" else f"'{example}'.")
            )
    if is_clean:
        yield Finding("pass", "names", "no group or object, however spelt, is in two folds.")


def sky_neighbours(samples: pd.DataFrame, radius_deg: float) -> Iterator[Finding]:
    if not set(POSITION) <= set(samples) or (known := samples.dropna(subset=list(POSITION))).empty:
        return
    points, folds, labels = (
        unit_vectors(known["ra"], known["dec"]),
        known["fold"].to_numpy(),
        pd.factorize(known["label"])[0],
    )
    chords, agrees = np.full(len(known), np.inf), np.zeros(len(known), bool)
    for fold in np.unique(folds):
        if len(others := np.flatnonzero(folds != fold)):
            # Many rows at one position would make the tree's search quadratic.
            others = others[~known.iloc[others].duplicated(list(POSITION))]
            chords[folds == fold], nearest = KDTree(points[others]).query(
                points[folds == fold], distance_upper_bound=chord(radius_deg)
            )
            agrees[folds == fold] = labels[others[nearest % len(others)]] == labels[folds == fold]
    is_near, same = np.isfinite(chords), (chords <= chord(_SAME_SOURCE_DEG)) & agrees
    chance = float((np.bincount(labels) / len(labels))[labels[is_near]].mean()) if is_near.any() else 1.0
    share = float(agrees[is_near].mean()) if is_near.any() else 0.0
    margin = max(_LEAST_AGREEMENT * (1 - chance), 4 * np.sqrt(chance * (1 - chance) / max(1, is_near.sum())))
    if share - chance > margin and is_near.mean() >= _LEAST_NEIGHBOURS:
        text = (
            f"{is_near.sum():,} samples have a neighbour within {radius_deg:g} deg in another fold, and "
            f"{share:.0%} share its class"
        )
        yield Finding("leak", "sky neighbours", f"{text} ({chance:.0%} by chance). Use --group sky.")
    elif same.mean() >= _LEAST_NEIGHBOURS:
        yield Finding(
            "leak",
            "sky neighbours",
            f"{same.sum():,} samples are at the very position of one in another fold. Use --group sky.",
        )
    else:
        yield Finding(
            "pass",
            "sky neighbours",
            f"neighbours within {radius_deg:g} deg in other folds do not give the class away.",
        )


def _crosses(values: pd.Series, samples: pd.DataFrame) -> BoolArray:
    folds = samples["fold"].groupby(codes := pd.factorize(values)[0])
    return np.asarray((folds.transform("min") != folds.transform("max")) & (codes >= 0))


def _as_table(inputs: Inputs) -> pd.DataFrame:
    if isinstance(inputs, pd.DataFrame):
        return inputs
    if isinstance(inputs, Windows):
        # A few weighted sums tell windows apart. Exact whole weights keep equal windows equal.
        weights = np.random.default_rng(0).integers(1, 2**20, (3, inputs.length))
        sums = [[(batch.sum(axis=1) * each).sum(axis=1) for each in weights] for batch in inputs.batches()]
        return pd.DataFrame(np.hstack(sums).T)
    return pd.DataFrame(inputs.reshape(len(inputs), -1)).astype(
        "str" if inputs.dtype == object else inputs.dtype
    )
