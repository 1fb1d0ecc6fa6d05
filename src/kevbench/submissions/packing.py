"""Makes a submission from a results folder, or from predictions that were made elsewhere."""

import logging
import re
import shutil
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

import pandas as pd

from kevbench.dtypes import TEXT_DTYPE
from kevbench.errors import InputError, error_context
from kevbench.io.atomic import write_bytes, write_text
from kevbench.io.tables.columns import find_column, numbers, required_column
from kevbench.io.tables.files import read_table
from kevbench.io.tables.names import spelling_key
from kevbench.protocol.task_data import TaskData
from kevbench.specs.base import Settings
from kevbench.specs.method import MethodSpec
from kevbench.store.digests import digest_of, digest_of_bytes
from kevbench.store.provenance import user_files
from kevbench.store.records import Code, Entry, StoredEntry
from kevbench.store.results import DamagedError, Store
from kevbench.submissions.checking import aligned, scorer_for
from kevbench.submissions.format import (
    CODE,
    MANIFEST,
    FoldFacts,
    Submission,
    SubmittedEntry,
    read_submission,
    write_predictions,
)
from kevbench.submissions.official import check_method_name, official, official_variant

logger = logging.getLogger(__name__)

_NUMERICAL_PACKAGES = (
    "hdbscan",
    "numba",
    "numpy",
    "optuna",
    "pandas",
    "scikit-learn",
    "scipy",
    "torch",
    "xgboost",
)


class Draft:
    """The submission for `folder`, while its entries are gathered. Nothing is written until `save`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._entries: list[SubmittedEntry] = []
        self._files: dict[str, bytes] = {}
        others = [each.parent for each in folder.parent.glob(f"[!.]*/{MANIFEST}") if each.parent != folder]
        self._already_submitted: set[tuple[str, ...]] = set()
        for other in others:
            with error_context(other):
                self._already_submitted.update(map(_outcome, read_submission(other).entries))

    def add_results(self, store: Store, entries: Sequence[StoredEntry]) -> None:
        """Add these `entries` of `store`. Any that cannot be ranked is left out, with its reason."""
        incomplete = {entry.row_id for entry in entries if entry.failures}
        latest = {entry.row_id: entry for entry in sorted(entries, key=lambda entry: entry.finished)}
        for entry in sorted(entries, key=lambda entry: (str(entry.variant), entry.method, entry.seed)):
            try:
                if entry.row_id in incomplete:
                    raise InputError("some of its cells failed.")
                if entry.configuration != latest[entry.row_id].configuration:
                    raise InputError(f"seed {entry.seed} ran with another spec or budget. Run it again.")
                code_files = self._add_stored(store, entry)
            except (InputError, DamagedError) as error:
                logger.warning(f"Left out {entry.method} on {entry.task}: {error}")
                continue
            for name, content in code_files.items():
                if self._files.setdefault(name, content) != content:
                    raise InputError(
                        f"Two methods have different files named {name}. Submit them under two names."
                    )

    def add_table(self, path: Path, task: str, settings: Settings, method: str) -> None:
        """Add the predictions in the table at `path`, for `task` with `settings`, under the name `method`."""
        check_method_name(method, None)
        data = official(official_variant(task, settings)).data
        entry = Entry(task=task, settings=data.settings, method=method, spec=None, trials=0, seed=0)
        with error_context(path):
            self._add(entry, _outside_table(read_table(path, ("id", "label", "cluster")), data), {}, [])

    def save(self) -> None:
        """Write the submission, in place of any that the folder holds."""
        if not self._entries:
            raise InputError("There is nothing new to submit.")
        temporary = self._folder.with_name(f".{self._folder.name}.draft")
        shutil.rmtree(temporary, ignore_errors=True)
        for name, content in self._files.items():
            write_bytes(temporary / name, content)
        header = Submission(kevbench=metadata.version("kevbench"), entries=self._entries)
        # A line for each entry keeps a pull request readable.
        lines = ",\n".join(entry.model_dump_json() for entry in self._entries)
        opening = header.model_dump_json(exclude={"entries"}).removesuffix("}")
        write_text(temporary / MANIFEST, f'{opening},"entries":[\n{lines}\n]}}\n')
        shutil.rmtree(self._folder, ignore_errors=True)
        temporary.rename(self._folder)

    def _add_stored(self, store: Store, entry: StoredEntry) -> dict[str, bytes]:
        """Returns the user's files that the entry ran, by their name in the submission."""
        if entry.facts.folder:
            raise InputError("it is not a built-in task.")
        data = official(official_variant(entry.task, entry.settings)).data
        if entry.data != data.digest or (entry.features and entry.features != data.features_digest):
            raise InputError("it ran on another version of the task. Run it again.")
        if edited := store.edited_files(entry):
            raise InputError(f"{edited[0]} has changed since. Run it again.")
        keys = (
            None if entry.spec is None or entry.spec.get("pickled") else {"name": entry.method} | entry.spec
        )
        spec = None if keys is None else MethodSpec(**keys)
        check_method_name(entry.method, spec)
        cells, predictions = store.outcome(entry, data.tested_samples)
        codes = [store.code(name) for name in entry.cells]
        files = _code_files(entry.method_folder, spec, codes)
        versions = {"python": codes[0].python} | {
            name: version
            for code in codes
            for name, version in code.packages.items()
            if name in _NUMERICAL_PACKAGES or entry.method_folder or (spec and spec.requires)
        }
        self._add(
            entry.model_copy(update={"spec": keys}),
            predictions.assign(id=data.tested_samples["id"]),
            versions,
            [FoldFacts(**cell.model_dump()) for cell in cells],
        )
        return files

    def _add(
        self, entry: Entry, table: pd.DataFrame, versions: Mapping[str, str], folds: list[FoldFacts]
    ) -> None:
        variant = official_variant(entry.task, entry.settings)
        data, fingerprint = official(variant)
        if data.task.kind == "cluster":
            # No score uses a clusterer's probabilities.
            table = table.drop(columns=table.filter(regex="^p_").columns)
        whole = aligned(table, data)
        whole.insert(0, "id", data.tested_samples["id"])
        content = write_predictions(whole[whole["cluster"] >= 0] if data.task.inputs == "tiles" else whole)
        scores = scorer_for(content, data).overall
        parts = [entry.task, variant.settings_text, entry.method, f"seed{entry.seed}" if entry.seed else ""]
        stem = re.sub(r"[^\w.+-]+", "_", "--".join(filter(None, parts)), flags=re.ASCII)
        submitted = SubmittedEntry(
            **entry.model_dump(include=set(Entry.model_fields)),
            fingerprint=fingerprint,
            versions=dict(versions),
            folds=folds,
            scores={metric: round(value, 8) for metric, value in scores.items() if "/" not in metric},
            predictions=f"{stem[:100]}-{digest_of(parts)[:4]}.parquet",
            predictions_digest=digest_of_bytes(content),
        )
        if entry.method not in data.task.controls or _outcome(submitted) not in self._already_submitted:
            self._entries.append(submitted)
            self._files[submitted.predictions] = content


