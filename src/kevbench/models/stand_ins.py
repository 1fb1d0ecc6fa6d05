"""Swaps what skops cannot store for plain data. A deep copy of a stand-in is the original again."""

import io
import pickle
import sys
from dataclasses import dataclass
from typing import Any

import cloudpickle
import pandas as pd
from numpy.typing import NDArray


@dataclass(eq=False)
class StoredIndex:
    """The labels of a DataFrame's rows or columns, as data."""

    labels: list[Any]
    name: Any

    def __deepcopy__(self, memo: dict[int, Any]) -> pd.Index:
        return pd.Index(self.labels, name=self.name)


@dataclass(eq=False)
class StoredSeries:
    """A Series as data."""

    values: NDArray[Any]
    labels: list[Any]
    name: Any

    def __deepcopy__(self, memo: dict[int, Any]) -> pd.Series:
        return pd.Series(self.values, self.labels, name=self.name)


@dataclass(eq=False)
class StoredFrame:
    """A DataFrame as data."""

    columns: list[NDArray[Any]]
    row_labels: list[Any]
    column_labels: list[Any]

    def __deepcopy__(self, memo: dict[int, Any]) -> pd.DataFrame:
        frame = pd.DataFrame(dict(enumerate(self.columns)), self.row_labels)
        return frame.set_axis(self.column_labels, axis=1)


class _StandInPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickling, in memory only, is the standard way to visit everything that an object holds."""

    has_swapped = False

    def reducer_override(self, held: Any) -> Any:
        recipe = _pandas_stand_in(held)
        if recipe is None and "torch" in sys.modules:
            from kevbench.models.tensors import torch_stand_in

            recipe = torch_stand_in(held)
        if recipe is None:
            return super().reducer_override(held)
        self.has_swapped = True
        return recipe


def with_stand_ins(estimator: Any) -> Any:
    """Return `estimator`, or a copy of it with stand-ins for the objects of pandas and PyTorch in it."""
    buffer = io.BytesIO()
    pickler = _StandInPickler(buffer)
    pickler.dump(estimator)
    return pickle.loads(buffer.getbuffer()) if pickler.has_swapped else estimator


def _pandas_stand_in(held: Any) -> tuple[Any, ...] | None:
    """The class of the stand-in and its arguments, as `__reduce__` gives them."""
    if isinstance(held, pd.Index):
        return StoredIndex, (held.tolist(), held.name)
    if isinstance(held, pd.Series):
        return StoredSeries, (held.to_numpy(), held.index.tolist(), held.name)
    if isinstance(held, pd.DataFrame):
        columns = [column.to_numpy() for _, column in held.items()]
        return StoredFrame, (columns, held.index.tolist(), held.columns.tolist())
    return None
