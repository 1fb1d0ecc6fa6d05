"""The leaderboard as a data frame, CSV, Markdown and terminal tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from kevbench.io.atomic import write_text
from kevbench.io.tables.files import csv_text
from kevbench.reporting.latex import latex
from kevbench.reporting.sections import Section, Table, best_list_sections, section
from kevbench.reporting.standings import Board, Result
from kevbench.store.records import Entry

COLUMNS = ("task", "settings", "method", "metric", "value", "low", "high")
# An underscore inside a word is plain text in Markdown, and escaping it would only hinder reading.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-]")

ScoreRow = tuple[str, float, float | None, float | None]


@dataclass(frozen=True, repr=False)
class Leaderboard:
    boards: list[Board]
    failed: Sequence[Entry] = ()
    """Entries with a failed cell: from `run`, among those that it was asked for."""
    layout: Sequence[Section] = ()
    """If empty, a section for each board."""

    @property
    def scores(self) -> pd.DataFrame:
        """One row a metric. A method with a failed cell has no scores, only the row `failed_cells`."""
        rows = []
        for board in self.boards:
            variant = (board.task.name, board.settings_text)
            rows += [(*variant, r.entry.method, *row) for r in board.results for row in score_rows(r)]
            if board.task.caveat:
                mark = (f"caveat/{board.task.caveat}", 1, None, None)
                rows += [(*variant, result.entry.method, *mark) for result in board.results]
            rows += [(*variant, e.method, "failed_cells", len(e.failures), None, None) for e in board.failed]
        return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[-3:], float))

    def csv(self) -> str:
        return csv_text(self.scores)

    def markdown(self) -> str:
        blocks = ["# Leaderboard"]
        for part in self.sections():
            blocks += [f"{'#' * part.level} {_escaped(part.title)}", *map(_markdown_table, part.tables)]
            blocks.append("\n".join(f"- {_escaped(note)}" for note in part.notes))
        return "\n\n".join(filter(None, blocks)) + "\n"

    def latex(self) -> str:
        return latex(self.sections())

    def save(self, folder: Path) -> None:
        write_text(folder / "scores.csv", self.csv())
        write_text(folder / "leaderboard.md", self.markdown())

    def __rich_console__(self, console: Console, options: object) -> Iterator[RenderableType]:
        for part in self.sections():
            yield Text(f"\n{part.title}", style="bold")
            yield from (_rich_table(table.fitted(console.width)) for table in part.tables)
            yield from (Text(note, style="dim") for note in part.notes)

    def sections(self) -> Sequence[Section]:
        return self.layout or [*map(section, self.boards), *best_list_sections(self.boards)]

    def __repr__(self) -> str:
        return self.markdown()

    _repr_markdown_ = markdown


def score_rows(result: Result) -> Iterator[ScoreRow]:
    for metric, estimate in result.estimates.items():
        yield metric, estimate.value, estimate.low, estimate.high
    for metric, cost in result.costs.items():
        yield metric, cost, None, None
    for group, scores in result.uncertainty.by_group().items():
        for metric, value in scores.items():
            yield f"{metric}/{group}", value, None, None


def _escaped(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_table(table: Table) -> str:
    lines = [[_escaped(cell) for cell in row] for row in (table.header, *table.rows)]
    lines.insert(1, [":--", *[":--" if table.is_prose else "--:"] * (len(table.header) - 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _rich_table(table: Table) -> RichTable:
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(table.header):
        shown.add_column(Text(name), justify="right" if place else "left", overflow="fold")
    for row in table.rows:
        shown.add_row(*map(Text, row))
    return shown
