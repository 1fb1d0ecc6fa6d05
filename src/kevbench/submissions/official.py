"""The tasks and settings that have a place on the leaderboard, and their fingerprints."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from kevbench.errors import InputError, suggestion
from kevbench.execution.plan import make_plan
from kevbench.protocol.task_data import TaskData
from kevbench.signal.windows import Windows
from kevbench.specs.base import Settings
from kevbench.specs.catalogue import builtins, find, parts_of
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.task import TaskSpec
from kevbench.store.digests import digest_of, digest_of_bytes

Place = tuple[str, str]
"""A task's name, and its settings as text."""


class Official(NamedTuple):
    data: TaskData
    fingerprint: str


@cache
def places_of(experiment: str) -> dict[Place, Settings]:
    variants = make_plan(parts_of(find(ExperimentSpec, experiment))).variants
    return {(v.task.name, v.task.settings_text(v.settings)): v.settings for v in variants}


@cache
def official_tasks() -> dict[str, TaskSpec]:
    return {task.name: task for task in builtins(TaskSpec)}


def place_of(name: str, settings: Settings) -> Place:
    """A built-in task with its defaults, or with settings that `standard` or `papers` uses."""
    if (task := official_tasks().get(name)) is None:
        raise InputError(f"'{name}' is not a built-in task. {suggestion(name, official_tasks())}")
    place = name, task.settings_text(task.resolve(settings))
    if place[1] and place not in places_of("standard") | places_of("papers"):
        raise InputError(
            f"its settings are changed ({place[1]}), so it cannot be compared with other entries."
        )
    return place


@lru_cache(maxsize=1)
def official(place: Place) -> Official:
    task = official_tasks()[place[0]]
    data = TaskData(
        task, (places_of("standard") | places_of("papers"))[place] if place[1] else task.resolve({})
    )
    return Official(data, _fingerprint(data, place))


def _fingerprint(data: TaskData, place: Place) -> str:
    """Exact for ids, groups, folds and labels. Inputs count to five digits, as the last differ by machine."""
    values = data.inputs.series.T if isinstance(data.inputs, Windows) else data.inputs
    table = pd.DataFrame(values).select_dtypes("number").astype(float).abs()
    trend = np.linspace(1, 2, len(table))
    inputs = [f"{value:.4e}" for value in table.mul(trend, axis=0).mean()]
    columns = (
        data.samples[name].astype("str").fillna("").str.cat(sep="\n")
        for name in ("id", "group", "fold", "label")
    )
    return digest_of(
        [place, data.task.primary_metric, inputs, [digest_of_bytes(text.encode()) for text in columns]]
    )
