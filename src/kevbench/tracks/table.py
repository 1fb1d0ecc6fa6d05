"""Builds a task from a pinned table and the `[table]` of its TOML, with no code of its own."""

from pathlib import Path

import pandas as pd

from kevbench.dataset import Dataset
from kevbench.errors import InputError, error_context, suggestion
from kevbench.io.tables.columns import is_numbers, numbers, required_column, without_placeholders
from kevbench.io.tables.files import read_table
from kevbench.io.tables.names import one_spelling, spelling_key
from kevbench.io.tables.quantities import stated_unit
from kevbench.specs.base import Scalar, Settings
from kevbench.specs.task import Bounds, TableSource


def build(settings: Settings, files: dict[str, Path], source: TableSource) -> Dataset:
    """Return the rows of `files["data"]` that `source` selects, with their classes, groups and features."""
    with error_context(files["data"]):
        return table_dataset(read_table(files["data"], [source.label, *source.features]), source)


def table_dataset(table: pd.DataFrame, source: TableSource) -> Dataset:
    """Return the rows of `table` that `source` selects, with their classes, groups and features."""
    for name in (source.label, source.group, source.id):
        if name in source.features:
            raise InputError(f"'{name}' is the label, the group or the id, so it cannot be a feature.")
    labels = _labels(table, source)
    is_used = labels.notna()
    for name, wanted in source.where.items():
        is_used &= _passes(table, name, wanted)
    if labels[is_used].nunique() < 2:
        raise InputError("fewer than two classes are left. Check 'classes' and 'where' in [table].")
    rows = table[is_used]
    ids = required_column(rows, source.id) if source.id else rows.index.to_series()
    groups = ids if source.group == "none" else one_spelling(required_column(rows, source.group))
    inputs, notes = _features(rows, source.features)
    if not is_used.all():
        notes.append(f"Left out {(~is_used).sum():,} rows that have no class, or fail the filter.")
    return Dataset(
        inputs.reset_index(drop=True),
        labels[is_used].to_frame("label"),
        pd.DataFrame({"id": ids, "group": groups}),
        notes,
    )


def _labels(table: pd.DataFrame, source: TableSource) -> pd.Series:
    written = one_spelling(required_column(table, source.label))
    if not source.classes:
        return written
    keys = written.map(spelling_key, na_action="ignore")
    for value in source.classes:
        if not (keys == spelling_key(value)).any():
            raise InputError(
                f"no row has '{value}' in '{source.label}'. {suggestion(value, written.dropna())}"
            )
    return keys.map({spelling_key(value): name for value, name in source.classes.items()})


def _passes(table: pd.DataFrame, name: str, wanted: Bounds | Scalar | tuple[Scalar, ...]) -> pd.Series:
    if isinstance(wanted, Bounds):
        low = -float("inf") if wanted.low is None else wanted.low
        high = float("inf") if wanted.high is None else wanted.high
        return without_placeholders(numbers(table, [name]))[0][name].between(low, high)
    allowed = {spelling_key(str(value)) for value in (wanted if isinstance(wanted, tuple) else [wanted])}
    return required_column(table, name).astype("str").map(spelling_key, na_action="ignore").isin(allowed)


def _features(rows: pd.DataFrame, names: tuple[str, ...]) -> tuple[pd.DataFrame, list[str]]:
    columns = {name: required_column(rows, name) for name in names}
    inputs, notes = without_placeholders(numbers(rows, [name for name in names if is_numbers(columns[name])]))
    for name in names:
        if name not in inputs:
            inputs[name] = one_spelling(columns[name]).astype("category")
    units = {name: stated_unit(rows, column.name) for name, column in columns.items()}
    inputs.attrs["units"] = {name: unit for name, unit in units.items() if unit}
    return inputs[list(names)], notes
