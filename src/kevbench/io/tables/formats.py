"""Tells a table's format, and lists the tables in a file through astropy, pandas and h5py."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kevbench.dtypes import with_text_dtype
from kevbench.errors import InputError
from kevbench.io.tables.text import DECOMPRESSORS, first_lines, text_lines

if TYPE_CHECKING:
    from astropy.table import Table

TEXT = "text"
# How each format's definition has a file begin. The first that fits is taken.
_OPENINGS = {
    "ECSV": r"\A# %ECSV",
    "VOTable": r"\A\s*<[\s\S]*<(\w+:)?VOTABLE\b",
    "TDAT": r"(?i)^<HEADER>\s*$",
    "CDS": r"(?i)^Byte-by-byte Description",
    "IPAC": (
        r"\A(\\.*\n| *\n)*\|.*\| *\n"
        r"((\|[ -]*(?i:char|date|double|float|int|integer|long|real|[cdfilr])[ -]*)+\| *$"
        r"|(\|.*\| *\n){0,3}[^|\n]*[^|\s][^|\n]*$)"
    ),
    "RDB": r"\A( *(#.*)?\n)*[^#\n].*\n( *(#.*)?\n)*\d*[NS](\t\d*[NS])+ *$",
    "SExtractor": r"\A# +1 +[A-Z][A-Z\d_]+\b.*\n(# +\d+ +[A-Z].*\n)+\s*([-+.\d]|\Z)",
    "DAOPHOT": r"^#N .*\n#U .*\n#F ",
    "HTML": r"(?i)\A\s*<(!doctype html|html|table)\b",
    "LaTeX": r"^\s*\\begin\{(tabular|deluxetable|longtable)",
    "MESA": r"\A +1 +2 +3 [ \d]+\n +(version_number|model_number) ",
}
_REFUSED = ("HTML", "LaTeX", "MESA")
_BY_ENDING = {
    **dict.fromkeys((".fit", ".fits"), "FITS"),
    **dict.fromkeys((".h5", ".hdf5"), "HDF5"),
    **dict.fromkeys((".vot", ".votable", ".xml"), "VOTable"),
    **dict.fromkeys((".xlsx", ".xlsm"), "Excel"),
    ".ecsv": "ECSV",
    ".parquet": "Parquet",
}
_TITLE_ROWS = 50


@dataclass(frozen=True)
class StoredTable:
    """One of the tables in a file."""

    number: int
    """Counted from 1. In FITS it is the extension's number, so images count too."""
    name: str
    columns: Sequence[str]
    rows: int
    load: Callable[[], "Table | pd.DataFrame | Path"]
    """Gives the table, or for a spreadsheet a CSV file of it, whose header is still to be found."""


def ending(path: Path) -> str:
    """The file's suffix in lower case, looking past that of a compression."""
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in DECOMPRESSORS else name.suffix


def table_format(path: Path) -> str:
    """The name of the format of a file that does not begin as FITS does, or `TEXT` for separated values."""
    import h5py

    if ending(path) in (".xls", ".ods"):
        raise InputError(f"{path} is a kind of spreadsheet that is not read. Save it as .xlsx or as CSV.")
    if ending(path) in (".z", ".zip"):
        raise InputError(f"{path} is compressed in a way that is not read. Unpack it first.")
    if ending(path) in _BY_ENDING:
        return _BY_ENDING[ending(path)]
    if h5py.is_hdf5(path):
        return "HDF5"
    if re.fullmatch(r"ReadMe\d*", path.name):
        raise InputError(f"{path} only describes tables. Give the data file that lies beside it.")
    if describing_readme(path):
        return "CDS"
    # CDS cuts a long table.dat into table.dat.00, table.dat.01 and so on, which astropy joins.
    whole = path.with_name(re.sub(r"(?<=.)\.\d{2,3}(\.gz)?$", "", path.name))
    if describing_readme(whole):
        raise InputError(
            f"{path} is one part of a CDS table. Give {whole.name} as the file, to read all parts."
        )
    head = "".join(first_lines(path))
    found = next((name for name, opening in _OPENINGS.items() if re.search(opening, head, re.M)), TEXT)
    if found in _REFUSED:
        raise InputError(f"{path} is a table in {found} format, which is not read. Save it as CSV or ECSV.")
    return found


def describing_readme(path: Path) -> Path | None:
    """The CDS ReadMe beside a data file that describes its columns, if there is one."""
    if ending(path) in (".csv", ".tsv"):
        return None
    name = path.name.removesuffix(".gz")
    for readme in sorted(filter(Path.is_file, path.parent.glob("ReadMe*"))):
        text = readme.read_text("utf-8", errors="replace")
        patterns = " ".join(re.findall(r"(?im)^Byte-by-byte Description of file: (.+)$", text))
        if any(fnmatch(name, pattern) for pattern in patterns.replace(",", " ").split()):
            return readme
    return None


