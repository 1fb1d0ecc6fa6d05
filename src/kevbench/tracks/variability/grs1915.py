"""RXTE light curves of GRS 1915+105 in Belloni's classes."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.errors import InputError
from kevbench.signal.windows import Stretch, stretches
from kevbench.specs.base import Settings
from kevbench.tracks.variability.windowing import mcrab_dataset

_BLOCKS = 4
_TWELVE_CURVES_BIN_S = 0.1
_ARCHIVE_BIN_S = 0.125
_ARCHIVE_MEMBER = re.compile(r"(?:^|/)(grs1915_lc\d+)\.txt$")
# RXTE came back to a source each orbit, so curves this close belong to one observation.
_SAME_OBSERVATION_S = 6 * 3600
_SMALLEST_MISSION_TIME_S = 1e7


def twelve_curves(settings: Settings, files: dict[str, Path]) -> Dataset:
    """Return the windows of one curve a class. Each is first cut into blocks of time, which are the folds."""
    blocks, about = [], []
    for label, path in files.items():
        parts = np.array_split(np.loadtxt(path), _BLOCKS)
        for fold, rates in enumerate(parts):
            start = sum(map(len, parts[:fold])) * _TWELVE_CURVES_BIN_S
            blocks.append(Stretch(start, _TWELVE_CURVES_BIN_S, rates[None]))
            about.append((label, label, f"{label} block {fold}", fold, label))
    return mcrab_dataset(
        blocks, pd.DataFrame(about, columns=["name", "label", "group", "fold", "link_observation"]), settings
    )


def archive(settings: Settings, files: dict[str, Path]) -> Dataset:
    """Return the windows of the archive's labelled curves, in two bands, grouped by observation."""
    pieces, about = [], []
    for name, text in sorted(_members(files["archive"])):
        lines = text.splitlines()
        if not (label := re.match(r"#\s*class:\s*(\S+)", lines[0])):
            raise InputError(f"{name} in the archive does not start with '# class: ...'.")
        time, total, _, _, high = np.loadtxt(lines[2:], ndmin=2, usecols=range(5)).T
        for stretch in stretches(time, np.stack([total - high, high]), _ARCHIVE_BIN_S):
            pieces.append(stretch)
            about.append((name, label[1], time[0], time[-1]))
    if not pieces:
        raise InputError("The archive has no member named like classified_lcs/grs1915_lc1.txt.")
    table = pd.DataFrame(about, columns=["name", "label", "first", "last"])
    return mcrab_dataset(pieces, table[["name", "label"]].assign(group=_observations(table)), settings)


def _members(path: Path) -> Iterator[tuple[str, str]]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as packed:
            for name in packed.namelist():
                if found := _ARCHIVE_MEMBER.search(name):
                    yield found[1], packed.read(name).decode()
        return
    with tarfile.open(path) as tar:
        for member in tar:
            if (found := _ARCHIVE_MEMBER.search(member.name)) and (file := tar.extractfile(member)):
                yield found[1], file.read().decode()


def _observations(curves: pd.DataFrame) -> pd.Series:
    """Curves are joined by their mission times. If times start anew in each, each stands alone."""
    if curves["first"].min() < _SMALLEST_MISSION_TIME_S:
        return curves["name"]
    ordered = curves.sort_values("first")
    is_new = ordered["first"] - ordered["last"].cummax().shift() > _SAME_OBSERVATION_S
    return ordered["name"].groupby(is_new.cumsum()).transform("first")
