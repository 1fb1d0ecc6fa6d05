"""Downloads of large files that have no known checksum: retried, and resumed where they broke off."""

import time
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3
from filelock import FileLock

from kevbench.errors import InputError
from kevbench.io.download import TIMEOUT_S, describe_failure
from kevbench.io.messages import say

PAUSES_S = (0, 1, 4, 15)


def download(url: str, path: Path) -> bool:
    """Makes sure that `path` holds the whole file. False if the server says that there is none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if path.is_file():
            return True
        say(f"Downloading {url}")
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
