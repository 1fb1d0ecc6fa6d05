"""A submission's folder: `submission.json`, and a table of predictions for each entry."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field, NonNegativeInt, ValidationError

from kevbench.errors import InputError
from kevbench.specs.base import Settings
from kevbench.store.digests import digest_of
from kevbench.store.records import Record

FORMAT = 1
MANIFEST, CODE, RERUNS = "submission.json", "code", "reruns.json"
NAME = re.compile(r"[A-Za-z0-9][\w.+-]{0,63}", re.ASCII)
_MOST_ROWS, _MOST_COLUMNS = 50_000_000, 1000
_DROPPED_BITS = 11


class FoldFacts(Record):
    parameters: dict[str, Any]
    costs: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
    device: str
    hardware: str


class Submitted(Record):
    """One method on one task with its settings."""

    task: str
    settings: Settings
    fingerprint: str
    method: str = Field(min_length=1, max_length=100)
    spec: dict[str, Any] | None
    """None for predictions that were made outside kevbench, or by an estimator given in Python."""
    trials: NonNegativeInt
    seed: NonNegativeInt
    versions: dict[str, str]
    folds: list[FoldFacts]
    scores: dict[str, float]
    predictions: str = Field(pattern=r"^\w[\w.+-]*\.parquet$")
    predictions_digest: str

    @property
    def digest(self) -> str:
        return digest_of(self.model_dump())


class Submission(Record):
    format: int = FORMAT
    kevbench: str
    entries: list[Submitted] = Field(min_length=1)


def read_submission(folder: Path) -> Submission:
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
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))


def holds_submissions(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or any(folder.glob(f"*/{MANIFEST}"))


def packed(table: pd.DataFrame) -> bytes:
    """Probabilities keep four significant digits, which keeps the repository small."""
    table, fractions = table.copy(), [name for name in table if name.startswith("p_")]
    bits = table[fractions].to_numpy(np.float32).view(np.uint32) + np.uint32(2 ** (_DROPPED_BITS - 1))
    table[fractions] = (bits >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32)
    encodings = dict.fromkeys(fractions, "BYTE_STREAM_SPLIT") | {"id": "DELTA_BYTE_ARRAY"}
    file = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata(),
        file,
        compression="zstd",
        compression_level=12,
        use_dictionary=["label"],
        column_encoding=encodings,
        store_schema=False,
    )
    return bytes(file.getvalue())


def unpacked(content: bytes) -> pd.DataFrame:
    try:
        file = pq.ParquetFile(pa.BufferReader(content), arrow_extensions_enabled=False)
        if file.metadata.num_rows > _MOST_ROWS or file.metadata.num_columns > _MOST_COLUMNS:
            raise InputError("its predictions are larger than any task.")
        return file.read().to_pandas(ignore_metadata=True)
    except (pa.ArrowException, OSError):
        raise InputError("its predictions are not a readable Parquet file.") from None
