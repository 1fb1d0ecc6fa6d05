"""Short fingerprints of values, data and files."""

import hashlib
import json
from pathlib import Path

import joblib
import pandas as pd

from kevbench.dataset import Inputs

_LENGTH = 20


def digest_of(value: object) -> str:
    """Return a digest of any `value` that JSON can hold, whatever the order of its keys."""
    return digest_of_bytes(json.dumps(value, sort_keys=True, default=str).encode())


def digest_of_data(data: Inputs) -> str:
    """Return a digest of a table's names and values, or of other inputs."""
    if not isinstance(data, pd.DataFrame):
        return digest_of(joblib.hash(data, "sha1"))
    rows = pd.util.hash_pandas_object(data, index=False).to_numpy()
    return digest_of([list(data.columns), hashlib.sha256(rows).hexdigest()])


def digest_of_bytes(content: bytes) -> str:
    """Return a digest of `content`."""
    return hashlib.sha256(content).hexdigest()[:_LENGTH]


def digest_of_file(path: Path) -> str:
    """Return a digest of the content of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]
