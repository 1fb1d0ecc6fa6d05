"""Reads tables as people save them, and writes CSV that is safe to open in a spreadsheet."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kevbench.errors import InputError
from kevbench.io.text_tables import read_text_table

MAX_FILE_BYTES = 4 * 2**30
_ASTROPY_FORMATS = {
    ".ecsv": "ascii.ecsv",
    ".fit": "fits",
    ".fits": "fits",
    ".vot": "votable",
    ".votable": "votable",
    ".xml": "votable",
}
_FORMULA = re.compile(r"^(?![+-]?[\d.,:\s]*([eE][+-]?\d+)?$)([=+\-@\t\r])")


def read_table(path: Path, expected: Sequence[str] = ()) -> pd.DataFrame:
    """The table in a text, ECSV, FITS, VOTable or Parquet file.

    Cells of a text file stay text, so that identifiers keep their zeros; `columns.numbers` converts them.
    `expected` column names help to find the header below a title. The index says where each row came from.
    """
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**30} GiB. Split it into parts.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".xlsx", ".ods"):
        raise InputError(f"{path} is a spreadsheet. Save the sheet as CSV.")
    if suffix == ".parquet" or suffix in _ASTROPY_FORMATS:
        table = _read_typed(path, suffix)
        table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    else:
        table = read_text_table(path, expected)
    if table.empty:
        raise InputError(f"{path} has no rows of data.")
    return table


def csv_text(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""

    def defuse(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(defuse))
    return str(safe.rename(columns=defuse).to_csv(index=False, lineterminator="\n"))


def _read_typed(path: Path, suffix: str) -> pd.DataFrame:
    try:
        if suffix == ".parquet":
            table = pd.read_parquet(path)
            return table.reset_index(drop=table.index.names == [None])
        return _read_with_astropy(path, _ASTROPY_FORMATS[suffix])
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path} as a {suffix} table: {error}") from None


def _read_with_astropy(path: Path, file_format: str) -> pd.DataFrame:
    from astropy.table import Table
    from astropy.units import UnitsWarning

    options = {"use_names_over_ids": True} if file_format == "votable" else {}
    with warnings.catch_warnings(action="ignore", category=UnitsWarning):
        table = Table.read(path, format=file_format, **options)
    table.convert_bytestring_to_unicode()
    return table[[name for name in table.colnames if table[name].ndim == 1]].to_pandas(index=False)
