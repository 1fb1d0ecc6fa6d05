"""Commands for the public leaderboard."""

from pathlib import Path
from typing import Annotated

import typer

import kevbench
from kevbench.cli.options import (
    OutTable,
    Settings,
    parsed,
)


def export(
    task: Annotated[str, typer.Argument(help="A name or a TOML file.")],
    out: OutTable,
    settings: Settings = None,
) -> None:
    """Write a task's samples and folds, to make predictions outside kevbench."""
    print(f"Wrote {len(kevbench.export(task, out, settings=parsed(settings)))} samples to {out}")


def submit(
    source: Annotated[Path, typer.Argument(help="A results folder, or a table of predictions.")],
    name: Annotated[str, typer.Option(help="The submission's folder.")],
    task: Annotated[list[str] | None, typer.Option(help="Only this task. Repeatable.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Only this method; for a table, its name.")] = None,
    settings: Settings = None,
    into: Annotated[Path, typer.Option(help="The folder of all submissions.")] = Path("submissions"),
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the submission of this name.")
    ] = False,
) -> None:
    """Pack predictions, and how they were made, for the leaderboard."""
    folder = kevbench.submit(
        source,
        name,
        tasks=task or (),
        methods=method or (),
        settings=parsed(settings),
        into=into,
        replace=replace,
    )
    print(f"Wrote {folder}. To check and rank it: kevbench verify {into}")


def verify(
    submissions: Annotated[
        list[Path] | None, typer.Argument(help="Default: all, which also writes the leaderboard's pages.")
    ] = None,
    task: Annotated[list[str] | None, typer.Option(help="Only this task. Repeatable.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Only this method. Repeatable.")] = None,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="Train again. This runs the submitted code.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Fail if one of those pages is stale; write nothing.")
    ] = False,
) -> None:
    """Rescore submissions from their predictions."""
    outcome = kevbench.verify(
        submissions or "submissions", tasks=task or (), methods=method or (), rerun=rerun, check=check
    )
    print(outcome)
    if outcome.rejected:
        raise typer.Exit(1)
