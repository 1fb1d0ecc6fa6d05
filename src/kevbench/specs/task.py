"""A task: data, split, score and data card."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, TypeAdapter, ValidationError, field_validator, model_validator

from kevbench.errors import InputError, suggestion
from kevbench.specs.base import ImportPath, InputKind, Kind, Scalar, Section, Settings, Spec

FoldCount = Annotated[int, Field(ge=2)]

_TABLE_TASK_DEFAULTS = {
    "kind": "classify",
    "inputs": "rows",
    "builder": "kevbench.tracks.table:build",
    "scorer": "kevbench.evaluation.classification:PooledClassification",
    "primary_metric": "f1",
    "controls": ["majority"],
    "recommended": "xgboost",
}


@dataclass(frozen=True)
class Variant:
    """A task with one value for each of its settings. Results are comparable only within a variant."""

    task: str
    changed: tuple[tuple[str, Scalar], ...] = ()
    """The settings that differ from their defaults, in order of name."""

    @property
    def settings_text(self) -> str:
        """The changed settings for display, as `a=1,b=2`."""
        return ",".join(f"{name}={value}" for name, value in self.changed)

    def without(self, setting: str) -> "Variant":
        """Return the variant that has this setting at its default."""
        return Variant(self.task, tuple(pair for pair in self.changed if pair[0] != setting))

    def __str__(self) -> str:
        return f"{self.task} {self.settings_text}".strip()


class Setting(Section):
    """A setting of a task. Its type is that of its default."""

    default: Scalar
    help: str = ""
    choices: tuple[Scalar, ...] = ()
    low: float | None = None
    high: float | None = None

    def parse(self, name: str, given: Scalar) -> Scalar:
        """Return `given` as a value of this setting, or raise an error that calls it `name`."""
        kind = type(self.default)
        try:
            value: Scalar = TypeAdapter(kind).validate_python(given)
        except ValidationError:
            wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[kind]
            raise InputError(f"Setting '{name}' must be {wanted}, not '{given}'.") from None
        if self.choices and value not in self.choices:
            hint = suggestion(str(value), map(str, self.choices))
            raise InputError(f"Setting '{name}' cannot be '{value}'. {hint}")
        if self.low is not None and not float(value) >= self.low:
            raise InputError(f"Setting '{name}' must be at least {self.low:g}, not {value}.")
        if self.high is not None and not float(value) <= self.high:
            raise InputError(f"Setting '{name}' must be at most {self.high:g}, not {value}.")
        return value


SPLIT = Setting(
    default="grouped",
    choices=("grouped", "random"),
    help="'random' ignores the groups, to show how much that leaks.",
)


class PinnedFile(Section):
    """A file fixed by its checksum: beside the TOML, at `owner/repo/commit/path` on GitHub, or at `url`.

    With `members` it is a folder of many files, and `url` is that of a tar archive of the commit.
    """

    path: str
    members: str | None = None
    """A text file beside the TOML that names the folder's files, one a line."""
    url: str | None = None
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")
    md5: str | None = Field(None, pattern=r"^[0-9a-f]{32}$")

    @model_validator(mode="after")
    def _is_pinned(self) -> Self:
        if not (self.sha256 or self.md5):
            raise ValueError("add the key 'sha256', or 'md5' if that is all the archive gives.")
        if self.path.startswith("/") or ".." in self.path.split("/"):
            raise ValueError(f"'path' must lie under the TOML's folder or the mirror, unlike '{self.path}'.")
        return self

    @property
    def checksum(self) -> tuple[str, str]:
        """The name of the algorithm, and the digest."""
        return ("sha256", self.sha256) if self.sha256 else ("md5", str(self.md5))


class Published(Section):
    """A figure from the literature, with the data and the split that gave it."""

    source: str
    figure: str
    data: str
    split: str


class OwnData(Section):
    """A user's own table. The builder gets this as a third argument, and the file as `files["data"]`."""

    file: str
    label: str
    group: str
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    """Columns to take as they are: features whatever they look like, or a label or group as it is spelt."""
    trust: tuple[str, ...] = ()
    """Columns that the audit takes for honest measurements. `keep` does that too, and more."""
    sky_radius_deg: float = Field(1.0, gt=0, le=30)


class Bounds(Section):
    """The least and the greatest value that a row may have in a column."""

    low: float = -float("inf")
    high: float = float("inf")

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if not self.low <= self.high:
            raise ValueError(f"'low' must not be above 'high', but they are {self.low:g} and {self.high:g}.")
        return self


