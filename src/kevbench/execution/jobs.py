"""What is sent to a worker, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kevbench.dataset import Inputs
from kevbench.protocol.folds import Folds
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec
from kevbench.store.records import CellOutput, Failure, Trial, TrialsSoFar


class Lane(NamedTuple):
    """Cells that may share a worker. Keeping users' modules apart shows which cells ran which code."""

    own_modules: tuple[Path, ...]
    device: str


@dataclass(frozen=True)
class Cell:
    key: str
    """Changes with everything that decides the result, except the code, which the store checks."""
    task: TaskSpec
    method: MethodSpec
    lane: Lane
    cargo: str
    """The digest of its data."""
    fold: int
    grouped: bool
    trials: int
    seed: int
    earlier_trials: Sequence[Trial] = ()


class Cargo(NamedTuple):
    """The data of many cells. A worker's process gets the inputs and one fold, and so no test labels."""

    inputs: Inputs
    folds: Folds


class Report(NamedTuple):
    """News of a cell: its trials so far, or its end."""

    key: str
    news: TrialsSoFar | CellOutput | Failure
    seconds: float = 0.0