def _outcome(entry: SubmittedEntry) -> tuple[str, ...]:
    """Equal for a control that was run again with the same result, however its probabilities were rounded."""
    scores = {metric: round(value, 3) for metric, value in entry.scores.items() if "log_loss" not in metric}
    return entry.fingerprint, entry.method, digest_of(scores)


def _code_files(folder: Path | None, spec: MethodSpec | None, codes: Sequence[Code]) -> dict[str, bytes]:
    """The files under a user's `folder` that ran. Pinned ones are known by their checksum, and stay out."""
    if folder is None or spec is None:
        return {}
    pinned = {(folder / file.path).resolve() for file in spec.files.values()}
    files = {}
    for path in dict.fromkeys(path for code in codes for path in user_files(code)):
        if path.is_relative_to(folder) and path not in pinned:
            if not path.is_file():
                raise InputError(f"{path}, which it ran, is gone. Restore it, or run it again.")
            files[f"{CODE}/{path.relative_to(folder).as_posix()}"] = path.read_bytes()
    return files


def _outside_table(given: pd.DataFrame, data: TaskData) -> pd.DataFrame:
    """Other columns of the export may stay in the file. Beside probabilities, `label` may be the true one."""
    table = required_column(given, "id").astype(TEXT_DTYPE).rename("id").to_frame()
    if data.task.kind == "cluster":
        wanted = ["cluster", *(["statistic"] if find_column(given, "statistic") is not None else [])]
        return table.join(numbers(given, wanted))
    classes = sorted(data.samples["label"].unique())
    if any(find_column(given, f"p_{name}") is not None for name in classes):
        values = numbers(given, [f"p_{name}" for name in classes])
        return table.assign(label=values.fillna(0).idxmax(axis=1).str[2:]).join(values)
    labels = required_column(given, "predicted").astype(TEXT_DTYPE)
    known = {spelling_key(name): name for name in classes}
    return table.assign(
        label=labels.map(lambda name: known.get(spelling_key(name), name), na_action="ignore")
    )
