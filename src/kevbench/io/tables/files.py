"""Reads tables as people save them, and writes them for spreadsheets and TOPCAT."""

import gzip
import os
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kevbench.dtypes import TEXT_DTYPE, with_text_dtype
from kevbench.errors import InputError, error_context
from kevbench.io.atomic import replacing
from kevbench.io.tables.columns import counted, name_key
from kevbench.io.tables.formats import (
    CONTAINERS,
    TEXT,
    StoredTable,
    describing_readme,
    stored_tables,
    table_format,
)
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
    """Reads the table in a file of any format that docs/tables.md names.

    Parameters
    ----------
    path
        The file. `FILE[2]` or `FILE[NAME]` picks one of several extensions, sheets or tables.
    expected
        Column names that help to find the header below a title, and the right table among several.
    may_lack_header
        If the first row of a text table is numbers, number the columns from 0 instead of refusing it.
    may_be_empty
        Accept a table with no rows.
    keep_blank_rows
        Keep the rows of a text table that have no values. A reader for `predict` needs this, since the
        output has one row for each row given.

    Returns
    -------
    DataFrame
        Cells of text tables and spreadsheets stay text, so that identifiers keep their zeros;
        `columns.numbers` converts them. The index says which line or row each came from. `attrs` has the
        `format`, any `units`, and `notes` for the user on what was chosen or passed over.
    """
    file, selection = split_selection(path)
    file_format = _format_of(file)
    read_text = partial(
        read_text_table, expected=expected, may_lack_header=may_lack_header, keep_blank_rows=keep_blank_rows
    )
    notes = []
    if file_format == TEXT:
        if selection is not None:
            raise InputError(f"{file} is text and holds one table. Leave out [{selection}].")
        table = read_text(file)
    else:
        with _opened(file, file_format) as tables:
            chosen = _choose(tables, selection, expected, file)
            content = chosen.load()
            if isinstance(content, Path):
                table = _read_sheet(content, read_text)
            else:
                table = content if isinstance(content, pd.DataFrame) else from_astropy(content)
                table.index = pd.RangeIndex(1, len(table) + 1, name="row")
        if len(tables) > 1 and selection is None:
            notes.append(f"Of the {len(tables)} tables in the file, read {_described(chosen, file)}.")
    if table.empty and not may_be_empty:
        raise InputError(f"{path} has no rows of data.")
    if dropped := [
        f"{reason} ({count:,})" for reason, count in table.attrs.get("dropped", {}).items() if count
    ]:
        notes.append(f"Passed over {', '.join(dropped)}.")
    table.attrs |= {"format": file_format, "notes": notes}
    return table


def split_selection(path: Path) -> tuple[Path, str | None]:
    """The file in `FILE[2]` or `FILE[NAME]`, and what is in the brackets, or None if there are none."""
    found = re.fullmatch(r"(.+)\[([^\[\]]+)\]", str(path))
    if found is None or path.exists():
        return path, None
    return Path(found[1]), found[2].replace(os.sep, "/")


def list_tables(file: Path) -> dict[int, tuple[int, str]]:
    """The rows and a description of each table in a file, by number. Empty if the format holds only one."""
    if (file_format := _format_of(file)) not in CONTAINERS:
        return {}
    with _opened(file, file_format) as tables:
        return {table.number: (table.rows, _described(table, file)) for table in tables}


def _format_of(file: Path) -> str:
    if not file.exists() and describing_readme(file) and any(file.parent.glob(f"{file.name}.[0-9]*")):
        return "CDS"
    return "FITS" if is_fits(file) else table_format(file)


@contextmanager
def _opened(file: Path, file_format: str) -> Iterator[list[StoredTable]]:
    from astropy.utils.exceptions import AstropyWarning

    try:
        with error_context(file), warnings.catch_warnings(action="ignore", category=AstropyWarning):
            warnings.filterwarnings("ignore", module="openpyxl")
            # A later table may be the one that was meant, so a file that is cut short anywhere is refused.
            warnings.filterwarnings("error", "File may have been truncated")
            with stored_tables(file, file_format) as tables:
                yield tables
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The libraries raise errors of many unrelated types for a damaged file.
        cause = " ".join(str(error).split())
        raise InputError(f"Cannot read {file} as a table in {file_format} format: {cause}") from None


