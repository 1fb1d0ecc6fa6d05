"""Downloads: retried, resumed, checked and cached."""

import logging
import os
import shutil
import time
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import pooch
import requests
import urllib3
from filelock import FileLock

from kevbench.errors import InputError
from kevbench.specs.task import PinnedFile

logger = logging.getLogger(__name__)

GITHUB = "https://raw.githubusercontent.com"
TIMEOUT_S = 30

PAUSES_S = (0, 1, 4, 15)


def cache_folder() -> Path:
    return Path(os.environ.get("KEVBENCH_CACHE") or pooch.os_cache("kevbench")).expanduser()


def describe_failure(error: Exception) -> str:
    response = getattr(error, "response", None)
    return "no connection" if response is None else f"HTTP status {response.status_code}"


def fetch(file: PinnedFile) -> Path:
    """The local path of `file`, which comes from `KEVBENCH_MIRROR` if that is set."""
    mirror = os.environ.get("KEVBENCH_MIRROR")
    base, (algorithm, checksum) = (mirror or GITHUB).rstrip("/"), file.checksum
    is_web = base.startswith(("http://", "https://"))
    source = f"{base}/{quote(file.path)}" if is_web else str(Path(base).expanduser() / file.path)
    source = file.url if file.url and not mirror else source
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(
            pooch.retrieve(
                source,
                known_hash=f"{algorithm}:{checksum}",
                fname=f"{checksum[:12]}-{PurePosixPath(file.path).name}",
                path=cache_folder(),
                downloader=pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_S) if is_web else _copy,
            )
        )
    except requests.RequestException as error:
        cause = describe_failure(error)
        raise InputError(
            f"Could not download {source}: {cause}. Check the network and try again, or set "
            "KEVBENCH_MIRROR to a folder or URL that holds the file. The simulated tasks need no network."
        ) from None
    except FileNotFoundError:
        raise InputError(
            f"{source} does not exist. Add it to that mirror, or unset KEVBENCH_MIRROR to download it."
        ) from None
    except ValueError:
        raise InputError(
            f"{source} has the wrong checksum (its {algorithm} should be {checksum}), so it was not used. "
            "Try again, or set KEVBENCH_MIRROR to a folder or URL with an unchanged copy."
        ) from None


def _copy(source: str, destination: str, _: object) -> None:
    shutil.copyfile(source, destination)


def download(url: str, path: Path) -> bool:
    """Makes sure that `path` holds the whole file. False if the server says that there is none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if path.is_file():
            return True
        logger.info(f"Downloading {url}")
        for pause in PAUSES_S:
            time.sleep(pause)
            try:
                return _carry_on(url, path)
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                cause = describe_failure(error)
    raise InputError(f"Could not download {url}: {cause}. Run the command again to carry on from here.")


def _carry_on(url: str, path: Path) -> bool:
    part, version = Path(f"{path}.part"), Path(f"{path}.version")
    headers = {"Accept-Encoding": "identity"}
    if part.is_file() and version.is_file():
        headers["Range"] = f"bytes={part.stat().st_size}-"
        # If the file has changed since, the server sends all of it.
        headers |= {"If-Range": seen} if (seen := version.read_text()) else {}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
        if response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            return False
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            part.unlink(missing_ok=True)
        response.raise_for_status()
        with part.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
            version.write_text(response.headers.get("Last-Modified", ""))
            # Not decoded: a server may call a .gz file an encoding, and ranges count its stored bytes.
            file.writelines(response.raw.stream(2**16, decode_content=False))
    part.replace(path)
    version.unlink()
    return True
