"""Pinned files: downloaded once, checked against their checksum and cached."""

import os
import shutil
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import pooch
import requests

from kevbench.errors import InputError
from kevbench.specs.task import PinnedFile

GITHUB = "https://raw.githubusercontent.com"
TIMEOUT_S = 30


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
