"""The result store: the record from which every score, table and MLflow run is derived."""

import json
import uuid
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import pandas as pd

from kevbench.errors import InputError
from kevbench.io.atomic import replacing, write_text
from kevbench.runner.digests import digest_of
from kevbench.runner.jobs import Finished
from kevbench.runner.provenance import is_unchanged
from kevbench.runner.records import FORMAT, CellRecord, Code, Entry, Record

R = TypeVar("R", bound=Record)


class Store:
    """Lives in the `store` folder of a results folder. Cells and data never change once written."""

    def __init__(self, results: Path, create: bool = False) -> None:
        self.results = results.expanduser().resolve()
        self._root = self.results / "store"
        header = self._root / "store.json"
        if not header.is_file():
            if not create:
                raise InputError(f"{results} holds no results. Make some with: kevbench run --out {results}")
            write_text(header, json.dumps({"format": FORMAT, "id": uuid.uuid4().hex}))
        facts = json.loads(header.read_text())
        if facts["format"] > FORMAT:
            raise InputError(
                f"{results} has store format {facts['format']}, and this kevbench reads up to {FORMAT}. "
                "Upgrade kevbench."
            )
        self.id: str = facts["id"]
        self._code_is_unchanged: dict[str, bool] = {}

    def reusable_cell(self, key: str) -> str | None:
        """The name of a stored cell with this key whose code is as it was."""
        for code in self._codes_by_key[key]:
            if code not in self._code_is_unchanged:
                self._code_is_unchanged[code] = is_unchanged(self._read(Code, f"code/{code}.json"))
            if self._code_is_unchanged[code]:
                return f"{key}-{code}"
        return None

    def save_cell(self, key: str, finished: Finished) -> str:
        code = digest_of(finished.code.model_dump())
        name = f"{key}-{code}"
        self._write(finished.code, f"code/{code}.json")
        self._write_table(finished.predictions, f"cells/{name}.parquet")
        # Written last: a cell exists once its JSON does.
        self._write(finished.record, f"cells/{name}.json")
        return name

    def cell(self, name: str) -> CellRecord:
        return self._read(CellRecord, f"cells/{name}.json")

    def code(self, cell: str) -> Code:
        return self._read(Code, f"code/{cell.partition('-')[2]}.json")

    def predictions(self, entry: Entry, samples: pd.DataFrame) -> pd.DataFrame:
        """A complete entry's out-of-fold predictions, in the order of its samples."""
        rows = samples.groupby("fold").indices
        tables = [pd.read_parquet(self._root / f"cells/{name}.parquet") for name in entry.cells]
        table = pd.concat([table.set_axis(rows[fold]) for fold, table in enumerate(tables)]).sort_index()
        # A fold gives no column for a class that its training part lacked.
        return table.fillna({column: 0.0 for column in table if column.startswith("p_")})

    def save_samples(self, digest: str, samples: pd.DataFrame) -> None:
        if not (self._root / f"data/{digest}.parquet").is_file():
            self._write_table(samples, f"data/{digest}.parquet")

    def samples(self, digest: str) -> pd.DataFrame:
        return pd.read_parquet(self._root / f"data/{digest}.parquet")

    def save_entry(self, entry: Entry) -> None:
        self._write(entry, f"entries/{entry.identity}.json")

    def entries(self) -> list[Entry]:
        return [self._read(Entry, path) for path in sorted(self._root.glob("entries/*.json"))]

    @cached_property
    def _codes_by_key(self) -> dict[str, list[str]]:
        codes = defaultdict(list)
        for path in sorted(self._root.glob("cells/*.json")):
            key, _, code = path.stem.partition("-")
            codes[key].append(code)
        return codes

    def _read(self, kind: type[R], path: str | Path) -> R:
        return kind.model_validate_json((self._root / path).read_bytes())

    def _write(self, record: Record, path: str) -> None:
        write_text(self._root / path, record.model_dump_json(indent=1))

    def _write_table(self, table: pd.DataFrame, path: str) -> None:
        with replacing(self._root / path) as temporary:
            table.to_parquet(temporary, index=False)
