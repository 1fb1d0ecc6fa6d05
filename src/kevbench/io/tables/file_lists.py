"""Tables that list other files in a column `path`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from kevbench.dtypes import TEXT_DTYPE
from kevbench.errors import InputError, error_context
from kevbench.io.tables.columns import find_column, required_column
from kevbench.io.tables.files import is_fits, read_table, split_selection

PATH = "path"


def listed_files(table: pd.DataFrame, folder: Path) -> Iterator[Path]:
    """The file that each row names, with relative paths taken from `folder`."""
    for place, cell in required_column(table, PATH).astype(TEXT_DTYPE).fillna("").items():
        path = (folder / Path(cell.strip().replace("\\", "/")).expanduser()).resolve()
        if not split_selection(path)[0].is_file():
            raise InputError(f"'{cell}' in {table.index.name} {place} is no file. Paths start from {folder}.")
        yield path


def expanded(paths: Sequence[Path]) -> list[Path]:
    """The paths, with each list of files replaced by the files that it names."""
    files: list[Path] = []
    for path in paths:
        table = pd.DataFrame()
        # If it is no table at all, its own reader will say what is wrong.
        with suppress(InputError):
            table = table if is_fits(path) else read_table(path, [PATH])
        with error_context(path):
            folder = split_selection(path)[0].parent
            files += [path] if find_column(table, PATH) is None else listed_files(table, folder)
    return files
