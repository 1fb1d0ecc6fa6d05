"""A method: an estimator, its defaults and its search space."""

from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import Field, PositiveInt, model_validator

from kevbench.errors import suggestion
from kevbench.specs.base import ImportPath, InputKind, Kind, Scalar, Section, Spec
from kevbench.specs.task import TaskSpec

Parameters = dict[str, Any]
Preprocess = Literal["none", "impute", "standard", "min-max", "quantile"]


class Range(Section):
    """The values to try for one parameter: `choices`, or `low` to `high`."""

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: tuple[Scalar, ...] = ()

    @model_validator(mode="after")
    def _is_searchable(self) -> Self:
        if self.choices:
            if self.low is not None or self.high is not None:
                raise ValueError("give either 'choices' or 'low' and 'high', not both.")
        elif self.low is None or self.high is None:
            raise ValueError("give 'choices', or both 'low' and 'high'.")
        elif not self.low < self.high:
            raise ValueError(f"'low' must be below 'high', but they are {self.low} and {self.high}.")
        elif self.log and self.low <= 0:
            raise ValueError(f"a log range must start above zero, not at {self.low}.")
        return self

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def holds(self, value: Any) -> bool:
        if self.low is None or self.high is None:
            return value in self.choices
        return isinstance(value, int if self.is_integer else int | float) and self.low <= value <= self.high

    def __str__(self) -> str:
        if self.choices:
            return ", ".join(map(str, self.choices))
        return f"{self.low} to {self.high}" + (" (log)" if self.log else "")


class Stages(Section):
    """Sizes that a `warm_start` estimator grows through, so that a poor trial ends while still small."""

    parameter: str
    sizes: tuple[PositiveInt, ...] = Field(min_length=1)
    stop_early: bool = False
    """Stop growing when the score stops rising, and refit at the best size instead of the default one."""

    @model_validator(mode="after")
    def _sizes_rise(self) -> Self:
        if list(self.sizes) != sorted(set(self.sizes)):
            raise ValueError(f"'sizes' must rise, but they are {list(self.sizes)}.")
        return self


class MethodSpec(Spec):
    noun: ClassVar[str] = "method"
    builtin_folder: ClassVar[str] = "methods"

    kind: Kind = "classify"
    estimator: ImportPath
    pickled: bytes | None = None
    """An estimator that was given in Python. A file cannot set this."""
    track: str | None = None
    """Set for a method that takes one track's raw inputs instead of any task's features."""
    inputs: InputKind | None = None
    """Set if it suits only the tasks with that kind of inputs."""
    preprocess: Preprocess = "none"
    cluster_count_parameter: str | None = None
    cuda: bool = False
    defaults: Parameters = Field(default_factory=dict)
    track_defaults: dict[str, Parameters] = Field(default_factory=dict)
    search: dict[str, Range] = Field(default_factory=dict)
    stages: Stages | None = None
    on: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By track, keys that replace those above, where the algorithm needs another form."""
    development: str = ""
    """For a method designed here: how many designs were scored on a real task."""
    developed_on: tuple[str, ...] = ()
    """The tasks whose data shaped its design."""
    from_paper: tuple[str, ...] = ()
    """The tracks whose paper uses it."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.stages and self.kind == "cluster":
            raise ValueError("'stages' is for classifiers only.")
        if self.stages and self.stages.parameter in self.search:
            raise ValueError(f"'{self.stages.parameter}' is set by [stages]; take it out of [search].")
        if "preprocess" in self.search:
            for choice in self.search["preprocess"].choices or ("a range",):
                if choice not in get_args(Preprocess):
                    hint = suggestion(str(choice), get_args(Preprocess))
                    raise ValueError(f"'preprocess' cannot be '{choice}'. {hint}")
        self.forms()
        return self

    def for_track(self, track: str) -> Self:
        if track not in self.on:
            return self
        shared = self.model_dump(include={"name", "description", "folder", "kind", "from_paper"})
        return self.model_validate(shared | {"track": track} | self.on[track])

    def forms(self) -> list[Self]:
        return [self, *map(self.for_track, self.on)]

    def defaults_on(self, track: str) -> Parameters:
        return {"preprocess": self.preprocess, **self.defaults, **self.track_defaults.get(track, {})}

    def useful_trials(self, budget: int) -> int:
        """With no search space there is nothing to try, except where to stop growing."""
        if self.search:
            return budget
        return min(budget, 1) if self.stages and self.stages.stop_early else 0

    def unsuitable_for(self, task: TaskSpec) -> str | None:
        """Why this method cannot run on `task`, if it cannot."""
        if self.kind != task.kind:
            return f"the task is to {task.kind}, not to {self.kind}"
        # A method that says what it takes can have a user's own data of that kind.
        if self.track not in (None, task.track) and not (task.data and self.inputs):
            return f"only for the {self.track} track"
        if self.inputs and task.inputs and self.inputs != task.inputs:
            return f"it takes {self.inputs}, and the task has {task.inputs}"
        return None
