"""The task TOML that stands for `--data`."""

from pathlib import Path
from typing import Any

import pandas as pd

from kevbench.io.columns import find_column
from kevbench.io.file_lists import PATH, listed_files
from kevbench.specs.base import Settings
from kevbench.specs.task import OwnData, Setting
from kevbench.tracks.own.listing import make_listing
from kevbench.tracks.own.series import fitting_windows

_SERIES_SETTINGS: dict[str, dict[str, Any]] = {
    "bin_s": {"default": 0.0, "low": 1e-4, "help": "The width of a bin in seconds."},
    "window_s": {"default": 0.0, "low": 1e-3, "help": "The length of a window in seconds."},
    "stride_s": {"default": 0.0, "low": 1e-4, "help": "Seconds from the start of one window to the next."},
    "weight": {"default": "counts", "choices": ["counts", "energy"], "help": "What is summed from events."},
    "radius_arcsec": {
        "default": 0.0,
        "low": 0,
        "help": "Around each event file's target. 0 is the whole field.",
    },
    "rate_column": {"default": "", "help": "In a text curve: the rate's name, or its number from 1."},
    "time_unit": {"default": "", "choices": ["", "s", "d"], "help": "In a text curve, if it is unclear."},
    "file_bin_s": {"default": 0.0, "low": 0, "help": "The bin width of a text curve that has no times."},
}


def task_content(table: pd.DataFrame, path: Path, data: OwnData, given: Settings) -> dict[str, Any]:
    content = {
        "description": f"{data.label} in {path.name}, grouped by {data.group}.",
        "track": "own",
        "kind": "classify",
        "inputs": "rows",
        "builder": "kevbench.tracks.own.table:build",
        "scorer": "kevbench.evaluation.classification:PooledClassification",
        "primary_metric": "f1",
        "tuning_samples": 20_000,
        "controls": ["majority"],
        "methods": ["logistic", "random-forest", "xgboost"],
        "recommended": "xgboost",
    }
    if find_column(table, PATH) is not None:
        content |= _series_content(table, path, data, given)
    card = {
        "source": path.name,
        "citation": "None",
        "licence": "Not stated",
        "labelled_by": "The file's author.",
        "split": f"Five stratified folds, grouped by {data.group}.",
    }
    return content | {"data": data.model_dump(mode="json"), "card": card}


def _series_content(table: pd.DataFrame, path: Path, data: OwnData, given: Settings) -> dict[str, Any]:
    listing, known = (
        make_listing(table, data),
        {name: Setting(**facts) for name, facts in _SERIES_SETTINGS.items()},
    )
    values = {name: s.parse(name, given[name]) if name in given else s.default for name, s in known.items()}
    fitting = fitting_windows(list(listed_files(listing.table, path.parent)), values)
    by_object = (listing.about.groupby("group")["label"].nunique() == 1).all()
    return {
        "inputs": "windows",
        "builder": "kevbench.tracks.own.series:build",
        "reader": "kevbench.tracks.own.series:read",
        "features": "kevbench.tracks.variability.windowing:features",
        **({"scorer": "kevbench.evaluation.objects:ByObject"} if by_object else {}),
        "methods": ["logistic", "random-forest", "multi-scale"],
        "recommended": "multi-scale",
        "settings": {
            name: facts | {"default": fitting.get(name, facts["default"])}
            for name, facts in _SERIES_SETTINGS.items()
        },
    }
