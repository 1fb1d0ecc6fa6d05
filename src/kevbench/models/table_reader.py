"""Reads a table of a model's own columns, for a task that has no reader."""

from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.dataset import FileSamples
from kevbench.io.tables.columns import blank_values, numbers, placeholders, required_column
from kevbench.io.tables.files import read_table
from kevbench.io.tables.names import one_spelling, spelling_key
from kevbench.io.tables.placeholders import find_placeholders
from kevbench.io.tables.quantities import factor, stated_unit
from kevbench.models.storage import ModelCard
from kevbench.tracks.table_rows import is_blank, row_samples


def read_model_table(path: Path, card: ModelCard) -> FileSamples:
    """The model's columns from a user's table, in the units and with the gaps that it was trained with."""
    table = read_table(path, card.columns, keep_blank_rows=True)
    numeric = [name for name in card.columns if name not in card.categories]
    values = numbers(table, numeric, any_gap_mark=card.own_data)
    factors = {name: _factor(table, name, card) for name in numeric}
    found = {name: _placeholders(values[name], factors[name], card) for name in numeric}
    values, notes = blank_values(values, found)
    values *= pd.Series(factors, dtype=float)
    for name, categories in card.categories.items():
        given = one_spelling(required_column(table, name))
        known = {spelling_key(category): category for category in categories}
        values[name] = pd.Categorical(given.map(spelling_key, na_action="ignore").map(known), categories)
        if len(new := given[given.notna() & values[name].isna()]):
            notes.append(
                f"'{name}' has values that the model never saw, such as '{new.iloc[0]}'. They "
                "count as missing."
            )
    # A model from before placeholders were stored labels every row that it labelled then.
    is_empty = is_blank(table) if card.placeholders is None else values.isna().all(axis=1)
    return row_samples(values[card.columns], table, is_empty, notes)


def _factor(table: pd.DataFrame, name: str, card: ModelCard) -> float:
    """What turns the file's unit for a column into the training table's."""
    if name not in card.units:
        return 1.0
    given = required_column(table, name).name
    return factor(stated_unit(table, given), card.units[name], f"column '{given}'")


def _placeholders(column: pd.Series, to_model_unit: float, card: ModelCard) -> list[float]:
    """The training table's placeholders in a column, and new ones far from both its values and training's."""
    name = str(column.name)
    if not card.own_data:
        return []
    if card.placeholders is None:
        # Such a model was trained with this fixed list taken as gaps.
        return sorted(set(column[placeholders(column.to_frame(), "mag" in name.casefold())[:, 0]]))
    values = column.to_numpy(float)
    # A file in another unit may have kept the placeholder as it was, or have converted it with the rest.
    trained = np.outer(card.placeholders.get(name, []), [1, 1 / to_model_unit]).ravel()
    is_trained = np.isclose(values[:, None], trained, rtol=1e-6, atol=0).any(axis=1)
    if name not in card.ranges:
        return sorted(set(values[is_trained]))
    low, high = (limit / to_model_unit for limit in card.ranges[name])
    is_trained &= (values < low) | (values > high)
    return sorted({*values[is_trained], *find_placeholders(values[~is_trained], (low, high))})
