"""What several commands share: their options, and how they print."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kevbench.errors import InputError

Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where methods that can use a GPU run.")]
Results = Annotated[Path, typer.Argument(metavar="[DIR]", help="A folder of results.")]
Trials = Annotated[int | None, typer.Option(help="Optuna trials for each fit. 0 uses the method's defaults.")]
Task = Annotated[str | None, typer.Argument(help="A name or a TOML file. Or give --data.")]
OutTable = Annotated[Path, typer.Option("--out", "-o", help="The table to write: .csv, .fits, .parquet, ...")]
_OWN = "Your own data"
Data = Annotated[
    Path | None, typer.Option(help="A table, or a list of files in a column 'path'.", rich_help_panel=_OWN)
]
Label = Annotated[str | None, typer.Option(help="The column of the class.", rich_help_panel=_OWN)]
Group = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN|sky|none", help="What must not be in both training and test.", rich_help_panel=_OWN
    ),
]
Drop = Annotated[
    list[str] | None, typer.Option(help="A column to leave out. Repeatable.", rich_help_panel=_OWN)
]
Keep = Annotated[
    list[str] | None,
    typer.Option(
        help="A column to use as a feature, whatever it looks like. Repeatable.", rich_help_panel=_OWN
    ),
]
_WIDTH_OF_A_LOG = 130


def parsed(assignments: list[str] | None) -> dict[str, str]:
    """Return the settings that these `--set` options give, by name."""
    settings: dict[str, str] = {}
    for assignment in assignments or ():
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set needs KEY=VALUE, as in --set split=random, not '{assignment}'.")
        if settings.setdefault(name, value) != value:
            raise InputError(
                f"--set gives '{name}' two values. To compare both, use an experiment's [sweep]."
            )
    return settings


def console() -> Console:
    """Return a console on standard output, of a fixed width if that is not a terminal."""
    return Console(width=None if sys.stdout.isatty() else _WIDTH_OF_A_LOG)


def print_pairs(pairs: list[tuple[str, str]]) -> None:
    """Print `pairs` of a heading and its text as two columns."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for pair in pairs:
        table.add_row(*map(Text, pair))
    console().print(table)
