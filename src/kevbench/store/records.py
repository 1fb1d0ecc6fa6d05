"""The JSON records of the result store. Changing one means a new `FORMAT`, unless old files still load."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from kevbench.specs.base import Kind, Settings
from kevbench.specs.task import Variant
from kevbench.store.digests import digest_of

FORMAT = 2
DESCRIPTIVE_KEYS = frozenset(
    {"name", "description", "development", "developed_on", "from_paper"}
    | {"deterministic", "requires", "adds_bands", "only_when_named", "cannot_save"}
)
"""The keys of a method that cannot change its results."""


class Record(BaseModel):
    """An immutable record that is stored as JSON."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Trial(Record):
    """One set of parameters that tuning tried, and how it fared."""

    state: Literal["complete", "pruned", "failed"]
    parameters: dict[str, Any]
    score: float | None = None
    """The task's primary metric on the inner folds; for a pruned trial, when it was stopped."""
    is_loss: bool = False
    """Whether a lower score is better."""
    error: str | None = None
    seconds: float
    asked: str = ""
    """A digest of the parameters that the sampler drew."""
    steps: dict[int, float] = Field(default_factory=dict)
    """What it told the pruner, so that a resumed study prunes as the first would have."""

    @property
    def merit(self) -> float:
        """The score of a trial that has one, signed so that more is better."""
        assert self.score is not None
        return -self.score if self.is_loss else self.score


class Code(Record):
    """The versions of Python and its packages, and the source files, that a cell ran."""

    python: str
    packages: dict[str, str]
    files: dict[str, str]
    """Digests of kevbench's own modules, by their path in the package, and of a user's files."""


class TrialsSoFar(Record):
    """The trials of an unfinished cell, from which it can be resumed."""

    trials: list[Trial]
    code: Code


class Explanation(Record):
    """What the model of one fold relies on."""

    importances: dict[str, float]
    rows: list[list[float]]
    """The features of some test samples."""
    shap: dict[str, list[list[float]]]
    """For each class, those samples' SHAP values."""


class CellRecord(Record):
    """How one method was tuned and fitted on one fold, and what that cost."""

    parameters: dict[str, Any]
    trials: list[Trial]
    costs: dict[str, float]
    device: str
    hardware: str
    threads: int = 1
    warnings: list[str]
    curves: dict[str, list[float]] = Field(default_factory=dict)
    """The final fit's `history_`: a value for each epoch."""
    explanation: Explanation | None = None
    seal: str = ""
    """A digest of the predictions' file, and of the costs. Cells of the first stores have none."""

    def seal_for(self, predictions_digest: str) -> str:
        """Return the checksum of this record together with the predictions of that digest."""
        return digest_of([predictions_digest, self.costs])

    def sealed(self, predictions_digest: str) -> "CellRecord":
        """Return a copy that holds the checksum of itself and of the predictions of that digest."""
        return self.model_copy(update={"seal": self.seal_for(predictions_digest)})


class CellOutput(NamedTuple):
    """What a finished cell gives the store."""

    predictions: bytes
    """As a Parquet file."""
    record: CellRecord
    code: Code


class Failure(Record):
    """Why a fold has no predictions."""

    fold: int
    reason: str
    traceback: str = ""


class TaskFacts(Record):
    """What scoring and display need to know of a task, so that results outlive its spec."""

    name: str
    track: str
    kind: Kind
    simulated: bool
    sealed: bool = False
    family: str = ""
    caveat: str = ""
    known_leak: bool = False
    inputs: str | None = None
    controls: tuple[str, ...] = ()
    """The names of its control methods."""
    scorer: str
    primary_metric: str
    tuning_metric: str | None = None
    folder: Path | None


class Entry(Record):
    """One method on one task and its settings, with one seed. A store and a submission each add to this."""

    task: str
    settings: Settings
    method: str
    spec: dict[str, Any] | None
    """The keys of the method's TOML. None for predictions that were made outside kevbench."""
    trials: NonNegativeInt
    seed: NonNegativeInt

    @property
    def configuration(self) -> str:
        """A digest that is equal for entries that differ only in their seed."""
        return digest_of([design_digest(self.spec), self.trials])


def design_digest(spec: dict[str, Any] | None) -> str:
    """Return a digest of those recorded keys of a method's `spec` that can change its results."""
    return digest_of({key: value for key, value in (spec or {}).items() if key not in DESCRIPTIVE_KEYS})


class StoredEntry(Entry):
    """An entry in a result store: the cells of its latest run."""

    facts: TaskFacts
    changed_settings: tuple[str, ...]
    """The names of the settings that differ from their defaults, in order."""
    method_folder: Path | None = None
    data: str
    """A digest of the task's inputs, labels and folds."""
    features: str = ""
    """A digest of the task's features, if the method saw those."""
    cells: list[str]
    """The stored cells, in the order of their folds."""
    failures: list[Failure]
    finished: datetime

    @property
    def variant(self) -> Variant:
        """The task with its settings."""
        return Variant(self.task, tuple((name, self.settings[name]) for name in self.changed_settings))

    @property
    def row_id(self) -> str:
        """A digest that is equal for every run and seed of one method on one variant."""
        return digest_of([self.task, self.variant.settings_text, self.method])

    @property
    def result_id(self) -> str:
        """A digest that is equal only for a rerun that changed nothing."""
        return digest_of([self.row_id, self.cells])
