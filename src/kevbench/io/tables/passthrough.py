"""Keeps a user's own columns whole on their way to the output."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from kevbench.dtypes import TEXT_DTYPE
from kevbench.io.tables.columns import normalised, uses_decimal_comma

_WHOLE = r"-?\d+"
# Stricter than for a model's inputs, since 3E4 or 1D2 may be a name here.
_DECIMAL = r"[+-]?((\d+\.\d*|\.\d+)([eE][+-]?\d+)?|\d+([eE][+-]\d+)?)"
_TOO_LONG_FOR_A_FLOAT = r"-?\d{16,}"
_NAME_OF_DIGITS = r"0\d|-?(9\d{18}|\d{20,})$"


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """Text columns of numbers become numbers, unless leading zeros or great length mark them as names.

    A column that is text in some rows and numbers in others, as files joined together leave it, becomes text.
    """
    table = table.copy()
    for place, (_, column) in enumerate(table.items()):
        if column.dtype == object:
            table.isetitem(place, _of_one_type(column))
    numeric = {}
    for place, (name, column) in enumerate(table.items()):
        if isinstance(column.dtype, pd.StringDtype) and name != "label":
            text = column.str.strip().where(normalised(column).notna())
            if text.dropna().str.replace(",", ".").str.fullmatch(_DECIMAL).all():
                numeric[place] = text
    with_commas = {place for place, text in numeric.items() if text.str.contains(",").any()}
    # One column of commas may as well hold lists.
    commas_are_decimal = len(with_commas) > 1 and uses_decimal_comma(list(numeric.values()))
    for place, text in numeric.items():
        if text.str.match(_NAME_OF_DIGITS).any() or (place in with_commas and not commas_are_decimal):
            continue
        if text.notna().any() and text.dropna().str.fullmatch(_WHOLE).all():
            table.isetitem(place, text.astype("int64[pyarrow]").astype("Int64"))
        elif not text.str.fullmatch(_TOO_LONG_FOR_A_FLOAT).any():
            table.isetitem(place, text.str.replace(",", ".").astype("float64[pyarrow]").astype(float))
    return table


def _of_one_type(column: pd.Series) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind == "boolean":
        return column.astype("boolean")
    if kind == "integer":
        # Left to choose the type, pandas 2 goes through floats, which rounds long identifiers.
        return column.astype("Int64" if column.dropna().abs().max() < 2**63 else TEXT_DTYPE)
    if kind in ("floating", "mixed-integer-float"):
        return column.convert_dtypes()
    if (
        kind in ("string", "empty", "mixed", "mixed-integer")
        and not column.map(pd.api.types.is_list_like).any()
    ):
        return column.astype(TEXT_DTYPE)
    return column


def with_room_for_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """The table with nullable integers. Plain ones become floats beside a gap, and long IDs lose digits."""
    plain = {name: kind.name for name, kind in table.dtypes.items() if re.fullmatch(r"u?int\d+", kind.name)}
    return table.astype({name: kind.replace("u", "U").replace("i", "I") for name, kind in plain.items()})


def rename_collisions(
    table: pd.DataFrame, others: Iterable[str], longer: Callable[[str], str]
) -> pd.DataFrame:
    """Lengthens each name that is also among the others, in any letter case, as FITS would confuse them."""
    reserved = {str(name).casefold() for name in others}
    taken = reserved | {str(name).casefold() for name in table}
    renamed = {}
    for name in table:
        if str(name).casefold() in reserved:
            renamed[name] = str(name)
            while renamed[name].casefold() in taken:
                renamed[name] = longer(renamed[name])
            taken.add(renamed[name].casefold())
    return table.rename(columns=renamed)
