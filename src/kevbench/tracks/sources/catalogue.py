"""Source catalogues: a labelled one as a task grouped by sky region, and a user's one for `predict`."""

from pathlib import Path

import pandas as pd

from kevbench.dataset import Dataset, FileSamples
from kevbench.errors import InputError
from kevbench.io.tables.columns import find_column, numbers, without_impossible_nines
from kevbench.io.tables.files import read_table
from kevbench.io.tables.quantities import DEC_NAMES, RA_NAMES, factor, sky_positions, stated_unit
from kevbench.signal.sky import link_neighbours
from kevbench.specs.base import Settings
from kevbench.tracks.sources.features import (
    ASTROMETRY,
    ATTRIBUTES,
    MAGNITUDES,
    POSITION,
    SURVEYS,
    VARIABILITY,
    X_RAY_FLUXES,
)
from kevbench.tracks.table_rows import is_blank, row_samples

LINK_RADIUS_DEG = 1.0
_ENOUGH_DETECTIONS = 5
_GAIA_ASTROMETRY = "Gaia's astrometry"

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
    """A dataset grouped by region of sky, from a table of `id`, `label`, `RA`, `Dec` and the inputs."""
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
    """The labelled Chandra sources of Yang et al. 2022, from the task's pinned file."""
    names = {"CSCv2_name": "id", "True_Class": "label", "CSCv2_RA": "RA", "CSCv2_DEC": "Dec"}
    return sky_grouped(pd.read_csv(files["training_set"]).rename(columns=names), settings)


def read(path: Path, settings: Settings, *, surveys_searched: bool = False) -> FileSamples:
    """A user's catalogue as a model's inputs, in the training set's units.

    `surveys_searched` confirms that a survey whose columns are all empty was searched, and saw nothing.
    """
    names = ATTRIBUTES[str(settings["attributes"])]
    if names == POSITION:
        table = read_table(path, (*RA_NAMES, *DEC_NAMES), keep_blank_rows=True)
        positions = pd.DataFrame(dict(zip(POSITION, sky_positions(table), strict=True)), table.index)
        return row_samples(positions, table, positions.isna().any(axis=1), [])
    table = read_table(path, names, keep_blank_rows=True)
    if "Gmag" in names and "gmag" in table and "Gmag" not in table and "Jmag" in table:
        raise InputError("its 'gmag' is not Gaia's 'Gmag' by the usual naming. If it is, rename it.")
    values, notes = without_impossible_nines(numbers(table, names), [name.endswith("mag") for name in names])
    for name, wanted in _UNITS.items():
        if name in values and (column := find_column(table, name)) is not None:
            values[name] *= factor(stated_unit(table, column.name), wanted, f"column '{name}'")
    _refuse_impossible_values(values)
    # An X-ray source may be unseen by every other survey, but it cannot lack an X-ray measurement too.
    is_empty = values.isna().all(axis=1) if "Fb" in names else is_blank(table)
    if not is_empty.all():
        notes += _check_empty_columns(values[~is_empty], surveys_searched)
    return row_samples(values, table, is_empty, notes)


def _refuse_impossible_values(values: pd.DataFrame) -> None:
    for name in values.columns.intersection(list(_POSSIBLE)):
        low, high, meaning = _POSSIBLE[name]
        known = values[name].dropna()
        if (impossible := known[~known.between(low, high)]).size:
            place = f"{values.index.name} {impossible.index[0]}"
            raise InputError(f"{impossible.iloc[0]:g} in column '{name}', {place}, is not {meaning}.")


def _check_empty_columns(values: pd.DataFrame, surveys_searched: bool) -> list[str]:
    """The model takes an empty cell for a non-detection, so an unsearched survey would mislead it."""
    empty = set(values.columns[values.isna().all()])
    if empty >= set(X_RAY_FLUXES):
        raise InputError(
            "it has no X-ray flux in any row. Add the fluxes, or fit a model with --set attributes=optical."
        )
    unseen = [survey for survey, columns in SURVEYS.items() if empty >= set(columns)]
    if "Plx" in empty and _would_have_a_value(values, "Plx"):
        unseen.append(_GAIA_ASTROMETRY)
    if unseen and not surveys_searched:
        fewer = "photometry" if unseen == [_GAIA_ASTROMETRY] else "xray"
        raise InputError(
            f"no row has a value from {' or '.join(unseen)}. The model would take that as evidence that "
            "every source is too faint to be seen there. If you searched and found nothing, add --set "
            "surveys_searched=true. If not, add the counterparts, or fit a model with --set "
            f"attributes={fewer}."
        )
    if lacking := [name for name in values if name in empty and _would_have_a_value(values, name)]:
        return [f"No row has a value in {', '.join(lacking)}. The model takes them as not measurable."]
    return []


def _would_have_a_value(values: pd.DataFrame, name: str) -> bool:
    """Whether the column's survey saw so many of the sources that an empty column is no accident."""
    plain = name.removeprefix("e_")
    survey = next((columns for columns in SURVEYS.values() if plain in columns), X_RAY_FLUXES)
    seen = values[list(SURVEYS["Gaia"] if plain in ASTROMETRY else survey)].notna().any(axis=1)
    return bool(seen.sum() >= _ENOUGH_DETECTIONS)
