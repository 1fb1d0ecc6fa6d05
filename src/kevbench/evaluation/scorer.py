"""The interface between a task's score and everything that uses it."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from kevbench.errors import InputError, suggestion
from kevbench.signal.arrays import FloatArray, IndexArray
from kevbench.specs.imports import load_object

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Artifacts: TypeAlias = "dict[str, pd.DataFrame | Figure]"
"""Tables and figures by file name."""
Scores = dict[str, FloatArray]
_MOST_GROUPS = 5000


class Scorer(ABC):
    """Scores one set of predictions against the truth, row for row.

    A subclass says what the scores would be with each group counted any number of times. The score, each
    group's own score, the intervals and the paired comparisons all follow from that.
    """

    headline: ClassVar[tuple[str, ...]] = ("accuracy", "precision", "f1")
    """Metrics that the leaderboard shows beside the primary one."""
    losses: ClassVar[frozenset[str]] = frozenset({"log_loss"})
    """Metrics for which lower is better."""
    ranges: ClassVar[dict[str, tuple[float, float]]] = {
        "log_loss": (0, np.inf),
        "power": (0, np.inf),
        "ari": (-0.5, 1),
    }
    """The possible values of each metric that is not a fraction from 0 to 1."""

    pools_groups: ClassVar[bool] = False
    """Whether very many groups may be resampled in batches."""

    def __init__(self, predictions: pd.DataFrame, truth: pd.DataFrame) -> None:
        self.predictions = predictions
        self.truth = truth
        codes, names = pd.factorize(truth["group"], sort=True)
        self.group_count = len(names)
        if self.pools_groups and len(names) > _MOST_GROUPS:
            # Batches of whole groups are as independent as the groups, and far cheaper to resample.
            codes = (np.random.default_rng(0).permutation(len(names)) % _MOST_GROUPS)[codes]
            names = [f"batch {number}" for number in range(_MOST_GROUPS)]
        self.group_codes: IndexArray = codes
        self.group_names: list[str] = [str(name) for name in names]

    @abstractmethod
    def weighted(self, weights: FloatArray) -> Scores:
        """Each metric for each row of `weights`, which has one column for each of `group_names`."""

    def confusion(self) -> pd.DataFrame | None:
        """Counts with a row for each true class and a column for each predicted one, if that applies."""
        return None

    def artifacts(self, title: str) -> Artifacts:
        """Tables and figures of these predictions, for MLflow."""
        from kevbench.plotting import confusion_figure

        if (counts := self.confusion()) is None:
            return {}
        return {
            "confusion.csv": counts.reset_index(names="true class"),
            "confusion.png": confusion_figure(counts, title),
        }

    def task_artifacts(self, title: str) -> Artifacts:
        """Those that depend on the truth alone, and so are made once for all methods."""
        return {}

    @property
    def group_sizes(self) -> FloatArray:
        """How much each group counts in a score."""
        return np.bincount(self.group_codes).astype(float)

    @cached_property
    def overall(self) -> dict[str, float]:
        scores = self.weighted(np.ones((1, len(self.group_names))))
        return {metric: float(values[0]) for metric, values in scores.items()}

    def merit(self, metric: str) -> float:
        """The overall `metric`, negated if it is a loss, so that more is better."""
        if metric not in self.overall:
            raise InputError(
                f"These predictions have no metric '{metric}'. {suggestion(metric, self.overall)}"
            )
        return -self.overall[metric] if metric in self.losses else self.overall[metric]


def load_scorer(import_path: str, folder: Path | None) -> type[Scorer]:
    scorer = load_object(import_path, folder)
    if not (isinstance(scorer, type) and issubclass(scorer, Scorer)):
        raise InputError(f"The scorer {import_path} must be a subclass of kevbench.Scorer.")
    return scorer
