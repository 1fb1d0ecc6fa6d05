"""Finds the pinned files of a task or a method: beside its TOML, or else by downloading them."""

import hashlib
from pathlib import Path

from kevbench.errors import InputError
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import PinnedFile, TaskSpec


def local_paths(spec: TaskSpec | MethodSpec) -> dict[str, Path]:
    """Return where each of the `files` of `spec` lies on this machine, by name, with its checksum checked."""
    return {name: _local_path(file, spec.folder) for name, file in spec.files.items()}


def _local_path(file: PinnedFile, folder: Path | None) -> Path:
    if folder is None or not (path := folder / file.path).is_file():
        # Imported late, so that only the cells which download depend on a network library.
        from kevbench.io.download import fetch

        return fetch(file)
    algorithm, expected = file.checksum
    with path.open("rb") as content:
        found = hashlib.file_digest(content, algorithm).hexdigest()
    if found != expected:
        raise InputError(
            f"{path} has the {algorithm} {found}, but its TOML pins {expected}. Restore the file, or pin "
            "the new one."
        )
    return path
