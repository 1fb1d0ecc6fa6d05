"""Finds the errors and the upper limits that go with the values of a light curve in a table."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kevbench.dtypes import TEXT_DTYPE
from kevbench.errors import InputError
from kevbench.io.tables.columns import (
    is_numbers,
    name_key,
    normalised,
    numbers,
    placeholders,
    required_column,
)
from kevbench.io.tables.quantities import factor, stated_unit
from kevbench.signal.arrays import BoolArray, FloatArray

NO_COLUMN = "none"

# Each pattern is what is left of a column's `name_key` without the name of the values.
_ERROR = r"(stat)?(err(or)?s?|unc(ertainty)?|sig(ma)?|std|e|d|delta)"
_ABOVE = r"(pos(itive)?|plus|p|hi(gh)?|up(per)?|u|max|\+)"
_BELOW = r"(neg(ative)?|minus|n|m|lo(w(er)?)?|down|l|min)"
_LIMIT = (
    r"(is)?(u(p(per)?)?lim(it)?s?|ul|lim(it)?s?|upper|censored|nondetect(ion|ed)?)(flag)?|flag(ul|lim(it)?)"
)
_DETECTION = r"(is)?detect(ed|ion)(flag)?"
_LIMIT_MARKS = ("<", "<=", "\N{LESS-THAN OR EQUAL TO}", "ul", "uplim", "limit", "upper limit", "upper_limit")
_TRUE = ("true", "t", "yes", "y")
_FALSE = ("false", "f", "no", "n")
_DETECTION_MARKS = ("=", "det", "detection", "detected")
# Compiled, since pandas 2 gives a plain pattern to Arrow, which cannot look ahead.
_LESS_THAN = re.compile("^\\s*(<=?|\N{LESS-THAN OR EQUAL TO})\\s*(?=\\S)")


def chosen_column(table: pd.DataFrame, choice: str) -> str:
    """Return the name of the column that a user gave by its name, or by its number from 1."""
    if not choice.strip().isdigit():
        return str(required_column(table, choice.strip()).name)
    if not 1 <= int(choice) <= table.shape[1]:
        raise InputError(f"there is no column {choice}: they are numbered 1 to {table.shape[1]}.")
    return str(table.columns[int(choice) - 1])


def error_columns(table: pd.DataFrame, stems: Sequence[str], choice: str = "") -> list[str]:
    """Return the one or two columns of errors, the lower first, of values that `stems` may name."""
    if choice:
        return [] if choice == NO_COLUMN else [chosen_column(table, each) for each in choice.split(",")[:2]]
    # A column that names the values comes before one that does not, such as a bare `error`.
    for stem in (*stems, ""):
        word = f"({_ERROR})?" if stem else _ERROR
        below, above = (_matching(table, stem, f"{word}{side}|{side}{word}") for side in (_BELOW, _ABOVE))
        if below and above:
            return [below[0], above[0]]
        if found := _matching(table, stem, _ERROR if stem else rf"(?!\w$|delta$|sig$){_ERROR}"):
            # Columns that differ only in case or sign are two sides, as are e_Flux and E_Flux at the CDS.
            sides = [name for name in table if name_key(name).rstrip("+") == name_key(found[0])]
            return sides[:2]
        if one_side := _matching(table, stem, f"err(or)?({_BELOW}|{_ABOVE})"):
            return one_side[:1]
    return []


def limit_columns(
    table: pd.DataFrame, stems: Sequence[str], taken: Sequence[str], choice: str = ""
) -> list[str]:
    """Return the columns, other than those `taken`, that flag upper limits or hold their values."""
    if choice:
        return [] if choice == NO_COLUMN else [chosen_column(table, choice)]
    others = table.drop(columns=list(taken))
    named = {name for stem in (*stems, "") for name in _matching(others, stem, f"{_LIMIT}|{_DETECTION}")}
    found = [name for name in others if name in named or _holds_limit_marks(others[name])]
    flags = [name for stem in (*stems, "") for name in _matching(others, stem, "flags?")]
    if not found and flags and not normalised(others[flags[0]]).dropna().isin(("0", "0.0", *_FALSE)).all():
        raise InputError(
            f"column '{flags[0]}' may mark upper limits or something else. Say which: "
            f"--set limit_column={flags[0]} or limit_column={NO_COLUMN}"
        )
    return found


def read_values(table: pd.DataFrame, name: str, limits: Sequence[str]) -> tuple[FloatArray, BoolArray]:
    """Return the column `name`, filled in from the columns of `limits`, and which values are upper limits."""
    values, is_limit = _numbers_and_marks(table, name)
    flags = {each: flag for each in limits if (flag := _as_flag(table, each)) is not None}
    for flag in flags.values():
        is_limit = is_limit | flag
    for column in (each for each in limits if each not in flags):
        stated = _numbers_and_marks(table, column)[0] * _unit_factor(table, column, name)
        # Without a flag, a limit beside a measured value is only a second description of it.
        is_used = (stated > 0) & (is_limit | np.isnan(values) | ((values == 0) & (not flags)))
        values = np.where(is_used, stated, values)
        is_limit = is_limit | is_used
    return values, is_limit


def read_errors(table: pd.DataFrame, columns: Sequence[str], name: str, detections: FloatArray) -> FloatArray:
    """Return one error for each of the `detections`, which are from the column `name`.

    Two columns are the ends of an interval if they enclose every detection, and otherwise its two sides.
    """
    sides = [_numbers_and_marks(table, each)[0] * _unit_factor(table, each, name) for each in columns]
    if len(sides) < 2:
        return abs(sides[0]) if sides else np.full(len(table), np.nan)
    # Where one side is missing, the other stands for both.
    low, high = np.fmin(*sides), np.fmax(*sides)
    is_known = np.isfinite(sides[0] + sides[1] + detections)
    if is_known.any() and ((low <= detections) & (detections <= high))[is_known].all():
        low, high = low - detections, high - detections
    return np.asarray((abs(low) + abs(high)) / 2)


def _matching(table: pd.DataFrame, stem: str, pattern: str) -> list[str]:
    stem = re.escape(stem)
    return [name for name in table if re.fullmatch(f"{stem}({pattern})|({pattern}){stem}", name_key(name))]


def _holds_limit_marks(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column) and bool(normalised(column).isin(_LIMIT_MARKS).any())


def _as_flag(table: pd.DataFrame, name: str) -> BoolArray | None:
    """Which rows a column marks as limits, or None if it holds the limits' values."""
    text = normalised(table[name]).str.replace(r"^([01])[.,]0*$", r"\1", regex=True)
    is_true = text.isin(("1", *_TRUE))
    is_false = text.isin(("0", *_FALSE))
    is_marked = text.isin((*_LIMIT_MARKS, "u"))
    is_other = text.notna() & ~(is_true | is_false | is_marked)
    if is_marked.any():
        # Beside such marks, any other remark is about a detection, unless it marks a lower limit.
        is_other &= text.str.startswith(">")
    elif is_other.any() and is_numbers(text.str.replace(_LESS_THAN, "", regex=True)):
        return None
    if (is_other := is_other & ~text.isin(_DETECTION_MARKS)).any():
        raise InputError(
            f"'{table[name][is_other].iloc[0]}' in column '{name}' does not say whether a value is an upper "
            f"limit. Write 1 or 0, or use --set limit_column={NO_COLUMN}"
        )
    marks_detections = re.search(f"(?<!non){_DETECTION}", name_key(name))
    return np.asarray(is_marked | (is_false if marks_detections else is_true))


def _numbers_and_marks(table: pd.DataFrame, name: str) -> tuple[FloatArray, BoolArray]:
    """A column as numbers, with NaN for -99 and the like, and which of its cells begin with `<`."""
    is_marked = np.zeros(len(table), bool)
    if not pd.api.types.is_numeric_dtype(table[name]):
        text = table[name].astype(TEXT_DTYPE)
        bare = text.str.replace(_LESS_THAN, "", regex=True)
        is_marked = np.asarray(text.notna() & (bare != text))
        table = table.assign(**{name: bare})
    values = numbers(table, [name])
    return np.where(placeholders(values, False), np.nan, values)[:, 0], is_marked


def _unit_factor(table: pd.DataFrame, column: str, values: str) -> float:
    wanted = stated_unit(table, values)
    return factor(stated_unit(table, column), wanted, f"column '{column}'") if wanted else 1.0
