"""Tables that list other files in a column `path`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from kevbench.errors import InputError, error_context
from kevbench.io.tables.columns import find_column, required_column
from kevbench.io.tables.files import is_fits, read_table

PATH = "path"


def listed_files(table: pd.DataFrame, folder: Path) -> Iterator[Path]:
    for place, cell in required_column(table, PATH).astype("str").fillna("").items():
        path = (folder / Path(cell.strip().replace("\\", "/")).expanduser()).resolve()
        if not path.is_file():
            raise InputError(f"'{cell}' in {table.index.name} {place} is no file. Paths start from {folder}.")
        yield path


def expanded(paths: Sequence[Path]) -> list[Path]:
    """With each list replaced by the files that it names."""
    files: list[Path] = []
    for path in paths:
        table = pd.DataFrame()
        # If it is no table at all, its own reader will say what is wrong.
        with suppress(InputError):
            table = table if is_fits(path) else read_table(path, [PATH])
        with error_context(path):
            files += [path] if find_column(table, PATH) is None else listed_files(table, path.parent)
    return files
