"""Downloads many files that one digest pins, without a request to their host for each."""

import hashlib
import logging
import os
import shutil
import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from filelock import FileLock
from rich.console import Console
from rich.progress import track

from kevbench.errors import InputError
from kevbench.io import download as single
from kevbench.specs.task import PinnedFile

logger = logging.getLogger(__name__)

GITHUB_ARCHIVES = "https://codeload.github.com"


def folder_digest(folder: Path, members: Sequence[str], algorithm: str = "sha256") -> str | None:
    """Return the digest of what `sha256sum` prints for `members` in `folder`, or None if one is missing."""
    whole = hashlib.new(algorithm)
    for name in members:
        if not (folder / name).is_file():
            return None
        with (folder / name).open("rb") as file:
            whole.update(f"{hashlib.file_digest(file, algorithm).hexdigest()}  {name}\n".encode())
    return whole.hexdigest()


def fetch_folder(pin: PinnedFile, members: Sequence[str]) -> Path:
    """Return a cached folder that holds the `members` of `pin`.

    They come from one archive of the commit, or one by one from `KEVBENCH_MIRROR` if that is set. The members
    are checked and the archive is not, since a host may compress the same commit in another way.
    """
    algorithm, checksum = pin.checksum
    folder = single.cache_folder().absolute() / f"{checksum[:12]}-{PurePosixPath(pin.path).name}"
    if folder_digest(folder, members, algorithm) == checksum:
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    part = Path(f"{folder}.part")
    with FileLock(f"{folder}.lock"):
        # Another process may have got it while this one waited for the lock.
        if folder_digest(folder, members, algorithm) == checksum:
            return folder
        source = _fill(part, pin, members)
        if folder_digest(part, members, algorithm) != checksum:
            shutil.rmtree(part)
            raise InputError(
                f"The files from {source} were not used: their {algorithm} should be {checksum}. Set "
                "KEVBENCH_MIRROR to a folder or URL that holds unchanged copies."
            )
        shutil.rmtree(folder, ignore_errors=True)
        part.rename(folder)
    return folder


def _fill(folder: Path, pin: PinnedFile, members: Sequence[str]) -> str:
    """Put the members into `folder`, and return where they came from."""
    try:
        if mirror := os.environ.get("KEVBENCH_MIRROR"):
            return _fill_from_mirror(folder, mirror.rstrip("/"), pin.path, members)
        return _fill_from_archive(folder, pin, members)
    except single.DownloadError as error:
        raise InputError(
            f"{error} Or set KEVBENCH_MIRROR to a folder or URL that holds the files, or unset it to use "
            "their own host. The simulated tasks need no network."
        ) from None


def _fill_from_mirror(folder: Path, mirror: str, path: str, members: Sequence[str]) -> str:
    if not mirror.startswith(("http://", "https://")):
        source = Path(mirror).expanduser() / path
        # Copies from an earlier attempt may be of files that have been mended since.
        shutil.rmtree(folder, ignore_errors=True)
        for name in members:
            single.download(str(source / name), folder / name, lambda _: None)
        return str(source)
    url = f"{mirror}/{quote(path)}"
    logger.info(f"Downloading {len(members):,} files from {url}")
    level = single.logger.level
    # One bar stands for the messages and bars of all the files.
    single.logger.setLevel(logging.WARNING)
    try:
        for name in track(
            members, "", console=Console(stderr=True), disable=not logger.isEnabledFor(logging.INFO)
        ):
            single.download(f"{url}/{quote(name)}", folder / name, lambda _: None)
    finally:
        single.logger.setLevel(level)
    return url


def _fill_from_archive(folder: Path, pin: PinnedFile, members: Sequence[str]) -> str:
    parts = PurePosixPath(pin.path).parts
    if len(parts) < 3:
        raise InputError(f"There is no folder {pin.path} beside its TOML, nor is that owner/repo/commit.")
    owner, repository, commit, *inside = parts
    url = pin.url or f"{GITHUB_ARCHIVES}/{owner}/{repository}/tar.gz/{commit}"
    archive = folder.with_suffix(".tar.gz")
    single.download(url, archive, _archive_fault)
    missing = {PurePosixPath(*inside, name).parts: name for name in members}
    with tarfile.open(archive) as tar:
        for entry in tar:
            # Everything lies in one top folder, which the host names.
            key = PurePosixPath(entry.name).parts[1:]
            if key in missing and entry.isfile() and (content := tar.extractfile(entry)):
                target = folder / missing.pop(key)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
    archive.unlink()
    if missing:
        raise single.NotFoundError(f"{url} lacks {next(iter(missing.values()))}. Check the commit.")
    return url


def _archive_fault(path: Path) -> str | None:
    try:
        with tarfile.open(path) as tar:
            tar.getmembers()
    except (tarfile.TarError, EOFError, zlib.error, OSError):
        return "it is not a whole tar archive"
    return None
