"""The command line: parse, call the Python API, print."""

import signal
import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

import kevbench
from kevbench.errors import InputError

app = typer.Typer(
    help=kevbench.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where methods that can use a GPU run.")]
Results = Annotated[Path, typer.Argument(metavar="[DIR]", help="A results folder.")]
Trials = Annotated[int | None, typer.Option(help="Optuna trials for each fit. 0 uses the method's defaults.")]
_WIDTH_OF_A_LOG = 120


class Format(StrEnum):
    MD = "md"
    CSV = "csv"


@app.command()
def run(
    experiment: Annotated[str | None, typer.Argument(help="A name or a TOML file. Default: quick.")] = None,
    task: Annotated[list[str] | None, typer.Option(help="A name or a TOML file. Repeatable.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="A name or a TOML file. Repeatable.")] = None,
    settings: Settings = None,
    trials: Trials = None,
    seed: Annotated[int | None, typer.Option(help="For tuning and the methods. Folds never change.")] = None,
    jobs: Annotated[int | None, typer.Option(help="How many cores to use. Default: all.")] = None,
    device: Device = "auto",
    timeout: Annotated[float | None, typer.Option(help="Seconds after which a cell fails.")] = None,
    out: Annotated[Path, typer.Option(help="The results folder.")] = Path("results"),
) -> None:
    """Tune and score methods on tasks. A rerun does only what changed."""
    board = kevbench.run(
        experiment,
        tasks=task or (),
        methods=method or (),
        settings=_parsed(settings),
        trials=trials,
        seed=seed,
        jobs=jobs,
        device=device,
        timeout=timeout,
        out=out,
    )
    _console().print(board)
    print(f"\nSaved in {out}. To compare the runs: kevbench ui {out}", file=sys.stderr)
    if board.failed:
        raise typer.Exit(1)


@app.command("list")
def list_builtins() -> None:
    """List the built-in tasks, methods and experiments."""
    for noun, specs in kevbench.catalogue().items():
        _console().print(Text(f"{noun}s", style="bold"))
        _print_pairs([(f"  {spec.name}", spec.description) for spec in specs])


@app.command()
def show(name: Annotated[str, typer.Argument(help="A name or a TOML file.")]) -> None:
    """Show a task's data card, a method's search space or an experiment."""
    _print_pairs(kevbench.show(name))


@app.command()
def fit(
    task: Annotated[str, typer.Argument(help="A name or a TOML file.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The model folder to write.")],
    method: Annotated[str | None, typer.Option(help="Default: the task's recommended method.")] = None,
    settings: Settings = None,
    trials: Trials = None,
    seed: int = 0,
    device: Device = "auto",
) -> None:
    """Fit a model to all of a task's samples."""
    card = kevbench.fit(
        task, out, method=method, settings=_parsed(settings), trials=trials, seed=seed, device=device
    )
    print(f"Saved {card.method} for {card.task}{' (simulated)' if card.simulated else ''} in {out}")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A folder written by fit.")],
    files: Annotated[list[Path], typer.Argument(help="Your data.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The table to write: .csv, .fits, .vot, ...")],
    settings: Settings = None,
    trust: Annotated[
        list[str] | None, typer.Option(help="The TOML of your own method or task, or a type.")
    ] = None,
) -> None:
    """Apply a model to your files."""
    prediction = kevbench.predict(model, files, out, settings=_parsed(settings), trust=trust or ())
    print(*prediction.notes, f"Wrote {len(prediction.table)} rows to {out}", sep="\n")


@app.command("bin")
def bin_events(
    file: Annotated[Path, typer.Argument(help="An event file.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The table to write: .csv, .fits, ...")],
    bin_s: Annotated[float, typer.Option(help="The width of a bin in seconds.")] = 1.0,
    weight: Literal["counts", "energy"] = "counts",
    band: Annotated[list[str] | None, typer.Option(metavar="LOW-HIGH", help="In keV. Repeatable.")] = None,
    radius_arcsec: Annotated[float | None, typer.Option(help="Of the source region.")] = None,
    ra: Annotated[float | None, typer.Option(help="In degrees. Default: the file's target.")] = None,
    dec: float | None = None,
) -> None:
    """Bin an event file into a light curve."""
    from kevbench.io.tables import check_writable, write_table

    check_writable(out, [file])
    try:
        bands = [(float(low), float(high)) for low, high in (each.split("-") for each in band or ())]
    except ValueError:
        raise InputError("--band needs two energies in keV, as in --band 3-10.") from None
    curve = kevbench.bin_events(
        file, bin_s, weight=weight, bands_kev=bands, radius_arcsec=radius_arcsec, ra=ra, dec=dec
    )
    write_table(curve, out)
    print(*curve.attrs["notes"], f"Wrote {len(curve)} bins to {out}", sep="\n")


@app.command()
def leaderboard(
    results: Results = Path("results"),
    output_format: Annotated[
        Format | None, typer.Option("--format", help="Default: a terminal table.")
    ] = None,
) -> None:
    """Score and rank everything in a results folder."""
    board = kevbench.leaderboard(results)
    if output_format is None:
        _console().print(board)
    else:
        print(board.csv() if output_format is Format.CSV else board.markdown(), end="")


@app.command()
def suspects(
    task: Annotated[str, typer.Argument(help="A classification task that has been run.")],
    results: Results = Path("results"),
    method: Annotated[str | None, typer.Option(help="Default: the one with the lowest log loss.")] = None,
    settings: Annotated[str, typer.Option(help="As on the leaderboard, if not the defaults.")] = "",
) -> None:
    """Print, as CSV, the samples whose given label is probably wrong or ambiguous."""
    from kevbench.io.tables import csv_text

    table = kevbench.suspects(task, results, method=method, settings=settings)
    print(csv_text(table[table["verdict"] != "fine"].round(4)), end="")


@app.command()
def ui(
    results: Results = Path("results"),
    port: Annotated[int | None, typer.Option(help="Default: 5000, or any free one.")] = None,
) -> None:
    """Serve the MLflow UI on this machine only, and print links into it."""
    print("Starting MLflow. Stop it with Ctrl-C.", file=sys.stderr)
    with kevbench.ui(results, port) as links:
        print("\n".join(f"{title}:\n  {link}" for title, link in links.items()), flush=True)
        while True:
            time.sleep(3600)


def main() -> None:
    # Being terminated then stops the workers and the server, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="kevbench")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def _parsed(assignments: list[str] | None) -> dict[str, str]:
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


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _WIDTH_OF_A_LOG)


def _print_pairs(pairs: list[tuple[str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for pair in pairs:
        table.add_row(*map(Text, pair))
    _console().print(table)
