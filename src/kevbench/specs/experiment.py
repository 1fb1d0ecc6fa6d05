"""An experiment: which tasks and methods to run, with what budget and settings."""

from typing import Annotated, ClassVar

from pydantic import Field

from kevbench.specs.base import Scalar, Settings, Spec

DEFAULT_TRIALS = 20
MAX_TRIALS = 100_000
MAX_SEED = 2**32 - 1


class ExperimentSpec(Spec):
    noun: ClassVar[str] = "experiment"
    builtin_folder: ClassVar[str] = "experiments"

    tasks: tuple[str, ...] = Field(min_length=1)
    methods: tuple[str, ...] = ()
    """Empty means every suitable built-in."""
    trials: int = Field(DEFAULT_TRIALS, ge=0, le=MAX_TRIALS)
    seed: int = Field(0, ge=0, le=MAX_SEED)
    settings: Settings = Field(default_factory=dict)
    sweep: dict[str, Annotated[tuple[Scalar, ...], Field(min_length=1)]] = Field(default_factory=dict)
