"""The Q-transform beside gwpy, and density clustering beside scikit-learn, on one thread."""

import time

import numpy as np
import pytest
from scipy import fft
from sklearn.cluster import DBSCAN
from threadpoolctl import threadpool_limits

from kevbench.estimators.tile_clusters import TileDbscan, TileTracks
from kevbench.signal.qtransform import Search, loud_tiles, transform
from kevbench.signal.tiles import bandwidths, without_overlaps

RATE, SECONDS = 4096, 32


def our_tiles(white):
    batches = transform(fft.rfft(white.astype(np.float32)), Search(), SECONDS, 0)
    return np.vstack([loud_tiles(energies, SECONDS, 4) for energies in batches])[:, :4]


def noise_tiles(count):
    blocks = []
    while sum(map(len, blocks)) < count:
        white = np.random.default_rng(len(blocks)).normal(size=RATE * SECONDS)
        blocks.append(without_overlaps(our_tiles(white)) + np.array([SECONDS * len(blocks), 0, 0, 0]))
    return np.vstack(blocks)[:count]


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def test_q_transform(side_by_side):
    """kevbench also lists the tiles above its threshold, and q_scan only keeps the loudest plane."""
    from gwpy.signal.qtransform import q_scan
    from gwpy.timeseries import TimeSeries

    white = np.random.default_rng(0).normal(size=RATE * SECONDS)
    series = TimeSeries(white, sample_rate=RATE)
    ours, (theirs, _) = side_by_side(
        lambda: our_tiles(white), lambda: q_scan(series, 0.2, (4, 64), (32, 1024)), "gwpy's q_scan", 10
    )
    assert ours[:, 3].max() == pytest.approx(theirs.peak["energy"] * np.log(2), rel=0.03)


def test_density_clustering(side_by_side):
    """The peer's matrix is filled in blocks and in single precision, to spare it memory and time."""
    tiles = noise_tiles(20_000)
    times, frequencies, _, energies = tiles.T
    widths = bandwidths(tiles)
    energy, timed, wide = (
        values.astype(np.float32) for values in (energies, energies / widths, energies * widths)
    )

    def peer():
        matrix = np.empty((len(tiles),) * 2, np.float32)
        for rows in np.array_split(np.arange(len(tiles)), 2000):
            across = (frequencies[rows, None] - frequencies).astype(np.float32) / (wide[rows, None] + wide)
            along = (times[rows, None] - times).astype(np.float32) / (timed[rows, None] + timed)
            matrix[rows] = (energy[rows, None] + energy) * np.sqrt(along**2 + 30 * across**2)
        return DBSCAN(10, min_samples=4, metric="precomputed").fit_predict(matrix)

    ours, theirs = side_by_side(lambda: TileDbscan(0).fit_predict(tiles), peer, "scikit-learn's DBSCAN", 2)
    np.testing.assert_array_equal(ours, theirs)


def test_growth():
    tiles = noise_tiles(1_000_000)
    for method in (TileDbscan(0), TileTracks()):
        method.fit(tiles[:100])
        for count in (10_000, 100_000, 1_000_000):
            start = time.perf_counter()
            assert len(method.fit_predict(tiles[:count])) == count
            print(f"\n{type(method).__name__}, {count} tiles: {time.perf_counter() - start:.3f} s", end="")
