"""The result store: the record from which every score, table and MLflow run is derived."""

import json
import logging
import uuid
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from kevbench.errors import InputError
from kevbench.io.atomic import remove_leftovers, replacing, write_bytes, write_text
from kevbench.store.digests import digest_of, digest_of_bytes
from kevbench.store.provenance import differences
from kevbench.store.records import FORMAT, CellOutput, CellRecord, Code, Entry, Record, Trial, TrialsSoFar

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)
_UNREADABLE = (OSError, ValueError, pa.ArrowException)


class DamagedError(ValueError):
    """A stored file is missing, or is not as it was written."""


class Store:
    """Lives in the `store` folder of a results folder. Several runs may use one at once."""

    def __init__(self, results: Path, create: bool = False) -> None:
        self.results = results.expanduser().resolve()
        self._root = self.results / "store"
        self._lock = FileLock(self._root / ".lock")
        self._is_current: dict[str, bool] = {}
        self._last_code: tuple[Code, str] | None = None
        header = self._root / "store.json"
        if not (header.is_file() or create):
            raise InputError(f"{results} holds no results. Make some with: kevbench run --out {results}")
        check_format(self.results)
        if create:
            self._root.mkdir(parents=True, exist_ok=True)
            with self._lock:
                if not header.is_file():
                    write_text(header, json.dumps({"format": FORMAT, "id": uuid.uuid4().hex}))
                remove_leftovers(self._root)
        self.id: str = json.loads(header.read_bytes())["id"]

    def reporting_lock(self) -> FileLock:
        """Held while the files derived from the store are written, so that MLflow has one writer."""
        return FileLock(self._root / ".reporting.lock")

    def reusable_cell(self, key: str) -> str | None:
        """The name of an undamaged stored cell with this key whose code is as it was."""
        for code in self._codes_by_key.get(key, ()):
            with suppress(DamagedError):
                if code not in self._is_current:
                    self._is_current[code] = not differences(self._read(Code, f"code/{code}.json"))
                if self._is_current[code]:
                    self._checked_cell(f"{key}-{code}")
                    return f"{key}-{code}"
        return None

    def save_cell(self, key: str, finished: CellOutput) -> str:
        with self._lock:
            if not self._last_code or self._last_code[0] != finished.code:
                self._last_code = finished.code, digest_of(finished.code.model_dump())
                self._write(finished.code, f"code/{self._last_code[1]}.json")
            name = f"{key}-{self._last_code[1]}"
            with suppress(DamagedError):
                # Another run got there first, and may be reading it.
                self._checked_cell(name)
                return name
            write_bytes(self._root / f"cells/{name}.parquet", finished.predictions)
            # Written last: a cell exists once its JSON does.
            self._write(finished.record.sealed(digest_of_bytes(finished.predictions)), f"cells/{name}.json")
            (self._root / f"trials/{key}.json").unlink(missing_ok=True)
        return name

    def save_trials(self, key: str, trials: TrialsSoFar) -> None:
        with self._lock:
            self._write(trials, f"trials/{key}.json")

    def earlier_trials(self, key: str) -> list[Trial]:
        """Those that an unfinished cell got through, if its code is as it was. Failures are tried again."""
        with suppress(DamagedError):
            saved = self._read(TrialsSoFar, f"trials/{key}.json")
            if not differences(saved.code):
                return [trial for trial in saved.trials if trial.state != "failed"]
        return []

    def cell(self, name: str) -> CellRecord:
        return self._read(CellRecord, f"cells/{name}.json")

    def code(self, cell: str) -> Code:
        return self._read(Code, f"code/{cell.partition('-')[2]}.json")

    def outcome(self, entry: Entry, samples: pd.DataFrame) -> tuple[list[CellRecord], pd.DataFrame]:
        """A complete entry's cells, and its out-of-fold predictions in the order of its samples."""
        cells, files = zip(*map(self._checked_cell, entry.cells), strict=True)
        try:
            tables = [pq.ParquetFile(pa.BufferReader(file)).read(use_threads=False) for file in files]
            places = np.argsort(np.argsort(samples["fold"].to_numpy(), kind="stable"))
            table = pa.concat_tables(tables, promote_options="permissive").take(places).to_pandas()
        except _UNREADABLE:
            raise DamagedError("a stored cell is damaged") from None
        # A fold gives no column for a class that its training part lacked.
        return list(cells), table.fillna({column: 0.0 for column in table if column.startswith("p_")})

    def save_samples(self, digest: str, samples: pd.DataFrame) -> None:
        try:
            self.samples(digest)
        except DamagedError:
            with self._lock, replacing(self._root / f"data/{digest}.parquet") as temporary:
                samples.to_parquet(temporary, index=False, write_page_checksum=True)

    def samples(self, digest: str) -> pd.DataFrame:
        try:
            with pq.ParquetFile(
                self._root / f"data/{digest}.parquet", page_checksum_verification=True
            ) as file:
                return file.read().to_pandas()
        except _UNREADABLE:
            raise DamagedError("its stored samples are damaged") from None

    def save_entry(self, entry: Entry) -> None:
        with self._lock:
            self._write(entry, f"entries/{entry.identity}.json")

    def entries(self) -> list[Entry]:
        found = []
        for path in sorted(self._root.glob("entries/*.json")):
            try:
                found.append(self._read(Entry, path))
            except DamagedError:
                logger.info(f"{path} is damaged, so one method is not listed. Running it again restores it.")
        return found

    @cached_property
    def _codes_by_key(self) -> dict[str, list[str]]:
        codes = defaultdict(list)
        for name in sorted(path.stem for path in self._root.glob("cells/*.json")):
            key, _, code = name.partition("-")
            codes[key].append(code)
        return codes

    def _checked_cell(self, name: str) -> tuple[CellRecord, bytes]:
        with suppress(OSError):
            record, file = self.cell(name), (self._root / f"cells/{name}.parquet").read_bytes()
            if record.seal in ("", record.seal_for(digest_of_bytes(file))):
                return record, file
        raise DamagedError("a stored cell is damaged")

    def _read(self, kind: type[R], path: str | Path) -> R:
        try:
            return kind.model_validate_json((self._root / path).read_bytes())
        except _UNREADABLE:
            raise DamagedError("a stored cell is damaged") from None

    def _write(self, record: Record, path: str) -> None:
        write_text(self._root / path, record.model_dump_json(indent=1))


def check_format(results: Path) -> None:
    """Refuses a store that this version must not touch. A folder without one passes."""
    if not (header := results.expanduser() / "store/store.json").is_file():
        return
    try:
        facts = json.loads(header.read_bytes())
        is_newer = facts["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{header} is damaged. Delete it and run again; no result is lost.") from None
    if is_newer:
        raise InputError(
            f"{results} has store format {facts['format']}, and this kevbench reads up to {FORMAT}. "
            "Upgrade kevbench."
        )
