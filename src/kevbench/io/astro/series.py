"""Stretches of equal bins from a file of either kind: a light curve, or events that are binned here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kevbench.errors import InputError
from kevbench.io.astro import ogip
from kevbench.io.astro.events import Region, event_table, read_events
from kevbench.io.astro.light_curves import TextLayout, read_light_curve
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


@dataclass(frozen=True)
class Series:
    stretches: list[Stretch]
    mjd_of_zero: float | None
    notes: Sequence[str] = ()


def holds_events(path: Path) -> bool:
    if not is_fits(path):
        return False
    with ogip.opened(path) as hdus:
        return event_table(hdus) is not None


def finest_bin_s(path: Path, layout: TextLayout) -> float:
    if not holds_events(path):
        return read_light_curve(path, layout).bin_s
    with ogip.opened(path) as hdus:
        return ogip.resolution_s(event_table(hdus))


def read_series(path: Path, binning: Binning, layout: TextLayout | None = None) -> Series:
    """A light curve keeps its own bins."""
    if is_fits(path):
        with ogip.opened(path) as hdus:
            if (table := event_table(hdus)) is not None:
                by_energy = binning.weight == "energy"
                events, notes = read_events(hdus, binning.region, by_energy or bool(binning.bands))
                try:
                    stretches = events.binned(binning.bin_s, by_energy, binning.bands)
                except ValueError as error:
                    raise InputError(str(error)) from None
                return Series(stretches, ogip.split_keyword(table.header, "MJDREF", "MJDREF"), notes)
    if binning.weight == "energy" or binning.bands or binning.region:
        raise InputError("it is not an event file, which is needed for energies or a source region.")
    curve = read_light_curve(path, layout)
    return Series(curve.stretches(), curve.mjd_of_zero)
