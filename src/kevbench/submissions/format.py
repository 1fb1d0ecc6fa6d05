"""A submission's folder: `submission.json`, and a table of predictions for each entry."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field, PositiveInt, ValidationError

from kevbench.dtypes import with_text_dtype
from kevbench.errors import InputError, error_context
from kevbench.store.records import Entry, Record

FORMAT = 2
MANIFEST = "submission.json"
CODE = "code"
RERUNS = "reruns.json"
NAME = re.compile(r"[A-Za-z0-9][\w.+-]{0,63}", re.ASCII)
_MOST_ROWS = 50_000_000
_MOST_COLUMNS = 1000
_SIGNIFICANT_DIGITS = 4
_LEAST_PROBABILITY = 1e-16


class FoldFacts(Record):
    """The parameters that one fold chose, and what it cost on which hardware."""

    parameters: dict[str, Any]
    costs: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
    device: str
    hardware: str
    threads: PositiveInt = 1


class SubmittedEntry(Entry):
    """An entry in a submission: what it claims, and the file of predictions that must bear that out."""

    method: str = Field(min_length=1, max_length=100)
    fingerprint: str
    versions: dict[str, str]
    folds: list[FoldFacts]
    scores: dict[str, float]
    predictions: str = Field(pattern=r"^\w[\w.+-]*\.parquet$")
    predictions_digest: str


class Submission(Record):
    """The content of `submission.json`."""

    format: int = FORMAT
    kevbench: str
    entries: list[SubmittedEntry] = Field(min_length=1)


def read_submission(folder: Path) -> Submission:
    """Return the manifest of the submission in `folder`, of any format up to the current one."""
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        if content["format"] <= FORMAT:
            return Submission(**content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{MANIFEST} is not valid at {'.'.join(map(str, fault['loc']))}: {fault['msg']}."
        ) from None
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{MANIFEST} is missing or damaged.") from None
    raise InputError(f"it has format {content['format']}, newer than this kevbench's {FORMAT}. Upgrade it.")


def submissions_in(folder: Path) -> list[Path]:
    """Return the folders of the submissions in `folder` in order of name, or `folder` if it is one itself."""
    if (folder / MANIFEST).is_file():
        return [folder]
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))


def holds_submissions(folder: Path) -> bool:
    """Return whether `folder` is a submission, or holds some."""
    return (folder / MANIFEST).is_file() or any(folder.glob(f"*/{MANIFEST}"))


def tasks_with_methods(folder: Path, methods: Sequence[str]) -> list[str]:
    """Return the tasks on which the submissions in `folder` have all `methods`, building none."""
    entered: dict[str, set[str]] = defaultdict(set)
    for submission in submissions_in(folder):
        with error_context(submission):
            for entry in read_submission(submission).entries:
                entered[entry.task] |= {entry.method, f"{submission.name}/{entry.method}"}
    return [task for task, names in entered.items() if names.issuperset(methods)]


def write_predictions(table: pd.DataFrame) -> bytes:
    """Return `table` as a Parquet file. Rounding the probabilities keeps the repository small."""
    probabilities = table.filter(regex="^p_")
    exponents = np.floor(np.log10(probabilities.clip(lower=_LEAST_PROBABILITY)))
    steps = 10 ** (exponents + 1 - _SIGNIFICANT_DIGITS)
    table = table.assign(**((probabilities / steps).round() * steps).astype(np.float32))
    file = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata(),
        file,
        compression="zstd",
        compression_level=12,
        use_dictionary=["label"],
        column_encoding=dict.fromkeys(probabilities, "BYTE_STREAM_SPLIT") | {"id": "DELTA_BYTE_ARRAY"},
        store_schema=False,
    )
    return bytes(file.getvalue())


def read_predictions(content: bytes) -> pd.DataFrame:
    """Return the table in the Parquet file with this `content`."""
    try:
        file = pq.ParquetFile(pa.BufferReader(content), arrow_extensions_enabled=False)
        if file.metadata.num_rows > _MOST_ROWS or file.metadata.num_columns > _MOST_COLUMNS:
            raise InputError("its predictions are larger than any task.")
        return with_text_dtype(file.read().to_pandas(ignore_metadata=True))
    except (pa.ArrowException, OSError):
        raise InputError("its predictions are not a readable Parquet file.") from None
