"""A task: data, split, score and data card."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, TypeAdapter, ValidationError, model_validator

from kevbench.errors import InputError, suggestion
from kevbench.specs.base import ImportPath, InputKind, Kind, Scalar, Section, Settings, Spec

FoldCount = Annotated[int, Field(ge=2)]


class Setting(Section):
    """A named knob of a task. Its type is that of its default."""

    default: Scalar
    help: str = ""
    choices: tuple[Scalar, ...] = ()
    low: float | None = None
    high: float | None = None

    def parse(self, name: str, given: Scalar) -> Scalar:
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
    """A public file at a fixed commit, as `owner/repository/commit/path` on GitHub, or else at a `url`."""

    path: str
    url: str | None = None
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")
    md5: str | None = Field(None, pattern=r"^[0-9a-f]{32}$")

    @model_validator(mode="after")
    def _has_a_checksum(self) -> Self:
        if not (self.sha256 or self.md5):
            raise ValueError("add the key 'sha256', or 'md5' if that is all the archive gives.")
        return self

    @property
    def checksum(self) -> tuple[str, str]:
        return ("sha256", self.sha256) if self.sha256 else ("md5", str(self.md5))


class Published(Section):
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


class Card(Section):
    source: str
    citation: str
    licence: str
    labelled_by: str
    split: str
    limits: tuple[str, ...] = ()


class TaskSpec(Spec):
    noun: ClassVar[str] = "task"
    builtin_folder: ClassVar[str] = "datasets"

    track: str
    kind: Kind
    simulated: bool = False
    caveat: str = ""
    """A few words that go wherever the task's scores are shown."""
    builder: ImportPath
    inputs: InputKind | None = None
    features: ImportPath | None = None
    reader: ImportPath | None = None
    presenter: ImportPath | None = None
    overview: ImportPath | None = None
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
    settings: dict[str, Setting] = Field(default_factory=dict)
    files: dict[str, PinnedFile] = Field(default_factory=dict)
    data: OwnData | None = None
    card: Card
    published: tuple[Published, ...] = ()

    @model_validator(mode="after")
    def _split_is_reserved(self) -> Self:
        if "split" in self.settings:
            raise ValueError("'split' is a setting of every classification task; choose another name.")
        return self

    @property
    def all_settings(self) -> dict[str, Setting]:
        # A clusterer never sees two episodes at once, so there is no random split to compare with.
        return {"split": SPLIT, **self.settings} if self.kind == "classify" else self.settings

    def resolve(self, given: Mapping[str, Scalar]) -> Settings:
        """Every setting's value: the given one, checked, or the default."""
        known = self.all_settings
        for name in given:
            if name not in known:
                raise InputError(f"Task {self.name} has no setting '{name}'. {suggestion(name, known)}")
        return {
            name: setting.parse(name, given[name]) if name in given else setting.default
            for name, setting in known.items()
        }

    def settings_text(self, settings: Settings) -> str:
        """The settings that differ from their defaults, as `a=1,b=2`."""
        known = self.all_settings
        return ",".join(f"{name}={v}" for name, v in sorted(settings.items()) if v != known[name].default)
