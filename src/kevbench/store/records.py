"""The JSON records of the result store. Changing one means a new `FORMAT`, unless old files still load."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from kevbench.errors import InputError
from kevbench.specs.base import Kind, Settings
from kevbench.store.digests import digest_of

FORMAT = 1


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Trial(Record):
    state: Literal["complete", "pruned", "failed"]
    parameters: dict[str, Any]
    score: float | None = None
    """The task's primary metric on the inner folds; for a pruned trial, when it was stopped."""
    error: str | None = None
    seconds: float
    asked: str = ""
    """A digest of the parameters that the sampler drew."""
    steps: dict[int, float] = Field(default_factory=dict)
    """What it told the pruner, so that a resumed study prunes as the first would have."""


class Code(Record):
    """What a cell ran."""

    python: str
    packages: dict[str, str]
    files: dict[str, str]
    """Digests of kevbench's own modules, by their path in the package, and of a user's files."""


class TrialsSoFar(Record):
    trials: list[Trial]
    code: Code


class Explanation(Record):
    importances: dict[str, float]
    rows: list[list[float]]
    """The features of some test samples."""
    shap: dict[str, list[list[float]]]
    """For each class, those samples' SHAP values."""


class CellRecord(Record):
    parameters: dict[str, Any]
    trials: list[Trial]
    costs: dict[str, float]
    device: str
    hardware: str
    warnings: list[str]
    curves: dict[str, list[float]] = Field(default_factory=dict)
    """The final fit's `history_`: a value for each epoch."""
    explanation: Explanation | None = None
    seal: str = ""
    """A digest of the predictions' file, and of the costs. Cells of the first stores have none."""

    def seal_for(self, predictions_digest: str) -> str:
        return digest_of([predictions_digest, self.costs])

    def sealed(self, predictions_digest: str) -> "CellRecord":
        return self.model_copy(update={"seal": self.seal_for(predictions_digest)})


class CellOutput(NamedTuple):
    """What a finished cell gives the store."""

    predictions: bytes
    """As a Parquet file."""
    record: CellRecord
    code: Code


class Failure(Record):
    fold: int
    reason: str
    traceback: str = ""


class TaskFacts(Record):
    """What scoring and display need to know of a task, so that results outlive its spec."""

    name: str
    track: str
    kind: Kind
    simulated: bool
    caveat: str = ""
    scorer: str
    primary_metric: str
    tuning_metric: str | None = None
    folder: Path | None


class Entry(Record):
    """One method's latest result on one task and its settings."""

    task: TaskFacts
    settings: Settings
    settings_text: str
    method: str
    estimator: str
    spec: dict[str, Any] = Field(default_factory=dict)
    method_folder: Path | None = None
    is_control: bool
    count_given: bool
    trials: int
    seed: int
    data: str
    cells: list[str]
    """The stored cells, in the order of their folds."""
    failures: list[Failure]
    finished: datetime

    @property
    def identity(self) -> str:
        return digest_of([self.task.name, self.settings_text, self.method])

    @property
    def result(self) -> str:
        """The same for a rerun that changed nothing."""
        return digest_of([self.identity, self.cells])


def describe_error(error: BaseException) -> str:
    message = " ".join(str(error).split())
    if "contains NaN" in message:
        message = f'{message.partition(". ")[0]}. To fill gaps, add preprocess = "impute" to the method.'
    return message if isinstance(error, InputError) else f"{type(error).__name__}: {message}"
