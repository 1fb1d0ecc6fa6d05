"""Downloads: retried, resumed, checked and cached."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import platformdirs
import requests
import urllib3
from filelock import FileLock
from rich.console import Console
from rich.progress import Progress

from kevbench.errors import InputError
from kevbench.specs.task import PinnedFile

logger = logging.getLogger(__name__)

GITHUB = "https://raw.githubusercontent.com"
TIMEOUT_S = 30
PAUSES_S = (1, 3, 9)
"""Before each further attempt, unless the server asks for longer."""
LONGEST_PAUSE_S = 300
_CHUNK_BYTES = 2**16

Check = Callable[[Path], str | None]
"""Says what is wrong with a file, or None if it is the wanted one."""


class DownloadError(InputError):
    """A file could not be had whole and sound."""


class NotFoundError(DownloadError):
    """The source says that it has no such file."""


class _AttemptError(Exception):
    """One attempt failed, and the next may not. `retry_after_s` is how long the server asks us to wait."""

    def __init__(self, cause: str, retry_after_s: float = 0.0) -> None:
        super().__init__(cause)
        self.retry_after_s = retry_after_s


def cache_folder() -> Path:
    """Return the folder that holds downloads: `KEVBENCH_CACHE`, or else the user's cache."""
    return Path(os.environ.get("KEVBENCH_CACHE") or platformdirs.user_cache_dir("kevbench")).expanduser()


def fetch(file: PinnedFile) -> Path:
    """Return the cached path of `file`, first getting it from its host, or `KEVBENCH_MIRROR` if set."""
    algorithm, checksum = file.checksum
    path = cache_folder().absolute() / f"{checksum[:12]}-{PurePosixPath(file.path).name}"
    try:
        download(_source_of(file), path, partial(_checksum_fault, algorithm, checksum))
    except DownloadError as error:
        raise InputError(
            f"{error} Or set KEVBENCH_MIRROR to a folder or URL that holds the file, or unset it to use "
            "the file's own host. The simulated tasks need no network."
        ) from None
    return path


def download(source: str, path: Path, check: Check) -> None:
    """Make sure that `path` holds the file at `source`, which is a URL or a local path.

    Nothing reaches `path`, or is reused from there, unless `check` finds no fault in it. A file that the
    source does not have is a `NotFoundError`, and any other failure a `DownloadError`.
    """
    if path.is_file() and not check(path):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    part = Path(f"{path}.part")
    with _locked(path):
        # Another process may have got it while this one waited for the lock.
        if path.is_file() and not check(path):
            return
        if _is_url(source):
            _receive_with_retries(source, part, check)
        else:
            _copy(source, part, check)
        part.replace(path)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with FileLock(f"{path}.lock") as lock:
        try:
            yield
        finally:
            # Safe while it is held: a waiting FileLock sees that its file is gone, and makes another.
            Path(lock.lock_file).unlink()


def _is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def _source_of(file: PinnedFile) -> str:
    mirror = os.environ.get("KEVBENCH_MIRROR")
    if file.url and not mirror:
        return file.url
    base = (mirror or GITHUB).rstrip("/")
    return f"{base}/{quote(file.path)}" if _is_url(base) else str(Path(base).expanduser() / file.path)


def _checksum_fault(algorithm: str, checksum: str, path: Path) -> str | None:
    with path.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).hexdigest()
    return None if found == checksum else f"it has the wrong checksum (its {algorithm} should be {checksum})"


def _copy(source: str, part: Path, check: Check) -> None:
    if not Path(source).is_file():
        raise NotFoundError(f"{source} does not exist. Add it to that mirror.")
    shutil.copyfile(source, part)
    if fault := check(part):
        part.unlink()
        raise DownloadError(f"{source} was not used: {fault}. Replace it with an unchanged copy.")


def _receive_with_retries(url: str, part: Path, check: Check) -> None:
    logger.info(f"Downloading {url}")
    for pause_s in (*PAUSES_S, None):
        try:
            _receive(url, part)
            if fault := check(part):
                part.unlink()
                raise _AttemptError(fault)
            return
        except _AttemptError as error:
            failure = f"Could not download {url}: {error}."
            if error.retry_after_s > LONGEST_PAUSE_S:
                raise DownloadError(f"{failure} Try again in {error.retry_after_s:.0f} s.") from None
            if pause_s is None:
                raise DownloadError(f"{failure} Check the network, and run this again to resume.") from None
            if error.retry_after_s:
                logger.info(f"The server asks for a pause of {error.retry_after_s:.0f} s.")
            time.sleep(max(pause_s, error.retry_after_s))


def _receive(url: str, part: Path) -> None:
    """Make one request for whatever `part` still lacks."""
    version = Path(f"{part}.version")
    held = part.stat().st_size if part.is_file() and version.is_file() else 0
    headers = {"Accept-Encoding": "identity"}
    if held:
        headers["Range"] = f"bytes={held}-"
        # If the file has changed since, the server sends all of it.
        if modified := version.read_text():
            headers["If-Range"] = modified
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                part.unlink(missing_ok=True)
            _check_status(url, response)
            version.write_text(response.headers.get("Last-Modified", ""))
            _save(response, part, held if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0)
    except (requests.RequestException, urllib3.exceptions.HTTPError):
        raise _AttemptError("no connection") from None
    version.unlink()


def _check_status(url: str, response: requests.Response) -> None:
    """Only 200 and 206 carry the file. An archive that is still staging it answers 202, with no data."""
    status = response.status_code
    if status in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        return
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise NotFoundError(f"Could not download {url}: HTTP status {status}. Check the address.")
    retry_after_s = 0.0
    with suppress(urllib3.exceptions.InvalidHeader):
        retry_after_s = urllib3.Retry().get_retry_after(response.raw) or 0.0
    raise _AttemptError(f"HTTP status {status}", retry_after_s)


def _save(response: requests.Response, part: Path, offset: int) -> None:
    length = response.raw.length_remaining
    # A server may call a .gz file an encoding, but its stored bytes are what is wanted.
    decode = not part.stem.endswith("gz")
    progress = Progress(console=Console(stderr=True), disable=not logger.isEnabledFor(logging.INFO))
    with part.open("ab" if offset else "wb") as file, progress:
        bar = progress.add_task("", total=length and offset + length, completed=offset)
        for chunk in response.raw.stream(_CHUNK_BYTES, decode_content=decode):
            progress.advance(bar, file.write(chunk))