class TableSource(Section):
    """How a task is made from the table `files.data`, with no code."""

    label: str
    classes: dict[str, str] = Field(default_factory=dict)
    """The class for each value of the label. If given, rows with other values are left out."""
    where: dict[str, Scalar | tuple[Scalar, ...] | Bounds] = Field(default_factory=dict)
    """The value, values or bounds that a row must have in each of these columns."""
    features: tuple[str, ...] = Field(min_length=1)
    missing: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """The numbers that stand for "not measured" in each of these features. No others are guessed."""
    group: str
    """The column whose values must never be in both training and test, or `none`."""
    group_width: float | None = Field(None, gt=0)
    """Groups a column of numbers, such as times, in bins of this width."""
    aliases: dict[str, str] = Field(default_factory=dict)
    """For each other name of a group, the name that it is known by here."""
    id: str | None = None
    """A column that names each row. Default: the row's place in the file."""

    @field_validator("missing", mode="before")
    @classmethod
    def _list_a_lone_value(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: each if isinstance(each, list | tuple) else [each] for name, each in given.items()}

    @field_validator("where", mode="before")
    @classmethod
    def _check_bounds_alone(cls, given: Any) -> Any:
        # Within the union, a fault in the bounds would be reported as "should be a valid boolean".
        if not isinstance(given, dict):
            return given
        return {name: Bounds(**each) if isinstance(each, dict) else each for name, each in given.items()}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for name in self.missing:
            if name not in self.features:
                raise ValueError(
                    f"'missing' names '{name}', which is no feature. {suggestion(name, self.features)}"
                )
        if self.group == "none" and (self.group_width or self.aliases):
            raise ValueError("'group_width' and 'aliases' need a column as 'group', not 'none'.")
        if self.group_width and self.aliases:
            raise ValueError(
                "give 'group_width' for a group of numbers or 'aliases' for one of names, not both."
            )
        for alias, name in self.aliases.items():
            if name in self.aliases and name != alias:
                raise ValueError(
                    f"'{alias}' is an alias of '{name}', itself an alias. Give both the same name."
                )
        return self


class Card(Section):
    """Where a task's data and labels come from, and what limits its scores."""

    source: str
    citation: str
    licence: str
    labelled_by: str
    split: str
    limits: tuple[str, ...] = ()


class TaskSpec(Spec):
    """A task's TOML file. docs/tasks.md explains each key."""

    noun: ClassVar[str] = "task"
    builtin_folder: ClassVar[str] = "datasets"

    track: str
    kind: Kind
    simulated: bool = False
    sealed: bool = False
    """Whether the task is closed to the design of methods, so that its scores are clean."""
    family: str = ""
    """Tasks that share their objects have one family, and count once in a standing across tasks."""
    caveat: str = ""
    """A few words that go wherever the task's scores are shown."""
    known_leak: bool = False
    """Whether even its grouped split leaks. It then counts in no figure across tasks."""
    builder: ImportPath
    inputs: InputKind | None = None
    features: ImportPath | None = None
    reader: ImportPath | None = None
    presenter: ImportPath | None = None
    overview: ImportPath | None = None
    predictor: ImportPath | None = None
    """Takes the place of the three hooks above, where several files are one input."""
    scorer: ImportPath
    primary_metric: str
    tuning_metric: str | None = None
    """A steadier relative of the primary metric, if tuning should not use that one."""
    folds: FoldCount | Literal["each-group"] = 5
    inner_folds: FoldCount = 3
    tuning_samples: PositiveInt | None = None
    """Table methods are tuned on at most this many samples, drawn evenly from the groups."""
    explain: bool = False
    """Whether tree models' importances and SHAP values are kept."""
    controls: tuple[str, ...] = ()
    """Methods that show what a score is worth. They join every run of the task."""
    recommended: str
    methods: tuple[str, ...] = ()
    """What runs if no method is named. Empty means every suitable built-in."""
    methods_note: str = ""
    """Why those were chosen. A run that names no method prints it."""
    settings: dict[str, Setting] = Field(default_factory=dict)
    files: dict[str, PinnedFile] = Field(default_factory=dict)
    data: OwnData | None = None
    table: TableSource | None = None
    card: Card
    published: tuple[Published, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _fill_in_a_table_task(cls, given: Any) -> Any:
        return _TABLE_TASK_DEFAULTS | given if isinstance(given, dict) and given.get("table") else given

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.table and "data" not in self.files:
            raise ValueError("[table] needs [files.data], with the table's 'path' and 'sha256'.")
        if "split" in self.settings:
            raise ValueError("'split' is a setting of every classification task; choose another name.")
        return self

    @property
    def all_settings(self) -> dict[str, Setting]:
        """The task's own settings and, for classification, `split`."""
        # A clusterer never sees two episodes at once, so there is no random split to compare with.
        return {"split": SPLIT, **self.settings} if self.kind == "classify" else self.settings

    def resolve(self, given: Mapping[str, Scalar]) -> Settings:
        """Return every setting's value: the `given` one, checked, or else the default."""
        known = self.all_settings
        for name in given:
            if name not in known:
                raise InputError(f"Task {self.name} has no setting '{name}'. {suggestion(name, known)}")
        return {
            name: setting.parse(name, given[name]) if name in given else setting.default
            for name, setting in known.items()
        }

    def variant(self, given: Mapping[str, Scalar]) -> Variant:
        """Return this task with the `given` settings, and the others at their defaults."""
        known = self.all_settings
        settings = sorted(self.resolve(given).items())
        changed = tuple((name, value) for name, value in settings if value != known[name].default)
        return Variant(self.name, changed)

    @property
    def has_raw_units(self) -> bool:
        """Whether its table may be in any units. The tracks' own features are of a safe size."""
        return self.folder is not None or self.table is not None
