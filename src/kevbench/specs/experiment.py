"""An experiment: which tasks and methods to run, with what budget and settings."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from kevbench.specs.base import Scalar, Settings, Spec

DEFAULT_TRIALS = 20
MAX_TRIALS = 100_000
MAX_SEED = 2**32 - 1
MAX_SEEDS = 1000


class ExperimentSpec(Spec):
    """An experiment's TOML file. docs/running.md explains each key."""

    noun: ClassVar[str] = "experiment"
    builtin_folder: ClassVar[str] = "experiments"

    include: tuple[str, ...] = ()
    """Other experiments, which run as they stand."""
    parts: tuple[dict[str, Any], ...] = ()
    """Tables with any of the keys below. What a part leaves out is as at the top of the file."""
    tasks: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    """Empty means every suitable built-in."""
    trials: int = Field(DEFAULT_TRIALS, ge=0, le=MAX_TRIALS)
    seed: int = Field(0, ge=0, le=MAX_SEED)
    seeds: int = Field(1, ge=1, le=MAX_SEEDS)
    """How many seeds to run, counting up from `seed`."""
    settings: Settings = Field(default_factory=dict)
    sweep: dict[str, Annotated[tuple[Scalar, ...], Field(min_length=1)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.own_parts() or self.include):
            raise ValueError("add the key 'tasks'.")
        if self.seed + self.seeds - 1 > MAX_SEED:
            raise ValueError(f"the last seed must be at most {MAX_SEED}.")
        return self

    def own_parts(self) -> list[Self]:
        """Return each of its `parts` as a plain experiment, leaving out what it includes."""
        shared = self.model_dump(exclude={"parts", "include"})
        return [self.model_validate(shared | part) for part in self.parts] or ([self] if self.tasks else [])
