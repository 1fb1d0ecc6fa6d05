"""The labels and groups of a user's table, and which of its rows can be used."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.auditing.findings import option
from kevbench.dataset import POSITION
from kevbench.dtypes import TEXT_DTYPE
from kevbench.errors import InputError, suggestion
from kevbench.io.tables.columns import find_column, is_numbers, placeholders, required_column
from kevbench.io.tables.files import read_table, split_selection
from kevbench.io.tables.names import as_written, means_unidentified, names_an_object, one_spelling
from kevbench.io.tables.quantities import computed_positions, position_columns, sky_positions
from kevbench.signal.sky import link_neighbours
from kevbench.specs.task import OwnData
from kevbench.userdata.grouping import join_namesakes, join_positions

SKY = "sky"
NONE = "none"
MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000
MAX_CLASSES = 500
_FEW_GROUPS = 5
_NAMES_LISTED = 8

# The one table that was read to write a task's file, until that task's builder takes it.
_read_ahead: dict[tuple[object, ...], pd.DataFrame] = {}


@dataclass(frozen=True)
class Listing:
    """A user's table, parted into what methods may see and what describes its rows."""

    table: pd.DataFrame
    """The usable rows, with the columns that are neither label, group, position nor dropped."""
    about: pd.DataFrame
    """Their `id`, `label` and `group`, and what the audit needs."""
    notes: list[str]


def read_rows(path: Path, label: str, group: str | None, *, keep_for_builder: bool = False) -> pd.DataFrame:
    """The table in a user's file, whose header has `label` and `group`, if it is within the limits.

    With `keep_for_builder`, the next call gets this table without reading, unless the file has changed.
    """
    key = (path, label, group, _last_change(path))
    table = _read_ahead.pop(key, None)
    _read_ahead.clear()
    if table is None:
        table = read_table(path, [label, group or label, "path"])
    check_limits(table)
    if keep_for_builder:
        _read_ahead[key] = table
    return table


def check_limits(table: pd.DataFrame) -> None:
    """Raises `InputError` if a user's table is too large, or has two columns of one name."""
    if len(table) > MAX_ROWS or table.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"it has {len(table):,} rows and {table.shape[1]:,} columns, over the limit of {MAX_ROWS:,} "
            f"and {MAX_COLUMNS:,}."
        )
    if table.columns.has_duplicates:
        raise InputError(
            f"two columns are named '{table.columns[table.columns.duplicated()][0]}'. Rename one."
        )


def _last_change(path: Path) -> tuple[int, int] | None:
    file = split_selection(path)[0]
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.exists() else None


def group_advice(table: pd.DataFrame, label: str) -> str:
    """A sentence that offers the likeliest values of `--group` for this table."""
    labels = find_column(table, label)
    others = [name for name in table if labels is None or name != labels.name]
    candidates = [name for name in others if names_an_object(name) or not is_numbers(table[name][:1000])]
    repeating = [name for name in candidates if 1 < table[name].astype(TEXT_DTYPE).nunique() < len(table)]
    likely = sorted(repeating, key=names_an_object, reverse=True)
    choices = [f"--group '{name}'" for name in likely[:3]]
    choices += ["--group sky, to link rows by position"] if position_columns(table) else []
    return f"Try {'; '.join([*choices, '--group none, if the rows are independent'])}."


def kept_columns(table: pd.DataFrame, data: OwnData) -> set[str]:
    """The columns that `--keep` names, as the table spells them."""
    return {required_column(table, name).name for name in data.keep}


def dropped_columns(table: pd.DataFrame, data: OwnData) -> set[str]:
    """The columns that `--drop` names, as the table spells them."""
    dropped = {required_column(table, name).name for name in data.drop}
    if both := sorted(kept_columns(table, data) & dropped):
        raise InputError(f"'{both[0]}' is given to both --keep and --drop. Choose one.")
    return dropped


def unused_positions(table: pd.DataFrame, kept: set[str], notes: list[str]) -> list[str]:
    """The columns of a position that are not `kept` as features. `notes` is added to."""
    unused = [name for name in (*position_columns(table), *computed_positions(table)) if name not in kept]
    if unused:
        notes.append(f"Left out, as a position: {listed(unused)}.")
    return unused


def class_names(column: pd.Series, kept: set[str], notes: list[str]) -> pd.Series:
    """Each row's class, or NaN, from the `column` of labels as written. `notes` is added to."""
    labels = column if column.name in kept else _without_unidentified(_without_placeholders(column), notes)
    return merged_spellings(labels, kept, "classes", notes)


