"""The labels and groups of a user's table, and which of its rows can be used."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.dataset import LINK_PREFIX, POSITION
from kevbench.errors import InputError, suggestion
from kevbench.io.tables.columns import find_column, is_numbers, required_column
from kevbench.io.tables.files import read_table
from kevbench.io.tables.names import names_an_object, one_spelling
from kevbench.io.tables.quantities import position_columns, sky_positions
from kevbench.signal.sky import link_neighbours
from kevbench.specs.task import OwnData

SKY, NONE = "sky", "none"
MAX_ROWS, MAX_COLUMNS, MAX_CLASSES = 20_000_000, 5_000, 500
_FEW_GROUPS, _NAMES_LISTED, _LEAST_PURITY = 5, 8, 0.9


@dataclass(frozen=True)
class Listing:
    table: pd.DataFrame
    """The usable rows, with the columns that are neither label, group, position nor dropped."""
    about: pd.DataFrame
    """Their `id`, `label` and `group`, and what the audit needs."""
    notes: list[str]


def read_rows(path: Path, label: str, group: str | None) -> pd.DataFrame:
    table = read_table(path, [label, group or label, "path"])
    if len(table) > MAX_ROWS or table.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"it has {len(table):,} rows and {table.shape[1]:,} columns, over the limit of {MAX_ROWS:,} "
            f"and {MAX_COLUMNS:,}."
        )
    if table.columns.has_duplicates:
        raise InputError(
            f"two columns are named '{table.columns[table.columns.duplicated()][0]}'. Rename one."
        )
    return table


def group_advice(table: pd.DataFrame, label: str) -> str:
    labels = find_column(table, label)
    others = [name for name in table if labels is None or name != labels.name]
    repeating = [name for name in others if names_an_object(name) or not is_numbers(table[name][:1000])]
    likely = sorted(
        (n for n in repeating if 1 < table[n].astype("str").nunique() < len(table)),
        key=names_an_object,
        reverse=True,
    )
    choices = [f"--group '{name}'" for name in likely[:3]]
    choices += ["--group sky, to link rows by position"] if position_columns(table) else []
    return f"Try {'; '.join([*choices, '--group none, if the rows are independent'])}."


def make_listing(table: pd.DataFrame, data: OwnData) -> Listing:
    notes: list[str] = []
    given = required_column(table, data.label)
    about = pd.DataFrame({"id": table.index, "label": _names(given, "classes", notes)}, table.index)
    used = {given.name, *(required_column(table, name).name for name in data.drop)}
    try:
        position = position_columns(table)
        if position or data.group.casefold() == SKY:
            about[list(POSITION)] = np.column_stack(sky_positions(table))
    except InputError:
        if data.group.casefold() == SKY:
            raise
    if position:
        notes.append(f"Left out, as a position: {listed(position)}.")
    about["group"], group_column = _groups(table, about, data, notes)
    if group_column == given.name:
        raise InputError(
            f"'{group_column}' cannot be both the label and the group. {group_advice(table, data.label)}"
        )
    used |= {group_column, *position}
    for name in table:
        if names_an_object(name) and name not in (given.name, group_column):
            values = one_spelling(table[name])
            # An object has one class. A 'source' that has many is a survey or a catalogue.
            sizes = about["label"].groupby(values).value_counts()
            if sizes.groupby(level=0).max().sum() >= _LEAST_PURITY * sizes.sum():
                about[f"{LINK_PREFIX}{name}"] = values
    is_usable = _usable(about, given, notes)
    return Listing(
        table.loc[is_usable, [name for name in table if name not in used]], about[is_usable], notes
    )


def listed(names: pd.Index | list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(map(str, names[:_NAMES_LISTED])) + more


def _names(column: pd.Series, noun: str, notes: list[str]) -> pd.Series:
    names, written = one_spelling(column), column.astype("str").str.strip()
    pairs = pd.DataFrame({"written": written, "name": names}).dropna().drop_duplicates()
    if len(merged := pairs[pairs["name"].duplicated(keep=False) & (pairs["written"] != pairs["name"])]):
        examples = [f"'{other}' as '{name}'" for other, name in merged[:50].itertuples(index=False)]
        notes.append(f"Spellings of {noun} were merged: {listed(examples)}.")
    return names


def _groups(
    table: pd.DataFrame, about: pd.DataFrame, data: OwnData, notes: list[str]
) -> tuple[pd.Series, str | None]:
    if data.group.casefold() == NONE:
        return about["id"], None
    if data.group.casefold() == SKY:
        known = about[list(POSITION)].dropna()
        regions = (
            link_neighbours(known["ra"], known["dec"], data.sky_radius_deg) if len(known) else np.zeros(1)
        )
        if len(set(regions)) < 2:
            raise InputError(
                f"all its rows are linked by steps of {data.sky_radius_deg:g} degrees on the sky. "
                "Group by a column, or lower the radius, as in --group sky:0.01."
            )
        return pd.Series(regions, known.index).astype("str"), None
    if (column := find_column(table, data.group)) is None:
        hint = suggestion(data.group, map(str, table.columns))
        raise InputError(
            f"no column '{data.group}'. {hint if '?' in hint else group_advice(table, data.label)}"
        )
    return _names(column, "groups", notes), column.name


def _usable(about: pd.DataFrame, given: pd.Series, notes: list[str]) -> pd.Series:
    if (count := about["label"].nunique()) > MAX_CLASSES:
        raise InputError(
            f"'{given.name}' has {count:,} different values. A label names one of up to "
            f"{MAX_CLASSES} classes."
        )
    has_label, has_group = about["label"].notna(), about["group"].notna()
    if not has_label.all():
        marks = sorted(set(given[~has_label].dropna().astype("str").str.strip()) - {""})
        notes.append(
            f"Set aside {(~has_label).sum():,} rows with no label"
            + (f" ({listed(marks)})." if marks else ".")
        )
    if lacking := (has_label & ~has_group).sum():
        notes.append(f"Set aside {lacking:,} rows with no group.")
    groups = about[has_label & has_group].groupby("label")["group"].nunique()
    if (groups > 1).sum() < 2:
        raise InputError(
            f"it needs two classes that are each in two groups or more, and '{given.name}' has "
            f"{(groups > 1).sum()}."
        )
    is_lone = has_group & about["label"].isin(lone := groups.index[groups == 1])
    if len(lone):
        notes.append(
            f"Set aside {is_lone.sum():,} rows of classes that lie in one group, and so cannot be both "
            f"learnt and tested: {listed(lone)}."
        )
    if len(rare := groups.index[groups.between(2, _FEW_GROUPS - 1)]):
        notes.append(f"Rare classes, in under {_FEW_GROUPS} groups, whose scores are rough: {listed(rare)}.")
    return has_label & has_group & ~is_lone
