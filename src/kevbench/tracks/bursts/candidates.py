"""`predict` for this track: tiles from strain or triggers in, and a list of clusters out."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import PositiveFloat

from kevbench.dataset import FileSamples, Prediction
from kevbench.errors import InputError
from kevbench.io.astro.strain import holds_strain, opened_strain
from kevbench.io.astro.triggers import read_triggers
from kevbench.io.tables.columns import counted
from kevbench.io.tables.files import check_size
from kevbench.signal.tiles import COLUMNS, without_overlaps
from kevbench.specs.base import Settings
from kevbench.tracks.bursts.figures import map_figure
from kevbench.tracks.bursts.pipeline import strain_tiles

_CLUSTERS_LISTED = 5
_DRAWN_S = 6
_NO_CLAIM = "These are candidates in one detector, ranked against no background. They are not detections."


def read(
    path: Path,
    settings: Settings,
    *,
    low_hz: PositiveFloat | None = None,
    high_hz: PositiveFloat | None = None,
    channel: str | None = None,
    keep_injections: bool = False,
) -> FileSamples:
    """Return the tiles of a file of strain or triggers. The keywords are the settings of `predict`."""
    check_size(path, may_be_huge=True)
    band = {name: value for name, value in (("low_hz", low_hz), ("high_hz", high_hz)) if value}
    if holds_strain(path):
        with opened_strain(path, channel) as strain:
            tiles, notes = strain_tiles(
                replace(strain, is_injected=False) if keep_injections else strain, settings | band
            )
    elif band or channel:
        raise InputError("it is not strain, so it has no band or channel to set.")
    else:
        triggers = read_triggers(path)
        tiles = without_overlaps(triggers)
        notes = [
            f"Read {len(triggers)} triggers, of which {len(triggers) - len(tiles)} overlap a louder one."
        ]
    return FileSamples(pd.DataFrame(tiles, columns=COLUMNS), pd.DataFrame(), notes=notes)


def present(path: Path, tiles: pd.DataFrame, predictions: pd.DataFrame, settings: Settings) -> Prediction:
    """Return the ranked clusters and a map. A cluster's time and frequency are its loudest tile's."""
    tiles = tiles.join(predictions)
    inside = (
        tiles[tiles["cluster"] >= 0].sort_values("energy", ascending=False, kind="stable").groupby("cluster")
    )
    clusters = inside[["time", "frequency"]].first()
    clusters = clusters.assign(
        snr=np.sqrt(2 * inside["energy"].sum()),
        tiles=inside.size(),
        statistic=inside["statistic"].first() if "statistic" in tiles else inside["energy"].sum(),
        t_start=inside["time"].min(),
        t_stop=inside["time"].max(),
    ).sort_values("statistic", ascending=False, kind="stable")
    if clusters.empty:
        return Prediction(clusters, ["No cluster was found."])
    ranks = pd.Series(np.arange(1, len(clusters) + 1), clusters.index)
    zero = clusters["time"].iloc[0]
    near = tiles[tiles["time"].between(zero - _DRAWN_S * 0.75, zero + _DRAWN_S * 0.25)]
    figure = map_figure(
        near.assign(rank=near["cluster"].map(ranks)), f"{path.name}: around the first cluster", zero
    )
    notes = [
        f"GPS {row['time']:.3f}: {row['frequency']:.0f} Hz, SNR {row['snr']:.1f} "
        f"in {counted(row['tiles'], 'tile')}, statistic {row['statistic']:.1f}"
        for row in clusters[:_CLUSTERS_LISTED].to_dict("records")
    ]
    return Prediction(clusters.reset_index(drop=True), [*notes, _NO_CLAIM], {"map": figure})