def make_listing(table: pd.DataFrame, data: OwnData) -> Listing:
    """The rows of `table` that have a label and a group, with rows of one object put in one group."""
    notes: list[str] = list(table.attrs.get("notes", ()))
    kept = kept_columns(table, data)
    dropped = dropped_columns(table, data)
    given = required_column(table, data.label)
    labels = class_names(given, kept, notes)
    about = pd.DataFrame({"id": table.index, "label": labels}, table.index)
    position = position_columns(table)
    is_by_sky = data.group.casefold() == SKY
    if is_by_sky or (position and kept.isdisjoint(position)):
        try:
            about[list(POSITION)] = np.column_stack(sky_positions(table))
        except InputError:
            if is_by_sky:
                raise
    unused_position = unused_positions(table, kept, notes)
    about["group"], group_column = _groups(table, about, data, kept, notes)
    if group_column == given.name:
        raise InputError(
            f"'{group_column}' cannot be both the label and the group. {group_advice(table, data.label)}"
        )
    others = table.drop(columns=[given.name, group_column, *unused_position], errors="ignore")
    vouched_for = [*kept, *data.trust]
    notes += join_positions(about)
    notes += join_namesakes(about, others.drop(columns=vouched_for, errors="ignore"), dropped)
    is_usable = usable_rows(about, given, notes)
    return Listing(others.drop(columns=list(dropped), errors="ignore")[is_usable], about[is_usable], notes)


def listed(names: pd.Index | list[str] | tuple[str, ...]) -> str:
    """The first few names with commas between them, and how many more there are."""
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(map(str, names[:_NAMES_LISTED])) + more


def _without_placeholders(labels: pd.Series) -> pd.Series:
    """Among classes that are numbered, -99 and the like mean that a row has none."""
    names = as_written(labels)
    distinct = pd.Series(names.dropna().unique())
    codes = pd.to_numeric(distinct, errors="coerce").astype(float)
    return labels.mask(names.isin(distinct[placeholders(codes.to_frame(), may_be_positive=False)[:, 0]]))


def _without_unidentified(labels: pd.Series, notes: list[str]) -> pd.Series:
    """A word such as `unid` means that a row has no class. `notes` is added to."""
    names = one_spelling(labels)
    distinct = names.dropna().unique()
    words = sorted(filter(means_unidentified, distinct))
    # With one other class, the question must be whether a source is identified.
    if not words or len(distinct) - len(words) < 2:
        return labels
    notes.append(
        f"Took {listed([repr(word) for word in words])} to mean that a row has no label. If it is a class, "
        f"use {option('keep', labels.name)}."
    )
    return labels.mask(names.isin(words))


def merged_spellings(column: pd.Series, kept: set[str], noun: str, notes: list[str]) -> pd.Series:
    """The names in `column` with one spelling each, unless it is `kept`. `notes` is added to."""
    written = as_written(column)
    if column.name in kept:
        return written
    names = one_spelling(column)
    merged = pd.DataFrame({"written": written, "name": names})[written != names].dropna().drop_duplicates()
    if len(merged):
        examples = [f"'{other}' as '{name}'" for other, name in merged[:50].itertuples(index=False)]
        notes.append(
            f"Spellings of {noun} were merged: {listed(examples)}. To keep them apart, use "
            f"{option('keep', column.name)}."
        )
    return names


def _groups(
    table: pd.DataFrame, about: pd.DataFrame, data: OwnData, kept: set[str], notes: list[str]
) -> tuple[pd.Series, str | None]:
    """Each row's group, and the column that gave it, if one did."""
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
        return pd.Series(regions, known.index).astype(TEXT_DTYPE), None
    if (column := find_column(table, data.group)) is None:
        hint = suggestion(data.group, map(str, table.columns))
        raise InputError(
            f"no column '{data.group}'. {hint if '?' in hint else group_advice(table, data.label)}"
        )
    return merged_spellings(column, kept, "groups", notes), column.name


def usable_rows(about: pd.DataFrame, given: pd.Series, notes: list[str]) -> pd.Series:
    """Which rows can be both learnt from and tested. `given` is the label as written; `notes` is added to."""
    if (count := about["label"].nunique()) > MAX_CLASSES:
        raise InputError(
            f"'{given.name}' has {count:,} different values. A label names one of up to "
            f"{MAX_CLASSES} classes."
        )
    has_label = about["label"].notna()
    has_group = about["group"].notna()
    if not has_label.all():
        marks = sorted(set(given[~has_label].dropna().astype(TEXT_DTYPE).str.strip()) - {""})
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
    lone = groups.index[groups == 1]
    is_lone = has_group & about["label"].isin(lone)
    if len(lone):
        notes.append(
            f"Set aside {is_lone.sum():,} rows of classes that lie in one group, and so cannot be both "
            f"learnt and tested: {listed(lone)}."
        )
    if len(rare := groups.index[groups.between(2, _FEW_GROUPS - 1)]):
        notes.append(f"Rare classes, in under {_FEW_GROUPS} groups, whose scores are rough: {listed(rare)}.")
    return has_label & has_group & ~is_lone
