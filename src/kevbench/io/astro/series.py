"""Stretches of equal bins from a file of either kind: a light curve, or events that are binned here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kevbench.errors import InputError
from kevbench.io.astro import ogip
from kevbench.io.astro.events import Region, event_table, read_events
from kevbench.io.astro.light_curves import LightCurve, TextLayout, from_fits, read_light_curve
from kevbench.io.tables.files import is_fits
from kevbench.signal.events import Band
from kevbench.signal.windows import Stretch

Weight = Literal["counts", "energy"]


@dataclass(frozen=True)
class Binning:
    """What to make of events."""

    bin_s: float
    weight: Weight = "counts"
    bands: Sequence[Band] = ()
    region: Region | None = None
    may_widen: bool = False
    """Whether frames that are longer than `bin_s` become the bins, instead of being refused."""


@dataclass(frozen=True)
class Series:
    """A file's rates, and what it says about them."""

    stretches: list[Stretch]
    bin_s: float
    mjd_of_zero: float | None
    notes: Sequence[str] = ()
    instrument: str = ""
    unit: str = ""
    from_events: bool = False


def read_series(path: Path, binning: Binning, layout: TextLayout | None = None) -> Series:
    """Return the rates in a file. Events are binned by `binning`, and a light curve keeps its own bins."""
    if not is_fits(path):
        _check_needs_no_events(binning)
        return _of_curve(read_light_curve(path, layout))
    with ogip.opened(path) as hdus:
        if event_table(hdus) is not None:
            return _of_events(hdus, binning)
        _check_needs_no_events(binning)
        return _of_curve(from_fits(hdus, layout))


def read_event_series(path: Path, binning: Binning) -> Series:
    """Return the binned events of a file, and refuse a file of any other kind."""
    if not is_fits(path):
        raise InputError("it is not a FITS file with a table of events.")
    with ogip.opened(path) as hdus:
        return _of_events(hdus, binning)


def _check_needs_no_events(binning: Binning) -> None:
    if binning.weight == "energy" or binning.bands or binning.region:
        raise InputError("it is not an event file, which is needed for energies or a source region.")


def _of_curve(curve: LightCurve) -> Series:
    return Series(
        curve.stretches(), curve.bin_s, curve.mjd_of_zero, curve.notes, curve.instrument, curve.unit
    )


def _of_events(hdus: Any, binning: Binning) -> Series:
    by_energy = binning.weight == "energy"
    events, notes = read_events(hdus, binning.region, by_energy or bool(binning.bands))
    bin_s = max(binning.bin_s, events.resolution_s) if binning.may_widen else binning.bin_s
    if events.beats_with(bin_s):
        events = events.dithered()
        notes.append(f"Events were spread at random within their frames of {events.resolution_s:g} s.")
    try:
        stretches = events.binned(bin_s, by_energy, binning.bands)
    except ValueError as error:
        raise InputError(str(error)) from None
    table = event_table(hdus)
    return Series(
        stretches, bin_s, ogip.mjd_of_zero(table), notes, ogip.instrument(hdus, table), from_events=True
    )
