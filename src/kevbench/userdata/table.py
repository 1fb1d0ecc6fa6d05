"""A user's table as a task: which of its columns are features."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.errors import InputError, error_context
from kevbench.io.tables.columns import is_numbers, normalised, numbers, without_placeholders
from kevbench.io.tables.names import names_an_identifier, one_spelling
from kevbench.io.tables.quantities import stated_unit
from kevbench.specs.base import Settings
from kevbench.specs.task import OwnData
from kevbench.userdata.listing import listed, make_listing, read_rows

MAX_CATEGORIES = 50
_IDENTIFIER, _FREE_TEXT = "an identifier", "free text"
_ROWS_TO_TELL_A_COUNTER, _FEWEST_MEASURED_VALUES = 20, 10
_ADORNED_NUMBER = (
    r"[<>~≤≥]?=?\s*[+-]?\.?\d+([\s.,]\d{3})*([.,]\d+)?(e[+-]?\d+)?\s*(%|\s[a-z/]+|(±|\+/?-)\s*[\d.]+)?"
)


def build(settings: Settings, files: dict[str, Path], data: OwnData) -> Dataset:
    with error_context(files["data"]):
        listing = make_listing(read_rows(files["data"], data.label, data.group), data)
        inputs, notes = _features(listing.table)
    about = listing.about
    return Dataset(
        inputs.reset_index(drop=True), about[["label"]], about.drop(columns="label"), [*listing.notes, *notes]
    )


def _features(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    reasons = {name: _reason_by_looks(column) for name, column in table.items()}
    kept = [name for name in table if not reasons[name]]
    numeric = [name for name in kept if is_numbers(table[name]) or _has_adorned_numbers(table[name])]
    try:
        values, notes = without_placeholders(numbers(table, numeric))
    except InputError as error:
        raise InputError(f"{error} To leave the column out, use --drop.") from None
    columns = dict(values.items())
    columns |= {name: one_spelling(table[name]).astype("category") for name in kept if name not in columns}
    reasons |= {name: _reason_by_values(columns[name]) for name in kept}
    left_out = defaultdict(list)
    for name in filter(reasons.get, table):
        left_out[str(reasons[name])].append(name)
    if not (features := {name: columns[name] for name in table if not reasons[name]}):
        raise InputError(
            "no column is left to learn from. Identifiers, free text and positions are not features."
        )
    inputs = pd.DataFrame(features)
    inputs.attrs = {"units": {name: unit for name in features if (unit := stated_unit(table, name))}}
    return inputs, notes + [f"Left out, as {reason}: {listed(names)}." for reason, names in left_out.items()]


def _has_adorned_numbers(column: pd.Series) -> bool:
    """Limits, percentages and values with units must not pass for categories."""
    some = normalised(column[:2000]).dropna()
    return bool(some.nunique() > _FEWEST_MEASURED_VALUES and some.str.fullmatch(_ADORNED_NUMBER).mean() > 0.5)


def _reason_by_looks(column: pd.Series) -> str | None:
    some = column.iloc[:: len(column) // 2000 + 1].dropna()
    if len(some) and isinstance(some.iloc[0], np.ndarray | list | dict):
        return "a list in each cell"
    if names_an_identifier(column.name):
        return _IDENTIFIER
    if pd.api.types.is_numeric_dtype(column):
        return None
    # Leading zeros mark ObsIDs and the like.
    return _IDENTIFIER if any(re.fullmatch(r"0\d{2,}", str(cell).strip()) for cell in some) else None


def _reason_by_values(column: pd.Series) -> str | None:
    known = column.dropna()
    if not len(known) or (len(known) == len(column) and (known == known.iloc[0]).all()):
        return "empty or constant"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _FREE_TEXT if known.nunique() > min(MAX_CATEGORIES, max(2, len(known) / 3)) else None
    if len(known) < _ROWS_TO_TELL_A_COUNTER or (known % 1).any() or not known.is_unique:
        return None
    is_counter = known.max() - known.min() < 2 * len(known)
    return _IDENTIFIER if is_counter or known.abs().min() > 1e9 else None