def _choose(
    tables: Sequence[StoredTable], selection: str | None, expected: Sequence[str], file: Path
) -> StoredTable:
    """The selected table, or else the only one that has the most of the expected columns."""
    if not tables:
        raise InputError("it holds no table.")
    if selection is None:
        wanted = set(map(name_key, expected))
        scores = [len(wanted.intersection(map(name_key, table.columns))) for table in tables]
        fitting = [table for table, score in zip(tables, scores, strict=True) if score == max(scores)]
    else:
        key = selection.strip(" /").casefold()
        fitting = [table for table in tables if str(table.number) == key]
        fitting = fitting or [table for table in tables if table.name.casefold() == key]
    if len(fitting) == 1:
        return fitting[0]
    fault = "several of its tables could be meant" if fitting else f"it has no table [{selection}]"
    choices = "; ".join(_described(table, file) for table in fitting or tables)
    raise InputError(f"{fault}. Give one of these as the file, in quotes: {choices}.")


def _described(table: StoredTable, file: Path) -> str:
    name = f"{table.name}, " if table.name else ""
    return f"{file.name}[{table.number}] ({name}{counted(table.rows, 'row')})"


def _read_sheet(csv_file: Path, read_text: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    try:
        return read_text(csv_file, separators=[","]).rename_axis("row")
    except InputError as error:
        raise InputError(str(error).removeprefix(f"{csv_file}: ")) from None


def is_fits(path: Path) -> bool:
    """Whether a file begins as FITS does. The missions end their files' names in many ways, or not at all."""
    check_size(path)
    path, _ = split_selection(path)
    try:
        with path.open("rb") as file:
            is_gzipped = file.read(2) == _GZIP_START
        with gzip.open(path) if is_gzipped else path.open("rb") as file:
            return file.read(9) == b"SIMPLE  ="
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}; it may be cut short: {error}") from None


def check_size(path: Path, may_be_huge: bool = False) -> None:
    """Raises `InputError` if the file does not exist, or is too large to be read into memory."""
    path, _ = split_selection(path)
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
    return with_text_dtype(frame)


def _plain_column(column: pd.Series) -> pd.Series:
    if pd.api.types.is_complex_dtype(column):
        raise InputError(
            f"'{column.name}' holds complex numbers. Give its parts a column each, or remove it."
        )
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
    """An astropy Table as a DataFrame. Vectors become arrays; units, descriptions and UCDs go to `attrs`."""
    table = _with_plain_columns(table)
    result = table[[name for name in table.colnames if table[name].ndim == 1]].to_pandas(index=False)
    result = with_text_dtype(result)
    for place, name in enumerate(table.colnames):
        if table[name].ndim > 1:
            result.insert(place, name, list(_native(np.asarray(table[name]))))
        elif isinstance(result[name].array, pd.arrays.IntegerArray):
            # pandas 2 takes masked integers through floats, which rounds long identifiers.
            result[name] = pd.arrays.IntegerArray(_native(np.array(table[name])), np.array(table[name].mask))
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


def _with_plain_columns(table: "Table") -> "Table":
    """A copy in which bytes are text, and a SkyCoord `pos` is `pos.ra` and `pos.dec` in degrees."""
    from astropy.coordinates import SkyCoord
    from astropy.table import Table

    columns = {}
    for name, column in table.columns.items():
        if isinstance(column, SkyCoord):
            columns[f"{name}.ra"] = column.icrs.ra.to("deg")
            columns[f"{name}.dec"] = column.icrs.dec.to("deg")
        elif isinstance(column, np.ndarray) and column.dtype.kind == "S":
            # One at a time, since astropy's conversion fails on a table that holds a Time.
            decoded = table[[name]]
            decoded.convert_bytestring_to_unicode()
            columns[name] = decoded[name]
        else:
            columns[name] = column
    return Table(columns, copy=False)


def check_writable(path: Path, inputs: Sequence[Path]) -> None:
    """Raises `InputError` if `path` is one of the `inputs`, or if its ending names no known format."""
    if path.resolve() in (split_selection(each)[0].resolve() for each in inputs):
        raise InputError(f"{path} is one of the input files. Write to another.")
    if path.suffix.lower() not in _WRITTEN:
        raise InputError(
            f"Cannot tell which format {path} should have. End it in one of: {', '.join(_WRITTEN)}."
        )


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Writes a table, whole or not at all, in the format that the file's ending names."""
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
        if (
            not pd.api.types.is_numeric_dtype(column)
            and column.astype(TEXT_DTYPE).str.match(_MAYBE_FORMULA).any()
        ):
            safe.isetitem(place, column.map(defused))
    return str(safe.to_csv(index=False, sep=separator, lineterminator="\n"))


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
                converted[name].description = description
                converted[name].meta = {"ucd": ucd} if ucd else {}
        converted.write(path, format=file_format)
