"""Benchmarks and experiment tracking for machine learning in high-energy astrophysics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kevbench.api.auditing import audit
    from kevbench.api.benchmark import leaderboard, report, run, ui
    from kevbench.api.catalogue import catalogue, show
    from kevbench.api.events import bin_events
    from kevbench.api.labels import suspects
    from kevbench.api.matching import match
    from kevbench.api.models import fit, predict
    from kevbench.api.submitting import export, submit, verify
    from kevbench.dataset import Dataset, FileSamples, Prediction
    from kevbench.errors import InputError
    from kevbench.evaluation.scorer import Scorer
    from kevbench.io.inspecting import inspect

__all__ = [
    "Dataset",
    "FileSamples",
    "InputError",
    "Prediction",
    "Scorer",
    "audit",
    "bin_events",
    "catalogue",
    "export",
    "fit",
    "inspect",
    "leaderboard",
    "match",
    "predict",
    "report",
    "run",
    "show",
    "submit",
    "suspects",
    "ui",
    "verify",
]

# Each name is imported on first use, so that `kevbench --help` does not wait for the numerical libraries.
_MODULES = {
    "api.auditing": ("audit",),
    "api.benchmark": ("leaderboard", "report", "run", "ui"),
    "api.catalogue": ("catalogue", "show"),
    "api.events": ("bin_events",),
    "api.labels": ("suspects",),
    "api.matching": ("match",),
    "api.models": ("fit", "predict"),
    "api.submitting": ("export", "submit", "verify"),
    "dataset": ("Dataset", "FileSamples", "Prediction"),
    "errors": ("InputError",),
    "evaluation.scorer": ("Scorer",),
    "io.inspecting": ("inspect",),
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"kevbench.{module}"), name)
        raise AttributeError(f"module 'kevbench' has no attribute '{name}'")
