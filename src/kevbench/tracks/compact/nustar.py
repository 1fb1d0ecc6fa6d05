"""A task from a list of NuSTAR observations, whose cleaned event files come from HEASARC."""

import gzip
import logging
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from kevbench.dataset import Dataset
from kevbench.errors import InputError, error_context
from kevbench.io.astro.series import read_series
from kevbench.io.download import NotFoundError, cache_folder, download
from kevbench.io.tables.columns import required_column
from kevbench.io.tables.files import read_table
from kevbench.io.tables.names import one_spelling
from kevbench.specs.base import Settings
from kevbench.tracks.compact.photons import Observation, observations_dataset
from kevbench.tracks.recordings import binning_of

logger = logging.getLogger(__name__)

HEASARC = "https://heasarc.gsfc.nasa.gov/FTP/nustar/data/obs"
EXAMPLE = Path(__file__).with_name("paper_targets.csv")
_COLUMNS = ("obsid", "object", "label")
_FITS_START = b"SIMPLE"


def build(settings: Settings, files: dict[str, Path]) -> Dataset:
    """Return the windows of both modules of each observation in the list that `settings` names."""
    if not settings["observations"]:
        raise InputError(
            f"This task needs your list of observations: --set observations=FILE. To start from the paper's "
            f"targets, copy {EXAMPLE} and fill in their ObsIDs."
        )
    path = Path(str(settings["observations"])).expanduser()
    with error_context(path):
        listed = _read_list(path)
    if not (observations := list(_observations(listed, settings))):
        raise InputError(f"None of the observations in {path} could be used.")
    return observations_dataset(observations, settings)


def _read_list(path: Path) -> pd.DataFrame:
    table = read_table(path, _COLUMNS)
    listed = pd.DataFrame({name: one_spelling(required_column(table, name)) for name in _COLUMNS})
    if listed["obsid"].isna().all():
        raise InputError("it has no ObsID. Look the objects up in HEASARC's catalogue numaster.")
    if waiting := sorted(set(listed["object"].dropna()) - set(listed.dropna(subset="obsid")["object"])):
        logger.info(f"No ObsID is given for {', '.join(waiting)}.")
    listed = listed.dropna(subset="obsid").drop_duplicates()
    for is_wrong, fault in (
        (~listed["obsid"].str.fullmatch(r"[0-9]{11}"), "is not an ObsID of 11 digits"),
        (listed.isna().any(axis=1), "has no object or no label"),
        (listed["obsid"].duplicated(), "is listed twice, with another object or label"),
        (listed.groupby("object")["label"].transform("nunique") > 1, "is of an object with two labels"),
    ):
        if is_wrong.any():
            first = listed[is_wrong].iloc[0]
            raise InputError(f"'{first['obsid']}' in {table.index.name} {first.name} {fault}.")
    return listed.sort_values("obsid")


def _observations(listed: pd.DataFrame, settings: Settings) -> Iterator[Observation]:
    archive = os.environ.get("KEVBENCH_HEASARC", HEASARC).rstrip("/")
    binning = binning_of(settings)
    for obsid, name, label in listed.itertuples(index=False):
        for module in "AB":
            file = f"nu{obsid}{module}01_cl.evt.gz"
            path = cache_folder() / "nustar" / file
            try:
                download(f"{archive}/{obsid[1:3]}/{obsid[0]}/{obsid}/event_cl/{file}", path, _gzip_fault)
            except NotFoundError:
                logger.info(f"Left out {file} of {name}: the archive does not have it.")
                continue
            try:
                yield Observation(f"{obsid}{module}", label, name, read_series(path, binning).stretches)
            except InputError as error:
                logger.info(f"Left out {path} of {name}: {error}")


def _gzip_fault(path: Path) -> str | None:
    """The archive gives no checksums, but a gzip file ends with its own."""
    try:
        with gzip.open(path) as file:
            if file.read(len(_FITS_START)) != _FITS_START:
                return "what it sent is no FITS file"
            file.seek(0, os.SEEK_END)
    except (OSError, EOFError, zlib.error):
        return "what it sent is no whole gzip file, so it may be under maintenance"
    return None
