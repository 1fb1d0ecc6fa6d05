"""Reads the events of an OGIP file: their times, energies and good times."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kevbench.errors import InputError
from kevbench.io.astro import ogip
from kevbench.io.tables.quantities import factor
from kevbench.signal.arrays import BoolArray, Float32Array, FloatArray
from kevbench.signal.events import Events, count_inside

# Telescope, the start of its instruments' names, and keV as offset + gain * PI. The manual cites the sources.
_PI_RULES = (
    ("NUSTAR", "", 1.6, 0.04),
    ("NICER", "", 0.0, 0.01),
    ("SWIFT", "XRT", 0.0, 0.01),
    ("XMM", "E", 0.0, 0.001),
    ("CHANDRA", "ACIS", -0.0146, 0.0146),
    ("IXPE", "", 0.0, 0.04),
    ("XRISM", "RESOLVE", 0.0, 0.0005),
    ("XRISM", "XTEND", 0.0, 0.006),
    ("EROSITA", "", 0.0, 0.001),
    ("HXMT", "LE", 0.1, 13 / 1536),
    ("HXMT", "ME", 3.0, 60 / 1024),
    ("HXMT", "HE", 15.0, 370 / 256),
)
_EVENTS_SAMPLED = 10_000
_NOTABLE_SHARE = 0.05
_FEWEST_FRAMES = 20
_CHANNEL_COLUMNS = ("PI", "PHA", "CHANNEL")
# Without a table of good times, a wait this unlikely for a steady source is taken as a gap.
_GAP_IN_MEDIAN_WAITS = 50
_SHORTEST_GAP_S = 10.0


@dataclass(frozen=True)
class Region:
    """A circle on the sky. Without a position, it lies around the file's target."""

    radius_arcsec: float
    ra: float | None = None
    dec: float | None = None


def region_of(
    radius_arcsec: float | None, ra: float | None = None, dec: float | None = None
) -> Region | None:
    """Return the checked region, or None for the whole field if there is no radius."""
    if (ra is None) != (dec is None) or (ra is not None and not radius_arcsec):
        raise InputError("A source region needs radius_arcsec, with both ra and dec or with neither.")
    if ra is not None and dec is not None and not (abs(ra) <= 360 and abs(dec) <= 90):
        raise InputError(f"ra={ra:g}, dec={dec:g} is not on the sky. Give both in degrees.")
    if radius_arcsec and not radius_arcsec > 0:
        raise InputError(f"radius_arcsec must be above 0, not {radius_arcsec:g}.")
    return Region(radius_arcsec, ra, dec) if radius_arcsec else None


def event_table(hdus: Any) -> Any:
    """Return the table of events, or None if the file holds something else."""
    for table in ogip.tables_with(hdus, "TIME"):
        columns = ogip.column_names(table)
        is_named = "EVENT" in f"{table.name}{table.header.get('HDUCLAS1')}".upper()
        if is_named or (columns & {"ENERGY", *_CHANNEL_COLUMNS} and not columns & set(ogip.RATE_COLUMNS)):
            return table
    return None


