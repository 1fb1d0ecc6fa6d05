"""Finds the header and the separator of a text table, then splits it into cells."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from kevbench.errors import InputError, error_context
from kevbench.io.tables.columns import is_numbers, name_key

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ("\t", ";", ",", "|", " ")
_LINES_SEARCHED, _ROWS_PER_CHUNK = 500, 20_000
_MOST_FULL_TITLES = 20
_QDP_SYNTAX = re.compile(r"^(!|READ [ST]ERR|(NO\s+)+$)")


def read_text_table(
    path: Path, expected: Sequence[str], may_lack_header: bool, keep_blank_rows: bool
) -> pd.DataFrame:
    """Cells as stripped text, indexed by line number. Titles, comments and empty rows are passed over.

    Where a header may be lacking and the first row is numbers, the columns are numbered from 0.
    """
    with closing(_lines(path)) as every_line:
        lines = list(islice(every_line, _LINES_SEARCHED + 3))
    try:
        with error_context(path):
            separator, header_index = _find_header(lines[:_LINES_SEARCHED], expected)
            header = _cells(lines[header_index], separator)
            if lacks_header := may_lack_header and is_numbers(pd.Series(header, dtype="str")):
                header = [str(place) if cell else "" for place, cell in enumerate(header)]
            start = header_index + (not lacks_header)
            # VizieR puts a row of units, and one of dashes, below the header.
            has_units = not lacks_header and _is_rule(
                "".join(lines[start + 1 : start + 2]), separator, len(header)
            )
            units = dict(zip(header, _cells(lines[start], separator), strict=False)) if has_units else {}
            if is_numbers(pd.Series(list(units.values()), dtype="str")) and any(units.values()):
                units = {}
            start += bool(units)
            cells = _regular_cells(path, lines, start, separator, len(header))
            table, dropped = _data_rows(
                _any_cells(path, start, separator, header) if cells is None else cells,
                header,
                keep_blank_rows,
            )
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}. Check its quotation marks.") from None
    # Spreadsheets leave columns with neither a name nor a value.
    table = table.loc[:, [bool(name) or table.iloc[:, i].ne("").any() for i, name in enumerate(header)]]
    table.attrs["units"] = {name: unit for name, unit in units.items() if unit and not _is_rule(unit, " ", 1)}
    table.attrs["dropped"] = {"lines above the header": header_index, **dropped}
    return table.set_axis(pd.RangeIndex(table.shape[1]), axis=1) if lacks_header else table


def opened_text(path: Path, mode: str = "rt", **options: Any) -> Any:
    return gzip.open(path, mode, **options) if path.suffix.lower() == ".gz" else path.open(mode, **options)


def _lines(path: Path) -> Generator[str, None, None]:
    try:
        with opened_text(path, encoding="utf-8-sig") as file:
            yield from (f"# {line}" if _QDP_SYNTAX.match(line) else line for line in file)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 CSV.") from None
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def _split(lines: Iterable[str], separator: str) -> "Reader":
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _cells(line: str, separator: str) -> list[str]:
    """One line's cells. A header may be written as a comment."""
    return [cell.strip() for cell in next(_split([line.lstrip("# ")], separator), [])]


def _is_rule(line: str, separator: str, width: int) -> bool:
    cells = _cells(line, separator)
    return len(cells) == width and all(set(cell) == {"-"} for cell in cells)


def _is_number(cell: str) -> bool:
    return cell.lstrip("+-.")[:1].isdigit()


def _find_header(lines: Sequence[str], expected: Sequence[str]) -> tuple[str, int]:
    """The separator, and the line, that give the most expected names at the width of the data."""
    wanted = {name_key(name) for name in expected}
    candidates = []
    for separator in _SEPARATORS:
        rows = {i: cells for i, line in enumerate(lines) if any(cells := _cells(line, separator))}
        widths = Counter(len(cells) for i, cells in rows.items() if not lines[i].startswith("#"))
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        full_lines = 0
        for i, cells in rows.items():
            is_remark = lines[i].startswith("#") and len(cells) != usual
            looks_right = len(cells) == usual > 1 and not lines[i].startswith("#")
            is_full = looks_right and 2 * cells.count("") < usual
            # A value further down, or among numbers, may happen to equal a column's name.
            is_data = (full_lines > _MOST_FULL_TITLES and separator != " ") or 2 * sum(
                map(_is_number, cells)
            ) > len(cells)
            names = (
                0 if is_remark or (is_data and full_lines) else len(wanted.intersection(map(name_key, cells)))
            )
            candidates.append(((names, looks_right, is_full), separator, i))
            full_lines += is_full
    if not candidates:
        raise InputError("the file is empty.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _regular_cells(
    path: Path, head: list[str], start: int, separator: str, width: int
) -> pd.DataFrame | None:
    """Arrow splits a file many times as fast, but only if all its lines are alike."""
    if separator == " " or width == 1 or any(f'{separator} "' in line for line in head):
        return None
    names = list(map(str, range(width)))
    try:
        with opened_text(path, "rb") as file:
            cells = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(skip_rows=start, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            ).to_pandas()
    except (pa.ArrowException, OSError, EOFError):
        return None
    return cells.set_axis(cells.index + start + 1)


def _any_cells(path: Path, start: int, separator: str, header: list[str]) -> pd.DataFrame:
    rows, chunks = _rows(islice(_lines(path), start, None), start, separator, header), []
    while chunk := dict(islice(rows, _ROWS_PER_CHUNK)):
        chunks.append(pd.DataFrame(list(chunk.values()), list(chunk), dtype="str"))
    return pd.concat(chunks) if chunks else pd.DataFrame(columns=range(len(header)), dtype="str")


def _rows(
    lines: Iterable[str], start: int, separator: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    width = len(header)
    named = max(i for i, name in enumerate(header, 1) if name)
    reader = _split(lines, separator)
    for cells in reader:
        number = start + reader.line_num
        if len(cells) != width:
            if cells and cells[0].lstrip().startswith("#"):
                cells = ["#"]
            elif "".join(cells).strip("-=: \t") and (len(cells) < named or "".join(cells[width:]).strip()):
                raise InputError(
                    f"line {number} has {len(cells)} values, but the header has {width} names. "
                    "Mend that line, or start it with # if it is a note."
                )
            cells = cells[:width] + [""] * (width - len(cells))
        yield number, cells


def _data_rows(
    cells: pd.DataFrame, header: list[str], keep_blank_rows: bool
) -> tuple[pd.DataFrame, dict[str, int]]:
    table = pd.DataFrame({place: column.str.strip() for place, (_, column) in enumerate(cells.items())})
    # In a column of identifiers '#12' is a value; a comment that has the table's width starts with '# '.
    is_comment = table[0].str.match(r"#(\s|$)|!")
    odd = table[table[0].str.strip("-=:").isin(["", header[0]])]
    lines = {
        "comments": table.index[is_comment],
        "empty lines": odd.index[odd.apply(lambda column: column.str.strip("-=:") == "").all(axis=1)],
        "repeated headers": odd.index[(odd == header).all(axis=1)],
    }
    if keep_blank_rows:
        lines["empty lines"] = lines["empty lines"].difference(odd.index[odd.eq("").all(axis=1)])
    if any(map(len, lines.values())):
        table = table.drop(index=[number for numbers in lines.values() for number in numbers])
    return table.set_axis(header, axis=1).rename_axis("line"), {
        reason: len(found) for reason, found in lines.items()
    }
