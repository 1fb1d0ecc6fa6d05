"""Benchmarks and experiment tracking for machine learning in high-energy astrophysics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kevbench.api.benchmark import leaderboard, run, ui
    from kevbench.api.catalogue import catalogue, show
    from kevbench.api.events import bin_events
    from kevbench.api.labels import suspects
    from kevbench.api.matching import match
    from kevbench.api.models import fit, predict
    from kevbench.dataset import Dataset, FileSamples, Prediction
    from kevbench.errors import InputError
    from kevbench.evaluation.scorer import Scorer

__all__ = [
    "Dataset",
    "FileSamples",
    "InputError",
    "Prediction",
    "Scorer",
    "bin_events",
    "catalogue",
    "fit",
    "leaderboard",
    "match",
    "predict",
    "run",
    "show",
    "suspects",
    "ui",
]

# Each name is imported on first use, so that `kevbench --help` does not wait for the numerical libraries.
_MODULES = {
    "api.benchmark": ("leaderboard", "run", "ui"),
    "api.catalogue": ("catalogue", "show"),
    "api.events": ("bin_events",),
    "api.labels": ("suspects",),
    "api.matching": ("match",),
    "api.models": ("fit", "predict"),
    "dataset": ("Dataset", "FileSamples", "Prediction"),
    "errors": ("InputError",),
    "evaluation.scorer": ("Scorer",),
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"kevbench.{module}"), name)
        raise AttributeError(f"module 'kevbench' has no attribute '{name}'")
