"""Puts rows that are evidently one object in one group."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kevbench.auditing.findings import option
from kevbench.auditing.fold_overlap import SAME_POSITION_DEG
from kevbench.auditing.same_object import (
    agreement_of_namesakes,
    class_agreement,
    copied_rows,
    nearly_equal_rows,
)
from kevbench.dataset import COPIES, LINK_PREFIX, POSITION
from kevbench.io.tables.columns import is_numbers
from kevbench.io.tables.names import is_free_text, is_identifier, one_spelling
from kevbench.signal.sky import link_neighbours

# Sets of rows are small if a table holds this many of them, and of one class from this excess agreement.
_FEWEST_OBJECTS = 20
_ONE_CLASS = 0.8
_FEWEST_FOLDS = 5


def join_namesakes(about: pd.DataFrame, table: pd.DataFrame, dropped: Collection[str]) -> list[str]:
    """Joins the groups in `about` by each column of names in `table`, and returns notes that say so.

    A column whose values repeat in small sets of one class joins groups. One that only may be a group is left
    for the audit to ask about, unless it is `dropped`. Both kinds are added to `about` as `link_` columns.
    """
    notes = []
    for name, column in table.items():
        if not _may_hold_names(column):
            continue
        names = one_spelling(column)
        is_category = not is_identifier(column) and not is_free_text(names)
        agreement = agreement_of_namesakes(names, about["label"], about["group"])
        if not agreement.pairs or (is_category and (name in dropped or not agreement.is_notable)):
            continue
        is_one_class = agreement.excess >= _ONE_CLASS
        # Free text may describe the rows, and then favours a class without naming anything.
        may_be_a_group = is_identifier(column) or (is_one_class and not is_category)
        groups = joined(about["group"], names)
        if is_one_class and _stay_small(about["group"], groups):
            about[f"{LINK_PREFIX}{name}"] = names
            for note in _regroup(about, groups, f"have one value of '{name}'"):
                notes.append(f"{note} If '{name}' is a feature, use {option('keep', name)}.")
        elif may_be_a_group and agreement.is_notable and name not in dropped:
            about[f"{LINK_PREFIX}{name}"] = names
    return notes


def join_positions(about: pd.DataFrame) -> list[str]:
    """Joins the groups in `about` of rows at one position, and returns a note if there were any."""
    if not set(POSITION) <= set(about) or (known := about[list(POSITION)].dropna()).empty:
        return []
    places = pd.Series(link_neighbours(known["ra"], known["dec"], SAME_POSITION_DEG), known.index)
    groups = joined(about["group"], places.reindex(about.index))
    # A position that many rows share is a pointing or a placeholder, which the audit asks about.
    return _regroup(about, groups, "are at the same position") if _stay_small(about["group"], groups) else []


def join_copies(about: pd.DataFrame, features: pd.DataFrame) -> list[str]:
    """Joins the groups in `about` of rows that are copies in `features`, and returns a note if any are."""
    copies = pd.Series(np.arange(len(about)), about.index)
    for sets in copied_rows(features):
        copies = joined(copies, pd.Series(sets, about.index).where(sets >= 0))
    about[COPIES] = copies.where(copies.duplicated(keep=False), -1)
    groups = joined(about["group"], copies)
    # Copies that chain nearly all the groups together cannot be mended, so the audit stops the run.
    if groups.nunique() < min(_FEWEST_FOLDS, about["group"].nunique() / 2):
        return []
    return _regroup(about, groups, "are copies (but for a date or the like)")


def join_near_copies(about: pd.DataFrame, features: pd.DataFrame) -> list[str]:
    """Joins the groups in `about` of nearly equal rows of one class, and returns a note if any are."""
    first, second = nearly_equal_rows(features)
    labels = pd.factorize(about["label"])[0]
    groups = pd.factorize(about["group"])[0]
    is_across_groups = groups[first] != groups[second]
    first = first[is_across_groups]
    second = second[is_across_groups]
    agreement = class_agreement(labels, first, second)
    if agreement.excess < _ONE_CLASS or not agreement.is_notable:
        return []
    graph = coo_array((labels[first] == labels[second], (first, second)), shape=(len(about),) * 2)
    graph.eliminate_zeros()
    sets = pd.Series(connected_components(graph, directed=False)[1], about.index)
    regrouped = joined(about["group"], sets)
    if not _stay_small(about["group"], regrouped):
        return []
    return _regroup(about, regrouped, "are nearly equal and of one class")


def joined(groups: pd.Series, links: pd.Series) -> pd.Series:
    """The groups, with those that share a value of `links` made one under the name of the first."""
    group_codes, names = pd.factorize(groups)
    link_codes, distinct_links = pd.factorize(links)
    is_edge = (group_codes >= 0) & (link_codes >= 0)
    edges = (group_codes[is_edge], len(names) + link_codes[is_edge])
    graph = coo_array((np.ones(is_edge.sum(), bool), edges), shape=(len(names) + len(distinct_links),) * 2)
    components = connected_components(graph, directed=False)[1][: len(names)]
    first_names = pd.Series(names).groupby(components).transform("first")
    return first_names.reindex(group_codes).set_axis(groups.index)


def _may_hold_names(column: pd.Series) -> bool:
    some = column.iloc[:: len(column) // 2000 + 1].dropna()
    if some.empty or pd.api.types.is_list_like(some.iloc[0]):
        return False
    return is_identifier(some) or not is_numbers(some)


def _regroup(about: pd.DataFrame, groups: pd.Series, evidence: str) -> list[str]:
    before = about["group"].nunique()
    after = groups.nunique()
    if after == before:
        return []
    about["group"] = groups
    return [f"Rows that {evidence} were put in one group, which made {after:,} groups of {before:,}."]


def _stay_small(before: pd.Series, after: pd.Series) -> bool:
    """Whether the group of a typical row is still a small part of the table, or has not grown much."""

    def typical_size(groups: pd.Series) -> float:
        sizes = groups.value_counts()
        return float((sizes**2).sum() / max(1, sizes.sum()))

    return typical_size(after) <= max(len(after) / _FEWEST_OBJECTS, 2 * typical_size(before))