def read_events(hdus: Any, region: Region | None, with_energies: bool) -> tuple[Events, list[str]]:
    """Return the events in `region`, with energies if asked for, and notes on what was assumed."""
    if (table := event_table(hdus)) is None:
        raise InputError("it has no table of events.")
    times = ogip.mission_seconds(table, "TIME")
    if not len(times):
        raise InputError("it has no events.")
    notes = []
    inside, region_note = _selection(hdus, table, region)
    good_times = ogip.good_time_intervals(hdus, table, _main_ccds(table, inside))
    if good_times is None:
        good_times = _times_with_events(times)
        notes.append("It has no table of good times, so those were taken from the events and their gaps.")
    if not len(good_times):
        raise InputError("it has no good time: all its intervals are empty.")
    resolution_s = _frame_s(ogip.resolution_s(table), times)
    energies = _energies(hdus, table) if with_energies else None
    if energies is not None and (unknown := np.isnan(energies).sum()):
        notes.append(f"Left out {unknown} events that have no energy.")
    notes.append(region_note)
    times = times[inside]
    energies = None if energies is None else energies[inside]
    some = times[:: len(times) // _EVENTS_SAMPLED + 1]
    if (outside := 1 - count_inside(good_times, some) / len(some)) > _NOTABLE_SHARE:
        notes.append(f"Left out about {outside:.0%} of the events, which lie outside its good times.")
    first, last = np.fmin.reduce(times), np.fmax.reduce(times)
    if not ((good_times[:, 0] <= last) & (first <= good_times[:, 1])).any():
        raise InputError("none of its events lies in its good times. Check TIMEZERO in both tables.")
    return Events(times, energies, good_times, resolution_s, float(table.header.get("TIMEPIXR", 0.5))), notes


def _main_ccds(table: Any, selected: BoolArray | slice) -> list[int]:
    """The CCDs with so many of the selected events that a gap in one would show in the light curve."""
    name = next((name for name in ogip.CCD_COLUMNS if name in ogip.column_names(table)), None)
    if name is None:
        return []
    ccds, counts = np.unique(table.data[name][selected], return_counts=True)
    return [int(ccd) for ccd in ccds[counts >= min(_NOTABLE_SHARE * counts.sum(), counts.max())]]


def _frame_s(stated_s: float, times: FloatArray) -> float:
    """The stated frame time, unless many events share their times, and those come in longer steps."""
    some = times[:_EVENTS_SAMPLED]
    stamps = np.unique(some[np.isfinite(some)])
    if not _FEWEST_FRAMES <= len(stamps) < (1 - _NOTABLE_SHARE) * len(some):
        return stated_s
    waits = np.diff(stamps)
    step = float(np.quantile(waits, _NOTABLE_SHARE, method="lower"))
    is_regular = np.mean(np.abs(waits / step - np.round(waits / step)) < 0.01) > 0.5
    return step if is_regular and step > 1.5 * stated_s else stated_s


def _times_with_events(times: FloatArray) -> FloatArray:
    ordered = np.unique(times[np.isfinite(times)])
    if len(ordered) < 2:
        return np.empty((0, 2))
    waits = np.diff(ordered)
    gaps = np.flatnonzero(waits > max(_GAP_IN_MEDIAN_WAITS * np.median(waits), _SHORTEST_GAP_S))
    intervals = np.column_stack([ordered[np.r_[0, gaps + 1]], ordered[np.r_[gaps, -1]]])
    return intervals[intervals[:, 1] > intervals[:, 0]]


def _energies(hdus: Any, table: Any) -> Float32Array:
    columns = ogip.column_names(table)
    telescope, instrument = (str(ogip.keyword(hdus, table, name) or "") for name in ("TELESCOP", "INSTRUME"))
    if "ENERGY" in columns and (unit := table.columns["ENERGY"].unit):
        return _in_kev(table, "ENERGY", 0.0, factor(unit, "keV", "its ENERGY"))
    if "PI" in columns:
        if (unit := str(table.columns["PI"].unit).strip().lower()) in ("ev", "kev"):
            return _in_kev(table, "PI", 0.0, 0.001 if unit == "ev" else 1.0)
        for name, start, offset, gain in _PI_RULES:
            if name in telescope.upper() and instrument.upper().startswith(start):
                return _in_kev(table, "PI", offset, gain)
    channel = next((name for name in _CHANNEL_COLUMNS if name in columns), None)
    if channel and (bounds := ogip.tables_with(hdus, "CHANNEL", "E_MIN", "E_MAX")):
        numbers, low, high = (ogip.values_of(bounds[0], name)[0] for name in ("CHANNEL", "E_MIN", "E_MAX"))
        middles = (low + high) / 2 * factor(bounds[0].columns["E_MIN"].unit, "keV", "its E_MIN")
        return np.asarray(
            np.interp(ogip.values_of(table, channel)[0], numbers, middles, np.nan, np.nan), np.float32
        )
    raise InputError(
        f"its channels cannot be turned into keV: no rule is known for {telescope or 'its mission'} "
        f"{instrument}".strip()
        + ". Add a column ENERGY with a unit, or use counts without energy bands (weight=counts)."
    )


def _in_kev(table: Any, column: str, offset: float, gain: float) -> Float32Array:
    energies: Float32Array = ogip.values_of(table, column, np.float32)[0]
    energies[energies < 0] = np.nan
    # Divided, so that channel 300 is exactly 3 keV and falls in the band that starts there.
    energies += np.float32(offset / gain)
    energies /= np.float32(1 / gain)
    return energies


def _selection(hdus: Any, table: Any, region: Region | None) -> tuple[BoolArray | slice, str]:
    """The rows in the region, and a note that says so."""
    if region is None:
        return slice(None), "Events of the whole field, background included."
    axes = [
        column for kind in ("RA--", "DEC-") for column in table.columns if str(column.coord_type)[:4] == kind
    ]
    has_degrees = {"RA", "DEC"} <= ogip.column_names(table)
    if len(axes) != 2 and not has_degrees:
        raise InputError(
            "its events have no sky positions, so no region can be chosen. Leave the radius out."
        )
    ra, dec = region.ra, region.dec
    if ra is None:
        ra, dec = (ogip.keyword(hdus, table, f"{axis}_OBJ", f"{axis}_TARG") for axis in ("RA", "DEC"))
    if ra is None or dec is None:
        raise InputError("it does not say where its target is. Give ra and dec.")
    degrees = _pixel_distances(table, axes, ra, dec) if len(axes) == 2 else _separations(table, ra, dec)
    inside = degrees * 3600 <= region.radius_arcsec
    place = f"within {region.radius_arcsec:g} arcsec of RA {ra:.5f}, Dec {dec:.5f}"
    if not inside.any():
        raise InputError(f"none of its events lies {place}.")
    return inside, f"{inside.sum()} of {len(inside)} events lie {place}."


def _separations(table: Any, ra: float, dec: float) -> FloatArray:
    """Each event's distance in degrees from a position, by the columns RA and DEC."""
    from astropy.coordinates import angular_separation

    positions = (
        ogip.values_of(table, name)[0] * factor(table.columns[name].unit or "deg", "deg", f"its {name}")
        for name in ("RA", "DEC")
    )
    return np.asarray(np.degrees(angular_separation(*map(np.radians, (*positions, ra, dec)))))


def _pixel_distances(table: Any, axes: list[Any], ra: float, dec: float) -> FloatArray:
    """Each event's distance in degrees from a position, by the two columns of sky pixels."""
    from astropy.wcs import WCS

    sky = WCS(naxis=2)
    sky.wcs.ctype = [axis.coord_type for axis in axes]
    sky.wcs.crpix = [axis.coord_ref_point for axis in axes]
    sky.wcs.crval = [axis.coord_ref_value for axis in axes]
    sky.wcs.cdelt = [axis.coord_inc for axis in axes]
    centre = sky.wcs_world2pix([[ra, dec]], 1)[0]
    offsets = [
        (ogip.values_of(table, axis.name, np.float32)[0] - np.float32(middle)) * np.float32(axis.coord_inc)
        for axis, middle in zip(axes, centre, strict=True)
    ]
    return np.asarray(np.hypot(*offsets))
