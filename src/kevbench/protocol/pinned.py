"""Finds the pinned files of a task or a method: beside its TOML, or else by downloading them."""

import hashlib
from pathlib import Path, PurePosixPath

from kevbench.errors import InputError
from kevbench.specs.catalogue import builtin_folder
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import PinnedFile, TaskSpec


def local_paths(spec: TaskSpec | MethodSpec) -> dict[str, Path]:
    """Return where each of the `files` of `spec` lies on this machine, by name, with its checksum checked."""
    return {
        name: _local_folder(pin, spec) if pin.members else _local_file(pin, spec.folder)
        for name, pin in spec.files.items()
    }


def _local_file(pin: PinnedFile, folder: Path | None) -> Path:
    if folder is None or not (path := folder / pin.path).is_file():
        if folder and not pin.url and pin.path.count("/") < 3:
            raise InputError(
                f"There is no file {folder / pin.path}. A 'path' lies beside the TOML, or is "
                "owner/repository/commit/path on GitHub."
            )
        # Imported late, so that only the cells which download depend on a network library.
        from kevbench.io.download import fetch

        return fetch(pin)
    with path.open("rb") as content:
        _check(path, pin, hashlib.file_digest(content, pin.checksum[0]).hexdigest())
    return path


def _local_folder(pin: PinnedFile, spec: TaskSpec | MethodSpec) -> Path:
    from kevbench.io.download_folder import fetch_folder, folder_digest

    listings = [folder / str(pin.members) for folder in (spec.folder, builtin_folder(type(spec))) if folder]
    # A user's task may take the files of a built-in one.
    members = _read_members(next(filter(Path.is_file, listings), listings[0]))
    if spec.folder is None or not (path := spec.folder / pin.path).is_dir():
        return fetch_folder(pin, members)
    found = folder_digest(path, members, pin.checksum[0])
    if found is None:
        missing = next(name for name in members if not (path / name).is_file())
        raise InputError(f"{path} lacks {missing}, which {pin.members} names. Restore that file.")
    _check(path, pin, found)
    return path


def _read_members(listing: Path) -> list[str]:
    members = listing.read_text("utf-8").splitlines() if listing.is_file() else []
    if not any(members):
        raise InputError(f"{listing} is missing or empty. It must name the folder's files, one a line.")
    for name in members:
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise InputError(f"{listing} names '{name}', which is outside its folder. Take that line out.")
    return [name for name in members if name]


def _check(path: Path, pin: PinnedFile, found: str) -> None:
    algorithm, expected = pin.checksum
    if found != expected:
        raise InputError(
            f"{path} has the {algorithm} {found}, but its TOML pins {expected}. Restore it, or pin "
            "the new one."
        )
