"""Picks columns from a user's table by name and converts them to numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from kevbench.errors import InputError, suggestion
from kevbench.signal.arrays import BoolArray

MISSING = ("", "-", "--", "---", "?", "na", "n/a", "#n/a", "nan", "none", "null")
_USUAL_GAPS = ("", "NA", "NaN", "nan", "null", "NULL", "--")
_NINES = (99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 9999, 99999, 9.999995e8)
# Fortran writes 1.5D-3.
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([ed][+-]?\d+)?"
_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


def name_key(name: object) -> str:
    """A column's name without letter case, padding, word separators or a unit in brackets."""
    return re.sub(r"\s*[(\[].*[)\]]$|[\s_-]", "", str(name).strip()).casefold()


def find_column(table: pd.DataFrame, name: str) -> pd.Series | None:
    """The column of that exact name or else of that `name_key`."""
    exact = [i for i, have in enumerate(table.columns) if have == name]
    places = exact or [i for i, have in enumerate(table.columns) if name_key(have) == name_key(name)]
    if len(places) > 1:
        rivals = " and ".join(f"'{table.columns[i]}'" for i in places)
        raise InputError(f"the columns {rivals} could each be '{name}'. Rename or remove one.")
    return table.iloc[:, places[0]] if places else None


def required_column(table: pd.DataFrame, name: str) -> pd.Series:
    if (column := find_column(table, name)) is None:
        raise InputError(f"no column '{name}'. {suggestion(name, map(str, table.columns))}")
    return column


def find_any_column(table: pd.DataFrame, spellings: Sequence[str]) -> pd.Series | None:
    """The column with the first of these names that the table has."""
    return next((column for name in spellings if (column := find_column(table, name)) is not None), None)


def is_numbers(column: pd.Series) -> bool:
    """Whether most of a column's values are numbers, so that any other is a fault in it."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    return _plain_numbers(column) is not None or not _share_of_numbers(normalised(column)) <= 0.5


def placeholders(values: pd.DataFrame, may_be_positive: Sequence[bool] | bool) -> BoolArray:
    """Where values such as -99 stand for "not measured"; also 99, in columns where that is impossible."""
    # Compared in single precision, as FITS often stores them.
    single = values.to_numpy(float).clip(-1e30, 1e30).astype(np.float32)
    is_nines = np.isin(np.abs(single), np.array(_NINES, np.float32))
    return np.asarray(is_nines & ((single < 0) | np.array(may_be_positive)))


def without_placeholders(values: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """For columns of unknown meaning, with a note if there were any. 99 counts only in a magnitude."""
    found = placeholders(values, ["mag" in str(name).casefold() for name in values] or False)
    if not found.any():
        return values, []
    first = values.columns[found.any(axis=0).argmax()]
    return values.mask(found), [f"Took {found.sum():,} values such as -99 as missing, as in '{first}'."]


def numbers(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The named columns as floats, with NaN for missing values."""
    found = {name: column for name in names if (column := find_column(table, name)) is not None}
    # One column cannot stand in for two names that differ only in case or brackets.
    claims = Counter(column.name for column in found.values())
    found = {name: c for name, c in found.items() if c.name == name or claims[c.name] == 1}
    if absent := [name for name in names if name not in found]:
        spare = sorted(set(map(str, table.columns)) - {column.name for column in found.values()})
        described = [
            f"'{name}'" + "".join(f" (is it '{near}'?)" for near in get_close_matches(name, spare, 1, 0.75))
            for name in absent
        ]
        raise InputError(f"no column {', '.join(described)}. Add each, empty if you have no values for it.")
    plain = {name: c if pd.api.types.is_numeric_dtype(c) else _plain_numbers(c) for name, c in found.items()}
    is_plain = all(column is not None for column in plain.values())
    text = (
        {}
        if is_plain
        else {n: normalised(c) for n, c in found.items() if not pd.api.types.is_numeric_dtype(c)}
    )
    decimal_comma = uses_decimal_comma(list(text.values()))
    values = {name: _parse(text[name], decimal_comma) if name in text else c for name, c in plain.items()}
    result = pd.DataFrame(values, table.index).astype(float)
    for name in names:
        _refuse_first(found[name], np.isinf(result[name]), "is not a finite number")
    return result


def normalised(column: pd.Series) -> pd.Series:
    """Lower-case text without padding, and NaN for each way of writing a missing value."""
    text = column.astype("str").str.strip().str.lower().str.replace("\N{MINUS SIGN}", "-")
    return text.mask(text.isin(MISSING))


def _plain_numbers(column: pd.Series) -> pd.Series | None:
    """The quick way, if every cell is a number as computers write them, or a usual mark of a gap."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    try:
        return column.mask(column.isin(_USUAL_GAPS)).astype("float64[pyarrow]").astype(float)
    except ValueError:
        return None


def _share_of_numbers(text: pd.Series) -> float:
    return float(text.dropna().str.replace(",", ".").str.fullmatch(_NUMBER).mean())


def uses_decimal_comma(columns: list[pd.Series]) -> bool:
    """True if no plain number has a decimal point, and some comma cannot be a thousands separator."""
    if any(column.str.contains(r"\.[^ed]*$").any() for column in columns):
        return False
    return any((c.str.contains(",", regex=False) & ~c.str.fullmatch(_THOUSANDS)).any() for c in columns)


def _parse(text: pd.Series, decimal_comma: bool) -> pd.Series:
    """Commas are decimal if the other columns show that, or this one does."""
    plain = text.str.replace(",", ".") if decimal_comma or uses_decimal_comma([text]) else text
    _refuse_first(text, plain.notna() & ~plain.str.fullmatch(_NUMBER), "is not a plain number")
    return plain.str.replace("d", "e").astype("float64[pyarrow]").astype(float)


def _refuse_first(column: pd.Series, bad: pd.Series, fault: str) -> None:
    if bad.any():
        place = int(bad.to_numpy().argmax())
        raise InputError(
            f"'{column.iloc[place]}' in column '{column.name}', {column.index.name or 'row'} "
            f"{column.index[place]}, {fault}. Write it like 1234.5, or leave the cell empty."
        )
