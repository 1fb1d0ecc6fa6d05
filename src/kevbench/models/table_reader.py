"""Reads a table of a model's own columns, for a task that has no reader."""

from pathlib import Path

import pandas as pd

from kevbench.dataset import FileSamples
from kevbench.io.tables.columns import numbers, required_column, without_placeholders
from kevbench.io.tables.files import read_table
from kevbench.io.tables.names import one_spelling, spelling_key
from kevbench.io.tables.quantities import factor, stated_unit
from kevbench.models.storage import ModelCard


def read_model_table(path: Path, card: ModelCard) -> FileSamples:
    table = read_table(path, card.columns)
    values = numbers(table, [name for name in card.columns if name not in card.categories])
    values, notes = without_placeholders(values) if card.own_data else (values, [])
    for name in values.columns.intersection(list(card.units)):
        given = required_column(table, name).name
        values[name] *= factor(stated_unit(table, given), card.units[name], f"column '{given}'")
    for name, categories in card.categories.items():
        given, known = one_spelling(required_column(table, name)), {spelling_key(c): c for c in categories}
        values[name] = pd.Categorical(given.map(spelling_key, na_action="ignore").map(known), categories)
        if len(new := given[given.notna() & values[name].isna()]):
            notes.append(
                f"'{name}' has values that the model never saw, such as '{new.iloc[0]}'. They "
                "count as missing."
            )
    return FileSamples(values[card.columns].reset_index(drop=True), table, notes=notes)
