"""What a task's builder, reader and presenter return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
from numpy.typing import NDArray

from kevbench.errors import InputError
from kevbench.signal.arrays import IndexArray
from kevbench.signal.curves import Curves
from kevbench.signal.windows import Windows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Inputs: TypeAlias = pd.DataFrame | Windows | Curves | NDArray[Any]
"""One sample along the first axis: table rows, windows of equal bins, uneven light curves, or an array."""
POSITION = ("ra", "dec")
LINK_PREFIX = "link_"


@dataclass(frozen=True)
class Dataset:
    """Samples in one order. Methods see `inputs`, and never `truth` or the names in `metadata`."""

    inputs: Inputs
    truth: pd.DataFrame
    """`label`, and whatever else the task's scorer needs. A clustered sample with no label is not scored."""
    metadata: pd.DataFrame
    """A unique, stable `id`, and the `group` that a split must keep whole.

    Add `fold` to fix the outer folds yourself. To cluster, add `episode` if a group holds several things
    to be clustered apart, and `cluster_count` if methods are told how many clusters the sample's episode has.
    `for_tuning` marks the episodes that a clusterer is tuned on, if not all. The audit checks that the folds
    part no neighbours in `ra` and `dec`, and no samples that share a value of a `link_<name>` column.
    """
    notes: Sequence[str] = ()
    """What the builder left out or assumed."""

    def __post_init__(self) -> None:
        lengths = (len(self.inputs), len(self.truth), len(self.metadata))
        if len(set(lengths)) > 1:
            raise InputError(f"A Dataset's inputs, truth and metadata must be equally long, not {lengths}.")
        if "label" not in self.truth:
            raise InputError("A Dataset's truth needs the column 'label'.")
        for column in ("id", "group"):
            if column not in self.metadata or self.metadata[column].isna().any():
                raise InputError(f"A Dataset's metadata needs the column '{column}', with no gaps.")
        repeated = self.metadata["id"][self.metadata["id"].duplicated()]
        if len(repeated):
            raise InputError(f"Sample ids must be unique, but '{repeated.iloc[0]}' is repeated.")


@dataclass(frozen=True)
class FileSamples:
    """What a track's reader makes of a user's file for `predict`."""

    inputs: Inputs
    carried: pd.DataFrame
    """Columns written beside the predictions, one row a sample."""
    predicted_rows: IndexArray | None = None
    """If `carried` also has rows that could not be used: where in it each sample is."""
    cluster_count: int | None = None
    notes: Sequence[str] = ()
    objects: Sequence[str] | None = None
    """The object of each sample, if objects are judged from all their samples."""


@dataclass(frozen=True)
class Prediction:
    """What `predict` returns, and what a track's presenter makes of a model's output."""

    table: pd.DataFrame
    notes: Sequence[str] = ()
    figures: Mapping[str, "Figure"] = field(default_factory=dict)


def take(inputs: Inputs, rows: IndexArray) -> Inputs:
    """Return those `rows`, with no trace of the others or of their place, which can give the class away."""
    if isinstance(inputs, Windows):
        return inputs[rows].isolated()
    return rows_of(inputs, rows) if isinstance(inputs, pd.DataFrame) else inputs[rows]


def as_kind(inputs: Inputs, kind: str | None) -> Inputs:
    """Return `inputs` for a method that takes this `kind`: curves are resampled if it takes windows."""
    return inputs.resampled() if kind == "windows" and isinstance(inputs, Curves) else inputs


def one_hot(inputs: Inputs) -> Inputs:
    """Return `inputs` with a column of 0 and 1 for each category of a column, named like `mission=XMM`."""
    if isinstance(inputs, pd.DataFrame) and len(names := inputs.select_dtypes("category").columns):
        return pd.get_dummies(inputs, prefix_sep="=", columns=names, dtype=float)
    return inputs


def rows_of(table: pd.DataFrame, rows: IndexArray) -> pd.DataFrame:
    """Return those `rows` of `table`, numbered again from 0."""
    chosen = table.take(rows)
    chosen.index = pd.RangeIndex(len(rows))
    return chosen
