"""Commands for a user's own files."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import kevbench
from kevbench.cli.options import (
    Data,
    Device,
    Drop,
    Group,
    Keep,
    Label,
    OutTable,
    Settings,
    Task,
    Trials,
    parsed,
    print_pairs,
)
from kevbench.errors import InputError
from kevbench.execution.startup import long_lived_imports


def audit(
    task: Task = None,
    data: Data = None,
    label: Label = None,
    group: Group = None,
    drop: Drop = None,
    keep: Keep = None,
    settings: Settings = None,
) -> None:
    """Look for leaks in a task or in your own data. The exit status is 1 if there is one."""
    found = kevbench.audit(
        task, data=data, label=label, group=group, drop=drop or (), keep=keep or (), settings=parsed(settings)
    )
    print(found)
    if found.leaks:
        raise typer.Exit(1)


def inspect(
    file: Annotated[Path, typer.Argument(help="A table, light curve, event file or strain file.")],
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
) -> None:
    """Show what is read from a file."""
    facts = kevbench.inspect(file)
    if as_json:
        print(json.dumps(facts, indent=1))
        return
    columns = (
        f"{column['name']}: "
        + ", ".join(f"{key} {value}" for key, value in column.items() if value and key != "name")
        for column in facts.get("columns", ())
    )
    texts = {
        "columns": "\n".join(line.removesuffix(": ") for line in columns),
        "dropped": "\n".join(f"{reason}: {count}" for reason, count in facts["dropped"].items()) or "nothing",
        "notes": "\n".join(facts.get("notes", ())),
    }
    shown = {
        name: f"{value:.13g}" if isinstance(value, float) else value
        for name, value in (facts | texts).items()
    }
    print_pairs([(name, str(value)) for name, value in shown.items() if value not in ("", None)])


def fit(
    out: Annotated[Path, typer.Option("--out", "-o", help="The model folder to write.")],
    task: Task = None,
    data: Data = None,
    label: Label = None,
    group: Group = None,
    drop: Drop = None,
    keep: Keep = None,
    method: Annotated[str | None, typer.Option(help="Default: the task's recommended method.")] = None,
    settings: Settings = None,
    trials: Trials = None,
    seed: int = 0,
    device: Device = "auto",
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Calibrate the probabilities on held-back groups.")
    ] = False,
    log: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Log the model to this results folder's MLflow.")
    ] = None,
    register: Annotated[
        str | None, typer.Option(metavar="NAME", help="Log it, as a new version in MLflow's registry.")
    ] = None,
) -> None:
    """Fit a model to all of a task's samples, or to your own data."""
    card = kevbench.fit(
        task,
        out,
        data=data,
        label=label,
        group=group,
        drop=drop or (),
        keep=keep or (),
        method=method,
        settings=parsed(settings),
        trials=trials,
        seed=seed,
        device=device,
        calibrate=calibrate,
        log=log,
        register=register,
    ).card
    print(f"Saved {card.method} for {card.task}{' (simulated)' if card.simulated else ''} in {out}")


def predict(
    model: Annotated[Path, typer.Argument(help="A folder written by fit.")],
    files: Annotated[list[Path], typer.Argument(help="Your data.")],
    out: OutTable,
    settings: Settings = None,
    trust: Annotated[
        list[str] | None, typer.Option(help="The TOML of your own method or task, or a type.")
    ] = None,
    prior: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=SHARE|equal", help="A class's share of your sources. Repeatable."),
    ] = None,
) -> None:
    """Apply a model to your files."""
    with long_lived_imports():
        from kevbench.api.models import apply_and_write
        from kevbench.io.tables.columns import counted

        opened = kevbench.load(model, trust=trust or ())
    prediction = apply_and_write(opened, files, out, parsed(settings), _priors(prior or []))
    print(*prediction.notes, f"Wrote {counted(len(prediction.table), 'row')} to {out}", sep="\n")


def _priors(options: list[str]) -> dict[str, float] | Literal["equal"]:
    if options == ["equal"]:
        return "equal"
    shares: dict[str, float] = {}
    for option in options:
        name, _, share = (part.strip() for part in option.rpartition("="))
        if name in shares:
            raise InputError(f"--prior names '{name}' twice. Give each class one share.")
        try:
            shares[name] = float(share)
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"--prior needs CLASS=SHARE, as in AGN=0.8, or only 'equal', not '{option}'.")
    return shares


def bin_events(
    file: Annotated[Path, typer.Argument(help="An event file.")],
    out: OutTable,
    bin_s: Annotated[float, typer.Option(help="The width of a bin in seconds.")] = 1.0,
    weight: Literal["counts", "energy"] = "counts",
    band: Annotated[list[str] | None, typer.Option(metavar="LOW-HIGH", help="In keV. Repeatable.")] = None,
    radius_arcsec: Annotated[float | None, typer.Option(help="Of the source region.")] = None,
    ra: Annotated[float | None, typer.Option(help="In degrees. Default: the file's target.")] = None,
    dec: float | None = None,
) -> None:
    """Bin an event file into a light curve."""
    from kevbench.io.tables.files import check_writable, write_table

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
