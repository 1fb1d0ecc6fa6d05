"""Reads tables as people save them, and writes them for spreadsheets and TOPCAT."""

import gzip
import re
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kevbench.errors import InputError
from kevbench.io.atomic import replacing
from kevbench.io.tables.passthrough import typed
from kevbench.io.tables.text import read_text_table

if TYPE_CHECKING:
    from astropy.table import Table

MAX_FILE_BYTES = 4 * 2**30
_ASTROPY_FORMATS = {
    ".ecsv": "ascii.ecsv",
    ".fit": "fits",
    ".fits": "fits",
    ".vot": "votable",
    ".votable": "votable",
    ".xml": "votable",
}
_GZIP_START = b"\x1f\x8b"
_WRITTEN = (".csv", ".tsv", ".parquet", *_ASTROPY_FORMATS)
# Numbers, angles and dashes may start with a sign too, and can do no harm.
_FORMULA = r"(?!-+$|[+-]?(\d[\d.,:\sdms°'\"]*|\.\d+)?([eE][+-]?\d+)?$)[=+\-@\t\r]"
_MAYBE_FORMULA = r"(?s)[=+@\t\r]|-.*[^\d.]"


def read_table(
    path: Path,
    expected: Sequence[str] = (),
    may_lack_header: bool = False,
    may_be_empty: bool = False,
    keep_blank_rows: bool = False,
) -> pd.DataFrame:
    """The table in a text, ECSV, FITS, VOTable or Parquet file.

    Cells of a text file stay text, so that identifiers keep their zeros; `columns.numbers` converts them.
    `expected` column names help to find the header below a title. The index says where each row came from.
    A reader for `predict` passes `keep_blank_rows`, so that its output has one row for each row given.
    """
    suffix = ".fits" if is_fits(path) else ending(path)
    if suffix in (".xls", ".xlsx", ".ods"):
        raise InputError(f"{path} is a spreadsheet. Save the sheet as CSV.")
    if suffix == ".parquet" or suffix in _ASTROPY_FORMATS:
        table = _read_typed(path, suffix)
        table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    else:
        table = read_text_table(path, expected, may_lack_header, keep_blank_rows)
    if table.empty and not may_be_empty:
        raise InputError(f"{path} has no rows of data.")
    return table


def is_fits(path: Path) -> bool:
    """By its content, since the missions end their files' names in many ways, or not at all."""
    check_size(path)
    try:
        with path.open("rb") as file:
            is_gzipped = file.read(2) == _GZIP_START
        with gzip.open(path) if is_gzipped else path.open("rb") as file:
            return file.read(9) == b"SIMPLE  ="
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}; it may be cut short: {error}") from None


