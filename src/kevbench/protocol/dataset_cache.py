"""Keeps built-in tasks that were slow to build, so that `verify` and `report` need not build them again."""

import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import joblib

from kevbench.dataset import Dataset
from kevbench.io.download import cache_folder
from kevbench.specs.base import Settings
from kevbench.specs.task import TaskSpec
from kevbench.store.digests import digest_of, digest_of_file
from kevbench.store.provenance import environment

logger = logging.getLogger(__name__)

_WORTH_KEEPING_S = 0.5
_MOST_BYTES = 2 * 2**30


def cached_dataset(task: TaskSpec, settings: Settings, build: Callable[[], Dataset]) -> Dataset:
    """Return what `build` gives for `task` with `settings`, from the cache if nothing has changed.

    Only tasks whose every input is known are kept: built-in ones that are simulated or have pinned files.
    """
    if task.folder or not (task.simulated or task.files):
        return build()
    folder = cache_folder() / "built"
    key = digest_of([task.model_dump(exclude={"card", "published"}), settings, environment()])
    for path in folder.glob(f"{key}-*.joblib"):
        with suppress(OSError):
            if path.stem == f"{key}-{digest_of_file(path)}":
                dataset: Dataset = joblib.load(path)
                path.touch()
                return dataset
    started = time.perf_counter()
    dataset = build()
    if time.perf_counter() - started > _WORTH_KEEPING_S:
        try:
            _save(dataset, folder, key)
        except OSError as error:
            logger.warning(f"{task.name} could not be kept in {folder}: {error.strerror}.")
    return dataset


def _save(dataset: Dataset, folder: Path, key: str) -> None:
    """The name ends in the file's checksum. The files that were used longest ago make room."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, "draft")
        joblib.dump(dataset, draft)
        draft.replace(folder / f"{key}-{digest_of_file(draft)}.joblib")
    total = 0
    for path in sorted(folder.glob("*.joblib"), key=lambda path: -path.stat().st_mtime):
        total += path.stat().st_size
        if total > _MOST_BYTES:
            path.unlink(missing_ok=True)
