"""Finds the header and the separator of a text table, then splits it into cells."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from kevbench.errors import InputError
from kevbench.io.columns import is_numbers, name_key

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ("\t", ";", ",", "|", " ")
_LINES_SEARCHED = 500
_QDP_SYNTAX = re.compile(r"^(!|READ [ST]ERR|(NO\s+)+$)")


def read_text_table(path: Path, expected: Sequence[str], may_lack_header: bool) -> pd.DataFrame:
    """Cells as stripped text, indexed by line number. Titles, comments and empty rows are passed over.

    Where a header may be lacking and the first row is numbers, the columns are numbered from 0.
    """
    lines = _read_lines(path)
    try:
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
        rows = dict(_rows(lines, start + bool(units), separator, header))
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}. Check its quotation marks.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    index = pd.Index(rows, name="line")
    table = pd.DataFrame(list(rows.values()), index=index, columns=header, dtype="str")
    # Spreadsheets leave columns with neither a name nor a value.
    table = table.loc[:, [bool(name) or table.iloc[:, i].ne("").any() for i, name in enumerate(header)]]
    table.attrs["units"] = {name: unit for name, unit in units.items() if unit and not _is_rule(unit, " ", 1)}
    return table.set_axis(pd.RangeIndex(table.shape[1]), axis=1) if lacks_header else table


def _read_lines(path: Path) -> list[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return [_QDP_SYNTAX.sub(r"# \g<0>", line) for line in file]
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


def _find_header(lines: Sequence[str], expected: Sequence[str]) -> tuple[str, int]:
    """The separator, and the line, that give the most expected names at the width of the data."""
    wanted = {name_key(name) for name in expected}
    candidates = []
    for separator in _SEPARATORS:
        rows = {i: cells for i, line in enumerate(lines) if any(cells := _cells(line, separator))}
        widths = Counter(len(cells) for i, cells in rows.items() if not lines[i].startswith("#"))
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        for i, cells in rows.items():
            is_remark = lines[i].startswith("#") and len(cells) != usual
            names = 0 if is_remark else len(wanted.intersection(map(name_key, cells)))
            looks_right = len(cells) == usual > 1 and not lines[i].startswith("#")
            candidates.append(
                ((names, looks_right, looks_right and 2 * cells.count("") < usual), separator, i)
            )
    if not candidates:
        raise InputError("the file is empty.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _rows(lines: list[str], start: int, separator: str, header: list[str]) -> Iterator[tuple[int, list[str]]]:
    width = len(header)
    named = max(i for i, name in enumerate(header, 1) if name)
    reader = _split(lines[start:], separator)
    for row in reader:
        cells = [cell.strip() for cell in row]
        # In a column of identifiers '#12' is a value; a comment does not have the table's width.
        is_comment = (
            bool(cells) and cells[0].startswith("#") and (len(cells) != width or cells[0][:2].strip() == "#")
        )
        if is_comment or cells == header or not "".join(cells).strip("-=:"):
            continue
        number = start + reader.line_num
        if len(cells) < named or any(cells[width:]):
            raise InputError(
                f"line {number} has {len(cells)} values, but the header has {width} names. "
                "Mend that line, or start it with # if it is a note."
            )
        yield number, cells[:width] + [""] * (width - len(cells))
