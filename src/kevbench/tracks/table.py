"""Builds a task from a pinned table and the `[table]` of its TOML, with no code of its own."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from kevbench.dataset import Dataset
from kevbench.dtypes import TEXT_DTYPE
from kevbench.errors import InputError, error_context, suggestion
from kevbench.io.tables.columns import is_numbers, numbers, required_column
from kevbench.io.tables.files import read_table
from kevbench.io.tables.names import as_written, one_spelling, spelling_key
from kevbench.io.tables.quantities import stated_unit
from kevbench.specs.base import Scalar, Settings
from kevbench.specs.task import Bounds, TableSource


def build(settings: Settings, files: dict[str, Path], source: TableSource) -> Dataset:
    """Return the rows of `files["data"]` that `source` selects, with their classes, groups and features."""
    with error_context(files["data"]):
        return table_dataset(read_table(files["data"], [source.label, *source.features]), source)


def table_dataset(table: pd.DataFrame, source: TableSource) -> Dataset:
    """Make a task's data from a table that a builder has read, and perhaps joined or mended.

    Parameters
    ----------
    table : pandas.DataFrame
        All the rows and columns. Numbers may still be text.
    source : TableSource
        The `[table]` of the task's TOML.

    Returns
    -------
    Dataset
        The rows that have a class and pass the filter. Its truth and metadata keep the table's index.
    """
    _check_features(table, source)
    labels = _labels(table, source)
    is_used = labels.notna()
    for name, wanted in source.where.items():
        is_used &= _passes(table, name, wanted)
    if labels[is_used].nunique() < 2:
        raise InputError("fewer than two classes are left. Check 'classes' and 'where' in [table].")
    rows = table[is_used]
    ids = _ids(rows, source)
    groups = ids if source.group == "none" else _groups(table, source)[is_used]
    _refuse_gaps(groups, source.group)
    left_out = len(table) - len(rows)
    return Dataset(
        table_features(rows, source),
        labels[is_used].to_frame("label"),
        pd.DataFrame({"id": ids, "group": groups}),
        [f"Left out {left_out:,} of {len(table):,} rows, which have no class or fail the filter."]
        if left_out
        else [],
    )


def table_features(rows: pd.DataFrame, source: TableSource) -> pd.DataFrame:
    """Return the features that `source` names, as numbers or categories, with its `missing` values blank."""
    columns = {name: required_column(rows, name) for name in source.features}
    numeric = [name for name, column in columns.items() if name in source.missing or is_numbers(column)]
    inputs = numbers(rows, numeric)
    for name, marks in source.missing.items():
        # FITS often stores single precision, in which -99.9 is not the TOML's -99.9.
        is_mark = inputs[name].isin([*marks, *pd.Series(marks, dtype="float32")])
        inputs[name] = inputs[name].mask(is_mark)
    for name, column in columns.items():
        if name not in numeric:
            inputs[name] = one_spelling(column).astype("category")
    inputs = inputs[list(columns)].reset_index(drop=True)
    units = {name: stated_unit(rows, column.name) for name, column in columns.items()}
    inputs.attrs = {
        "units": {name: unit for name, unit in units.items() if unit},
        "placeholders": {name: list(marks) for name, marks in source.missing.items()},
    }
    return inputs


def _check_features(table: pd.DataFrame, source: TableSource) -> None:
    """Columns are found in any spelling, so the roles are compared by the names that the table has."""
    named = {"the id": source.id, "the group": source.group, "the label": source.label}
    if source.group == "none":
        del named["the group"]
    roles = {required_column(table, name).name: role for role, name in named.items() if name}
    for name in source.features:
        column = required_column(table, name).name
        if column in roles:
            raise InputError(f"'{name}' is already {roles[column]}. Take it out of 'features' in [table].")
        roles[column] = "a feature"


def _labels(table: pd.DataFrame, source: TableSource) -> pd.Series:
    written = one_spelling(required_column(table, source.label))
    return _translated(written, source.classes, source.label) if source.classes else written


def _passes(table: pd.DataFrame, name: str, wanted: Scalar | tuple[Scalar, ...] | Bounds) -> pd.Series:
    column = required_column(table, name)
    if isinstance(wanted, Bounds):
        return numbers(table, [name])[name].between(wanted.low, wanted.high)
    values = wanted if isinstance(wanted, tuple) else (wanted,)
    if all(type(value) in (int, float) for value in values) and is_numbers(column):
        column = numbers(table, [name])[name]
    allowed = as_written(pd.Series([str(value).removesuffix(".0") for value in values], dtype=TEXT_DTYPE))
    return _translated(as_written(column), {value: value for value in allowed.dropna()}, name).notna()


def _ids(rows: pd.DataFrame, source: TableSource) -> pd.Series:
    if source.id is None:
        return rows.index.to_series()
    ids = as_written(required_column(rows, source.id))
    _refuse_gaps(ids, source.id)
    return ids


def _groups(table: pd.DataFrame, source: TableSource) -> pd.Series:
    if source.group_width:
        return as_written(numbers(table, [source.group])[source.group] // source.group_width)
    written = as_written(required_column(table, source.group))
    return one_spelling(_translated(written, source.aliases, source.group).fillna(written))


def _translated(written: pd.Series, meanings: Mapping[str, str], column: str) -> pd.Series:
    """Each value's meaning in any spelling, or NaN. A value that no row has is taken for a typing error."""
    keys = {value: spelling_key(value) for value in written.dropna().unique()}
    present = set(keys.values())
    by_key: dict[str, str] = {}
    for value, meaning in meanings.items():
        if spelling_key(value) not in present:
            raise InputError(f"no row has '{value}' in '{column}'. {_hint(value, keys)}")
        if by_key.setdefault(spelling_key(value), meaning) != meaning:
            raise InputError(
                f"[table] gives '{value}' in '{column}' two meanings, since letter case and spacing do not "
                "count. Keep one."
            )
    return written.map({value: by_key.get(key) for value, key in keys.items()}).astype(TEXT_DTYPE)


def _hint(value: str, known: Iterable[str]) -> str:
    """The nearest of the `known` values, but no list of a long column."""
    hint = suggestion(value, known)
    return hint if len(hint) < 300 else "Check its spelling in [table]."


def _refuse_gaps(values: pd.Series, column: str) -> None:
    if values.isna().any():
        place = f"{values.index.name or 'row'} {values.index[values.isna()][0]}"
        raise InputError(f"'{column}' is empty in {place}. Fill it in, or leave the row out with 'where'.")