@contextmanager
def stored_tables(path: Path, file_format: str) -> Iterator[list[StoredTable]]:
    """The tables in a file of any format but `TEXT`. They can be loaded until the block ends."""
    if file_format in CONTAINERS:
        with CONTAINERS[file_format](path) as tables:
            yield tables
    else:
        table = _parquet(path) if file_format == "Parquet" else _astropy_text(path, file_format)
        yield [StoredTable(1, "", list(table.columns), len(table), lambda: table)]


def _parquet(path: Path) -> pd.DataFrame:
    table = with_text_dtype(pd.read_parquet(path))
    # pandas stores attrs in the file, and this one was about the text that the table first came from.
    table.attrs.pop("dropped", None)
    return table.reset_index(drop=table.index.names == [None])


def _astropy_text(path: Path, file_format: str) -> "Table":
    from astropy.io import ascii

    if file_format == "CDS" and (readme := describing_readme(path)):
        table = ascii.read(str(path), format="cds", readme=str(readme), guess=False)
    else:
        lines = [line.removesuffix("\n") for line in text_lines(path)]
        if file_format == "RDB":
            # astropy would pass over a row of empty cells.
            lines = [f'""{line}' if re.fullmatch(r"\t+", line) else line for line in lines]
        table = ascii.read(lines, format=file_format.lower(), guess=False)
    # astropy makes a row of each empty line at the end of a CDS table.
    while file_format == "CDS" and len(table) and all(cell is np.ma.masked for cell in table[-1]):
        table = table[:-1]
    return table


@contextmanager
def _fits_tables(path: Path) -> Iterator[list[StoredTable]]:
    from astropy.io import fits
    from astropy.table import Table

    with fits.open(path) as hdus:
        yield [
            StoredTable(
                number,
                hdu.name,
                hdu.columns.names,
                hdu.header["NAXIS2"],
                partial(Table.read, path, format="fits", hdu=number),
            )
            for number, hdu in enumerate(hdus)
            if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
        ]


@contextmanager
def _votable_tables(path: Path) -> Iterator[list[StoredTable]]:
    from astropy.io import votable

    yield [
        StoredTable(
            number,
            table.name or "",
            [field.name for field in table.fields],
            len(table.array),
            partial(table.to_table, use_names_over_ids=True),
        )
        for number, table in enumerate(votable.parse(str(path)).iter_tables(), 1)
    ]


@contextmanager
def _hdf5_tables(path: Path) -> Iterator[list[StoredTable]]:
    """A table is a dataset of records, or a group with one dataset for each column."""
    import h5py
    from astropy.table import Table

    tables: list[StoredTable] = []

    def add(name: str, item: Any) -> None:
        number = len(tables) + 1
        if "pandas_type" in item.attrs:
            raise InputError("it is in pandas' own layout, which may hold pickles. Save it with to_parquet.")
        if isinstance(item, h5py.Dataset) and item.dtype.names and item.ndim == 1:
            load = partial(Table.read, file, format="hdf5", path=name)
            tables.append(StoredTable(number, name, item.dtype.names, len(item), load))
        elif isinstance(item, h5py.Group) and len(columns := _hdf5_columns(item)) > 1:
            rows = len(next(iter(columns.values())))
            tables.append(
                StoredTable(
                    number, name, list(columns), rows, lambda: Table({n: c[()] for n, c in columns.items()})
                )
            )

    with h5py.File(path) as file:
        add("", file)
        file.visititems(add)
        yield tables


def _hdf5_columns(group: Any) -> dict[str, Any]:
    """The group's plain datasets of the commonest length."""
    arrays = {
        name: item
        for name, item in group.items()
        if getattr(item, "shape", None) and not item.dtype.names and "__table_column_meta__" not in name
    }
    lengths = Counter(map(len, arrays.values()))
    usual = max(lengths, key=lambda length: (lengths[length], length), default=0)
    return {name: item for name, item in arrays.items() if len(item) == usual}


@contextmanager
def _excel_sheets(path: Path) -> Iterator[list[StoredTable]]:
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    # pandas.read_excel would turn a cell such as #DIV/0! into a gap without a word.
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = {sheet.title: _sheet_cells(sheet) for sheet in book.worksheets}
    with tempfile.TemporaryDirectory() as folder:

        def as_csv(sheet: pd.DataFrame) -> Path:
            file = Path(folder, "sheet.csv")
            sheet.to_csv(file, header=False, index=False)
            return file

        yield [
            StoredTable(
                number,
                name,
                [str(cell) for cell in sheet[:_TITLE_ROWS].to_numpy().flat],
                len(sheet) - 1,
                partial(as_csv, sheet),
            )
            for number, (name, sheet) in enumerate(sheets.items(), 1)
            if not sheet.empty
        ]


def _sheet_cells(sheet: Any) -> pd.DataFrame:
    """Down to the last row with a value. Formatting may reach far below it."""
    sheet.reset_dimensions()
    rows = list(sheet.values)
    while rows and all(cell is None for cell in rows[-1]):
        rows.pop()
    return pd.DataFrame(list(zip_longest(*rows)), dtype=object).T


CONTAINERS = {"FITS": _fits_tables, "VOTable": _votable_tables, "HDF5": _hdf5_tables, "Excel": _excel_sheets}
"""The formats that may hold several tables."""
