"""Makes a submission from a results folder, or from predictions that were made elsewhere."""

import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from kevbench.errors import InputError, error_context
from kevbench.io.atomic import write_bytes, write_text
from kevbench.io.tables.columns import find_column, numbers, required_column
from kevbench.io.tables.files import read_table
from kevbench.io.tables.names import spelling_key
from kevbench.protocol.task_data import TaskData
from kevbench.specs.base import Settings
from kevbench.store.digests import digest_of, digest_of_bytes, digest_of_file
from kevbench.store.records import Entry
from kevbench.store.results import DamagedError, Store
from kevbench.submissions.checking import aligned, scorer_for
from kevbench.submissions.format import (
    CODE,
    MANIFEST,
    FoldFacts,
    Submission,
    Submitted,
    packed,
    read_submission,
    unpacked,
)
from kevbench.submissions.official import Place, official, official_tasks, place_of

logger = logging.getLogger(__name__)


class Packed(NamedTuple):
    entry: Submitted
    files: dict[str, bytes]


def from_store(store: Store, entries: Sequence[Entry]) -> Iterator[Packed]:
    for entry in sorted(entries, key=lambda entry: (entry.task.name, entry.settings_text, entry.method)):
        try:
            yield _from_entry(store, entry)
        except (InputError, DamagedError) as error:
            logger.info(f"Left out {entry.method} on {entry.task.name}: {error}")


def from_file(path: Path, task: str, settings: Settings, method: str) -> Packed:
    data = official(place := place_of(task, settings)).data
    with error_context(path):
        given = read_table(path, ("id", "label", "cluster"))
        table = _outside_table(given, data)
        return _packed(place, table, method=method, spec=None, trials=0, seed=0, versions={}, folds=[])


def write_submission(folder: Path, parts: Sequence[Packed]) -> None:
    """A control that another submission already has is left out."""
    others = [
        read_submission(each.parent)
        for each in folder.parent.glob(f"[!.]*/{MANIFEST}")
        if each.parent != folder
    ]
    known = {_sameness(entry) for other in others for entry in other.entries if _is_control(entry)}
    if not (parts := [part for part in parts if _sameness(part.entry) not in known]):
        raise InputError("There is nothing new to submit.")
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    for name, content in (file for part in parts for file in part.files.items()):
        if (draft / name).exists() and (draft / name).read_bytes() != content:
            raise InputError(f"Two methods have different files named {name}. Submit them under two names.")
        write_bytes(draft / name, content)
    submission = Submission(kevbench=metadata.version("kevbench"), entries=[part.entry for part in parts])
    lines = ",\n".join(entry.model_dump_json() for entry in submission.entries)
    write_text(
        draft / MANIFEST,
        f'{submission.model_dump_json(exclude={"entries"})[:-1]},"entries":[\n{lines}\n]}}\n',
    )
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)


def _is_control(entry: Submitted) -> bool:
    task = official_tasks().get(entry.task)
    return task is not None and entry.method in task.controls


def _sameness(entry: Submitted) -> tuple[str, ...]:
    return entry.fingerprint, entry.method, digest_of(entry.scores)


def _from_entry(store: Store, entry: Entry) -> Packed:
    if entry.failures:
        raise InputError("some of its cells failed.")
    if entry.task.folder:
        raise InputError("it is not a built-in task.")
    data = official(place := place_of(entry.task.name, entry.settings)).data
    if entry.data != data.digest or not entry.spec:
        raise InputError("it ran on another version of the task or of kevbench. Run it again.")
    cells, predictions = store.outcome(entry, data.samples)
    codes = [store.code(name) for name in entry.cells]
    part = _packed(
        place,
        predictions.assign(id=data.samples["id"]),
        method=entry.method,
        spec=None if entry.spec.get("pickled") else entry.spec,
        trials=entry.trials,
        seed=entry.seed,
        versions={"python": codes[0].python}
        | {n: v for code in codes for n, v in code.packages.items() if _is_decisive(n, entry)},
        folds=[FoldFacts(**cell.model_dump()) for cell in cells],
    )
    for name, digest in {name: digest for code in codes for name, digest in code.files.items()}.items():
        if entry.method_folder and (file := Path(name)).is_relative_to(entry.method_folder):
            if not file.is_file() or digest_of_file(file) != digest:
                raise InputError(f"{file} has changed since. Run it again.")
            part.files[f"{CODE}/{file.relative_to(entry.method_folder).as_posix()}"] = file.read_bytes()
    return part


def _is_decisive(package: str, entry: Entry) -> bool:
    numerical = ("hdbscan", "numba", "numpy", "optuna", "pandas", "scikit-learn", "scipy", "torch", "xgboost")
    return package in numerical or entry.method_folder is not None


def _packed(place: Place, table: pd.DataFrame, **facts: Any) -> Packed:
    data, fingerprint = official(place)
    whole = aligned(table, data)
    whole.insert(0, "id", data.samples["id"])
    content = packed(whole[whole["cluster"] >= 0] if data.task.inputs == "tiles" else whole)
    scores = scorer_for(aligned(unpacked(content), data), data).overall
    stem = re.sub(r"[^\w.+-]+", "_", "--".join(filter(None, (*place, facts["method"]))), flags=re.ASCII)
    name = f"{stem[:100]}-{digest_of([place, facts['method']])[:4]}.parquet"
    entry = Submitted(
        task=place[0],
        settings=data.settings,
        fingerprint=fingerprint,
        scores={metric: round(value, 8) for metric, value in scores.items() if "/" not in metric},
        predictions=name,
        predictions_digest=digest_of_bytes(content),
        **facts,
    )
    return Packed(entry, {name: content})


def _outside_table(given: pd.DataFrame, data: TaskData) -> pd.DataFrame:
    """Other columns of the export may stay in the file. Beside probabilities, `label` may be the true one."""
    table = required_column(given, "id").astype("str").rename("id").to_frame()
    if data.task.kind == "cluster":
        wanted = ["cluster", *(["statistic"] if find_column(given, "statistic") is not None else [])]
        return table.join(numbers(given, wanted))
    classes = sorted(data.samples["label"].unique())
    if any(find_column(given, f"p_{name}") is not None for name in classes):
        values = numbers(given, [f"p_{name}" for name in classes])
        return table.assign(label=values.fillna(0).idxmax(axis=1).str[2:]).join(values)
    labels, known = (
        required_column(given, "predicted").astype("str"),
        {spelling_key(name): name for name in classes},
    )
    return table.assign(
        label=labels.map(lambda name: known.get(spelling_key(name), name), na_action="ignore")
    )
