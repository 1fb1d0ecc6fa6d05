"""Clustering a user's table, which needs no labels."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import pandas as pd

from kevbench.api.own_data import Data, column_names, plain_table
from kevbench.clustering.methods import TableClusterer
from kevbench.clustering.result import SIDE_TABLES, Clustering, side_table_path, write_side_files
from kevbench.clustering.run import cluster_groups
from kevbench.errors import InputError, error_context
from kevbench.io.tables.files import as_frame, check_writable, read_table, write_table
from kevbench.io.tables.passthrough import rename_collisions, typed
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec
from kevbench.specs.python_methods import Methods, split_methods
from kevbench.specs.task import OwnData
from kevbench.userdata.listing import NONE, check_limits, kept_columns
from kevbench.userdata.measurements import Measurements, read_measurements

_ADDED_COLUMNS = ("cluster", "cluster_name")
_PREDICTED_COLUMNS = ("label", "novelty", "novel_columns")
_SEED_LIMIT = 2**32


def cluster(
    data: Data,
    out: str | os.PathLike[str] | None = None,
    *,
    method: Methods = "kmeans",
    k: int | None = None,
    group: str | None = None,
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    seed: int = 0,
) -> Clustering:
    """Cluster the rows of a table, and say how many clusters it shows, what they are like and how stable.

    Numbers are scaled from 0 to 1, gaps count as the median, and categories are one-hot coded. Identifiers,
    free text and positions are left out.

    Parameters
    ----------
    data : str, path, DataFrame or astropy Table
        The table. It needs no labels.
    out : str or path, optional
        Where to write the table. Its ending chooses the format, and the other tables and the figures go
        beside it.
    method : str, path or estimator
        A built-in clusterer's name, a TOML file, or an estimator with `fit_predict`.
    k : int, optional
        The number of clusters. Default: the method's own, if it has or chooses one, or else the suggested K.
    group : str, optional
        A column, such as the outburst. Each of its groups is scaled and clustered by itself.
    drop : str or sequence of str, optional
        Columns to leave out. They stay in the output.
    keep : str or sequence of str, optional
        Columns to use as they are, whatever they look like.
    seed : int
        Seeds the method and the resampling.

    Returns
    -------
    Clustering
        Its `table` has every row and column of `data`, with `cluster`. It also has `suggested_k`, `summary`,
        `profiles`, `elbow`, `notes` and `figures`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> found = kevbench.cluster(load_wine(as_frame=True).data)
    >>> found.suggested_k
    3
    >>> list(found.summary)
    ['cluster', 'rows', 'stability']
    """
    if k is not None and not (isinstance(k, Integral) and k >= 1):
        raise InputError(f"'k' must be a whole number of at least 1, not {k!r}.")
    if not 0 <= seed < _SEED_LIMIT:
        raise InputError(f"'seed' must be from 0 to {_SEED_LIMIT - 1}, not {seed}.")
    clusterer = TableClusterer(_method_spec(method), seed)
    if k is not None and not clusterer.takes_count:
        raise InputError(f"{clusterer.name} finds the number of clusters itself. Leave --k out.")
    path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    destination = None if out is None else Path(out).expanduser()
    if destination:
        for file in (destination, *(side_table_path(destination, name) for name in SIDE_TABLES)):
            check_writable(file, [path] if path else [])
    options = OwnData(
        file="", label="", group=group or NONE, drop=column_names(drop), keep=column_names(keep)
    )

    with error_context(path or "The table"):
        if path:
            given = read_table(
                path, [*([group] if group else []), *options.drop, *options.keep], keep_blank_rows=True
            )
            table = given
        else:
            given = as_frame(data)
            table = plain_table(given)
            table.index = pd.RangeIndex(1, len(table) + 1, name="row")
        result = cluster_groups(_measurements(table, options), clusterer, k, seed)
    if destination:
        write_table(_with_columns(table, result.table), destination)
        write_side_files(result, destination)
    return replace(result, table=_with_columns(typed(given) if path else given, result.table))


def _method_spec(method: Methods) -> MethodSpec:
    references, estimators = split_methods([method])
    return find(MethodSpec, references[0]) if references else estimators[0]


def _measurements(table: pd.DataFrame, options: OwnData) -> Measurements:
    """What `cluster` or `predict` added earlier is no measurement, unless the user keeps it."""
    if table.empty:
        raise InputError("it has no rows of data.")
    check_limits(table)
    kept = kept_columns(table, options)
    earlier = [name for name in table if _is_earlier_result(name, table) and name not in kept]
    found = read_measurements(table, options.model_copy(update={"drop": (*options.drop, *earlier)}))
    if earlier:
        found.notes.append(f"Left out, as the result of an earlier command: {', '.join(earlier)}.")
    return found


def _is_earlier_result(name: str, table: pd.DataFrame) -> bool:
    is_predicted = set(_PREDICTED_COLUMNS) <= set(table)
    if is_predicted and (name in _PREDICTED_COLUMNS or name.startswith("p_")):
        return True
    return name.removeprefix("input_") in _ADDED_COLUMNS


def _with_columns(table: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    return rename_collisions(table, added, "input_{}".format).assign(
        **{name: added[name].array for name in added}
    )
