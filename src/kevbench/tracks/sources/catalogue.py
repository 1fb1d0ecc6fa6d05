"""Source catalogues: a labelled one as a task grouped by sky region, and a user's one for `predict`."""

from pathlib import Path

import pandas as pd

from kevbench.dataset import Dataset, FileSamples
from kevbench.errors import InputError
from kevbench.io.tables.columns import find_column, numbers, placeholders
from kevbench.io.tables.files import read_table
from kevbench.io.tables.quantities import DEC_NAMES, RA_NAMES, factor, sky_positions, stated_unit
from kevbench.signal.sky import link_neighbours
from kevbench.specs.base import Settings
from kevbench.tracks.sources.features import ATTRIBUTES, MAGNITUDES, POSITION, VARIABILITY, X_RAY_FLUXES

LINK_RADIUS_DEG = 1.0

_UNITS = {
    **{f"{prefix}{name}": "erg / (s cm2)" for name in X_RAY_FLUXES for prefix in ("", "e_")},
    "Plx": "mas",
    "e_Plx": "mas",
    "PM": "mas / yr",
    "rgeo": "pc",
}
_POSSIBLE = {
    **dict.fromkeys(X_RAY_FLUXES, (-1e-12, 1e-5, "a flux in erg/s/cm2")),
    **dict.fromkeys(VARIABILITY, (0, 1, "a probability from 0 to 1")),
    **dict.fromkeys(MAGNITUDES, (-8, 40, "a magnitude")),
}


def sky_grouped(sources: pd.DataFrame, settings: Settings) -> Dataset:
    """`sources` has `id`, `label`, `RA`, `Dec` and the inputs. Any other column is left behind."""
    regions = link_neighbours(sources["RA"], sources["Dec"], LINK_RADIUS_DEG)
    metadata = pd.DataFrame(
        {
            "id": sources["id"],
            "group": [f"region-{region}" for region in regions],
            "ra": sources["RA"],
            "dec": sources["Dec"],
        }
    )
    return Dataset(
        sources[list(ATTRIBUTES[str(settings["attributes"])])].astype(float), sources[["label"]], metadata
    )


def chandra(settings: Settings, files: dict[str, Path]) -> Dataset:
    names = {"CSCv2_name": "id", "True_Class": "label", "CSCv2_RA": "RA", "CSCv2_DEC": "Dec"}
    return sky_grouped(pd.read_csv(files["training_set"]).rename(columns=names), settings)


def read(path: Path, settings: Settings) -> FileSamples:
    names = ATTRIBUTES[str(settings["attributes"])]
    if names == POSITION:
        table = read_table(path, (*RA_NAMES, *DEC_NAMES))
        return FileSamples(pd.DataFrame(dict(zip(POSITION, sky_positions(table), strict=True))), table)
    table = read_table(path, names)
    if "Gmag" in names and "gmag" in table and "Gmag" not in table and "Jmag" in table:
        raise InputError("its 'gmag' is not Gaia's 'Gmag' by the usual naming. If it is, rename it.")
    values = numbers(table, names)
    is_placeholder = placeholders(values, list(values.columns.str.endswith("mag")))
    values = values.mask(is_placeholder)
    for name, wanted in _UNITS.items():
        if name in values and (column := find_column(table, name)) is not None:
            values[name] *= factor(stated_unit(table, column.name), wanted, f"column '{name}'")
    for name in values.columns.intersection(list(_POSSIBLE)):
        low, high, meaning = _POSSIBLE[name]
        known = values[name].dropna()
        if (impossible := known[~known.between(low, high)]).size:
            place = f"{table.index.name} {impossible.index[0]}"
            raise InputError(f"{impossible.iloc[0]:g} in column '{name}', {place}, is not {meaning}.")
    notes = []
    if count := is_placeholder.sum():
        notes.append(f"Took {count} values such as -99 as missing.")
    if empty := int(values.isna().all(axis=1).sum()):
        notes.append(f"{empty} rows have no values at all, so their class says nothing about them.")
    return FileSamples(values.reset_index(drop=True), table, notes=notes)