def ending(path: Path) -> str:
    """In lower case, and looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_size(path: Path, may_be_huge: bool = False) -> None:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES and not may_be_huge:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**30} GiB. Split it into parts.")


def as_frame(data: object) -> pd.DataFrame:
    """A DataFrame, an astropy Table or an array of records, as a new DataFrame that pandas and Arrow can use.

    Numbers take this machine's byte order, which those of FITS lack, and bytes become text. The index and
    `attrs` are kept. Anything else raises `InputError`.
    """
    from astropy.table import Table

    if isinstance(data, np.ndarray) and data.dtype.names:
        data = Table(data)
    if isinstance(data, Table):
        data = from_astropy(data)
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"A table must be a file, a DataFrame or an astropy Table, not a {type(data).__name__}."
        )
    columns = {place: _plain_column(column) for place, (_, column) in enumerate(data.items())}
    frame = pd.DataFrame(columns, pd.RangeIndex(len(data))).set_axis(data.columns, axis=1)
    frame.index = data.index
    frame.attrs = data.attrs.copy()
    return frame


def _plain_column(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, np.dtype):
        return column.reset_index(drop=True)
    if column.dtype.kind not in "OS":
        return pd.Series(_native(column.to_numpy()))
    return pd.Series([_plain_cell(cell) for cell in column], dtype=object).infer_objects()


def _plain_cell(cell: object) -> object:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").rstrip()
    return _native(cell) if isinstance(cell, np.ndarray) else cell


def _native(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def from_astropy(table: "Table") -> pd.DataFrame:
    """A column of vectors becomes one of arrays, and units, descriptions and UCDs go to `attrs`."""
    table = table.copy(copy_data=False)
    table.convert_bytestring_to_unicode()
    result = table[[name for name in table.colnames if table[name].ndim == 1]].to_pandas(index=False)
    for place, name in enumerate(table.colnames):
        if table[name].ndim > 1:
            result.insert(place, name, list(_native(np.asarray(table[name]))))
    units = {name: getattr(table[name], "unit", None) for name in table.colnames}
    result.attrs["units"] = {name: str(unit) for name, unit in units.items() if unit is not None}
    result.attrs["about"] = {
        name: (
            column.info.description,
            column.info.meta["ucd"] if "ucd" in (column.info.meta or ()) else None,
        )
        for name, column in table.columns.items()
    }
    return result


def check_writable(path: Path, inputs: Sequence[Path]) -> None:
    if path.resolve() in (each.resolve() for each in inputs):
        raise InputError(f"{path} is one of the input files. Write to another.")
    if path.suffix.lower() not in _WRITTEN:
        raise InputError(
            f"Cannot tell which format {path} should have. End it in one of: {', '.join(_WRITTEN)}."
        )


def write_table(table: pd.DataFrame, path: Path) -> None:
    """In the format that the file's ending names."""
    suffix = path.suffix.lower()
    with replacing(path) as temporary:
        try:
            if suffix in _ASTROPY_FORMATS:
                _write_with_astropy(typed(table), temporary, _ASTROPY_FORMATS[suffix])
            elif suffix == ".parquet":
                typed(table).to_parquet(temporary, index=False)
            else:
                temporary.write_text(csv_text(table, "\t" if suffix == ".tsv" else ","), "utf-8", newline="")
        except (ValueError, TypeError) as error:
            raise InputError(f"This table cannot be written as {suffix} ({error}). Use .csv.") from None


def csv_text(table: pd.DataFrame, separator: str = ",") -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""

    def defused(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell

    safe = table.rename(columns=defused)
    for place, (_, column) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(column) and column.astype("str").str.match(_MAYBE_FORMULA).any():
            safe.isetitem(place, column.map(defused))
    return str(safe.to_csv(index=False, sep=separator, lineterminator="\n"))


def _read_typed(path: Path, suffix: str) -> pd.DataFrame:
    try:
        if suffix == ".parquet":
            table = pd.read_parquet(path)
            return table.reset_index(drop=table.index.names == [None])
        from astropy.table import Table
        from astropy.utils.exceptions import AstropyWarning

        options = {"use_names_over_ids": True} if _ASTROPY_FORMATS[suffix] == "votable" else {}
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            return from_astropy(Table.read(path, format=_ASTROPY_FORMATS[suffix], **options))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path} as a {suffix} table: {error}") from None


def _write_with_astropy(table: pd.DataFrame, path: Path, file_format: str) -> None:
    from astropy.table import Table
    from astropy.utils.exceptions import AstropyWarning

    if table.columns.has_duplicates:
        raise ValueError("two columns have one name")
    vectors = [name for name in table if len(table) and isinstance(table[name].iloc[0], np.ndarray)]
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        converted = Table.from_pandas(table.drop(columns=vectors))
        for name in vectors:
            converted.add_column(np.stack(table[name].tolist()), table.columns.get_loc(name), name)
        for name, unit in table.attrs.get("units", {}).items():
            if name in converted.colnames:
                converted[name].unit = unit
        for name, (description, ucd) in table.attrs.get("about", {}).items():
            if name in converted.colnames:
                converted[name].description, converted[name].meta = description, {"ucd": ucd} if ucd else {}
        converted.write(path, format=file_format)
