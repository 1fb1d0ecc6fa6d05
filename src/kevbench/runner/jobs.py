"""What is sent to a worker, and what comes back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from kevbench.runner.digests import digest_of
from kevbench.runner.records import CellRecord, Code
from kevbench.runner.task_data import Fold
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec


@dataclass(frozen=True)
class Cell:
    task: TaskSpec
    method: MethodSpec
    own_modules: tuple[Path, ...]
    """Where the user's own estimator and scorer come from. Only cells that agree on this share a worker."""
    data_digest: str
    inputs_file: Path
    fold: Fold
    grouped: bool
    trials: int
    seed: int
    device: str

    @cached_property
    def key(self) -> str:
        """Changes with everything that decides the result, except the code, which the store checks."""
        task = self.task.model_dump(
            include={
                "track",
                "kind",
                "scorer",
                "primary_metric",
                "tuning_metric",
                "inner_folds",
                "tuning_samples",
                "explain",
            }
        )
        method = self.method.model_dump(exclude={"name", "description", "folder", "development", "on"})
        # The sampler draws parameters in the order in which they are written.
        order = list(self.method.search)
        run = [self.data_digest, self.fold.number, self.grouped, self.trials, self.seed, self.device]
        return digest_of([task, method, order, self.own_modules, run])


@dataclass(frozen=True)
class Finished:
    predictions: pd.DataFrame
    record: CellRecord
    code: Code
