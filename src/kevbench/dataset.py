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
COPIES = f"{LINK_PREFIX}_copies"
"""The column of a user's samples that numbers the sets of copied rows, which the builder has found."""


@dataclass(frozen=True)
class Dataset:
    """What a task's builder returns: its samples, in one order.

    Parameters
    ----------
    inputs : DataFrame, Windows, Curves or array
        All that methods see, with one sample along the first axis.
    truth : DataFrame
        `label`, and whatever else the task's scorer needs. A clustered sample with no label is not scored.
    metadata : DataFrame
        A unique, stable `id`, and the `group` that a split must keep whole. It may also have:

        - `fold`, to fix the outer folds, or `train_only`, for one fixed split;
        - `episode`, if a group holds several things to be clustered apart;
        - `cluster_count`, if methods are told how many clusters the sample's episode has;
        - `for_tuning`, to mark the episodes that a clusterer is tuned on, if not all;
        - `ra` and `dec`, or columns named `link_<name>`. The audit checks that the folds part no neighbours
          on the sky, and no samples that share a value of a link.
    notes : sequence of str, optional
        What the builder left out or assumed.
    """

    inputs: Inputs
    truth: pd.DataFrame
    metadata: pd.DataFrame
    notes: Sequence[str] = ()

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
    """What a task's reader makes of a user's file for `predict`.

    Parameters
    ----------
    inputs : DataFrame, Windows, Curves or array
        The samples, in the form that the task's builder gives.
    carried : DataFrame
        Columns to write beside the predictions, one row a sample.
    predicted_rows : array of int, optional
        If `carried` also has rows that could not be used: where in it each sample is.
    cluster_count : int, optional
        The number of clusters, if the user gave it.
    notes : sequence of str, optional
        What the reader left out or assumed.
    objects : sequence of str, optional
        The object of each sample, if objects are judged from all their samples.
    """

    inputs: Inputs
    carried: pd.DataFrame
    predicted_rows: IndexArray | None = None
    cluster_count: int | None = None
    notes: Sequence[str] = ()
    objects: Sequence[str] | None = None


@dataclass(frozen=True)
class Prediction:
    """What `predict` returns, and what a task's presenter makes of a model's output.

    Parameters
    ----------
    table : DataFrame
        The predictions, beside any columns that were carried over from the file.
    notes : sequence of str, optional
        What was left out, assumed or concluded.
    figures : dict of Figure, optional
        Figures by name.
    """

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
