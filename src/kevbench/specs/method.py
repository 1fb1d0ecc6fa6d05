"""A method: an estimator, its defaults and its search space."""

import shlex
from importlib import metadata
from typing import Any, ClassVar, Literal, Self, get_args

from packaging.requirements import Requirement
from pydantic import Field, PositiveInt, model_validator

from kevbench.errors import suggestion
from kevbench.specs.base import ImportPath, InputKind, Kind, Scalar, Section, Spec
from kevbench.specs.task import PinnedFile, TaskSpec

Parameters = dict[str, Any]
Preprocess = Literal["none", "rescale", "impute", "standard", "min-max", "quantile"]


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
        """Whether only whole numbers are tried."""
        return isinstance(self.low, int) and isinstance(self.high, int)

    def holds(self, value: Any) -> bool:
        """Return whether `value` is one that could be tried."""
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
    """A method's TOML file. docs/methods.md explains each key."""

    noun: ClassVar[str] = "method"
    builtin_folder: ClassVar[str] = "methods"

    kind: Kind = "classify"
    estimator: ImportPath
    pickled: bytes | None = None
    """An estimator that was given in Python. A file cannot set this."""
    pickled_classes: str = ""
    """A digest of the code of those of its classes that were written in a script or a notebook."""
    track: str | None = None
    """Set for a method that needs the raw columns of one track's tasks."""
    inputs: InputKind | None = None
    """The kind of samples that it takes. Unset, it takes any task's table of features."""
    adds_bands: bool = False
    """Whether it adds the bands of its windows as rates, which those of resampled curves are not."""
    supervised: bool = False
    """Whether a clusterer is trained on the labelled training episodes."""
    deterministic: bool = False
    """Whether a fit gives the same result with any seed."""
    requires: tuple[str, ...] = ()
    """Packages, as pip names them. Without them the method is skipped."""
    only_when_named: bool = False
    """Whether it is too slow to join a run that names no methods."""
    cannot_save: str = ""
    """Why a fitted estimator cannot be saved as data, if so. `fit` then refuses before it trains."""
    files: dict[str, PinnedFile] = Field(default_factory=dict)
    """Weights and the like. The estimator gets each local path as the parameter of that name."""
    preprocess: Preprocess = "none"
    cluster_count_parameter: str | None = None
    cuda: bool = False
    defaults: Parameters = Field(default_factory=dict)
    track_defaults: dict[str, Parameters] = Field(default_factory=dict)
    search: dict[str, Range] = Field(default_factory=dict)
    stages: Stages | None = None
    training_samples: PositiveInt | None = None
    """A classifier is tuned and fitted on at most this many samples, drawn at random from each class."""
    on: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By kind of inputs or by track: keys that replace those above, where it needs another form."""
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
        if self.training_samples and self.kind == "cluster":
            raise ValueError("'training_samples' is for classifiers only.")
        if self.supervised and self.kind != "cluster":
            raise ValueError("'supervised' is for clusterers only. Every classifier is supervised.")
        for requirement in self.requires:
            Requirement(requirement)
        if self.stages and self.stages.parameter in self.search:
            raise ValueError(f"'{self.stages.parameter}' is set by [stages]; take it out of [search].")
        if "preprocess" in self.search:
            for choice in self.search["preprocess"].choices or ("a range",):
                if choice not in get_args(Preprocess):
                    hint = suggestion(str(choice), get_args(Preprocess))
                    raise ValueError(f"'preprocess' cannot be '{choice}'. {hint}")
        self.forms()
        return self

    def for_task(self, task: TaskSpec) -> Self:
        """Return the form of this method for the task's track or kind of inputs, or else the usual one."""
        keys = [key for key in (task.track, task.inputs) if key is not None and key in self.on]
        return self._form(keys[0]) if keys else self

    def _form(self, key: str) -> Self:
        shared = self.model_dump(include={"name", "description", "folder", "kind", "from_paper"})
        scope = "inputs" if key in get_args(InputKind) else "track"
        return self.model_validate(shared | {scope: key} | self.on[key])

    def forms(self) -> list[Self]:
        """Return the usual form of this method, and each one under `on`."""
        return [self, *map(self._form, self.on)]

    def recorded_keys(self) -> dict[str, Any]:
        """Return the keys by which a result records this form of the method."""
        return self.model_dump(mode="json", exclude={"folder", "pickled", "on"}, exclude_defaults=True)

    def defaults_on(self, track: str) -> Parameters:
        """Return the default parameters on a `track`, with `preprocess` among them."""
        return {"preprocess": self.preprocess, **self.defaults, **self.track_defaults.get(track, {})}

    def useful_trials(self, budget: int) -> int:
        """Return how many trials of a `budget` it can use. Without a search, only its size is tuned."""
        if self.search:
            return budget
        return min(budget, 1) if self.stages and self.stages.stop_early else 0

    def depends_on_seed(self, trials: int) -> bool:
        """Return whether another seed may give another result. Only the first trial is not drawn."""
        return not self.deterministic or self.useful_trials(trials) > 1

    @property
    def takes_features(self) -> bool:
        """Whether it gets the task's table of features, and not its raw inputs."""
        return self.track is None and self.inputs in (None, "rows")

    @property
    def is_built_in(self) -> bool:
        """Whether kevbench answers for the estimator: it is a built-in method, or a variation of ours."""
        return not self.pickled and (self.folder is None or self.estimator.startswith("kevbench."))

    def unsuitable_for(self, task: TaskSpec) -> str | None:
        """Return why this method does not suit `task`, or None if it does."""
        if self.kind != task.kind:
            return f"the task is to {task.kind}, not to {self.kind}"
        # A method that says what it takes can have a user's own data of that kind.
        if self.track not in (None, task.track) and not (task.data and self.inputs):
            return f"only for the {self.track} track"
        if self.track and task.table:
            return f"it needs the {self.track} track's usual columns, and this table has others"
        is_resampled = self.inputs == "windows" and task.inputs == "curves" and not self.adds_bands
        if self.inputs and task.inputs and self.inputs != task.inputs and not is_resampled:
            return f"it takes {self.inputs}, and the task has {task.inputs}"
        return None

    def unavailable(self) -> str | None:
        """Return which packages it lacks here and how to install them, or None if it lacks none."""
        missing = [text for text in self.requires if not _is_installed(Requirement(text))]
        if not missing:
            return None
        return f"it needs {' and '.join(missing)} (run `{shlex.join(['pip', 'install', *missing])}`)"


def _is_installed(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False
