"""The Q-transform beside gwpy, and density clustering beside scikit-learn, on one thread."""

import numpy as np
import pytest
from measuring import timed
from scipy import fft, sparse
from sklearn.cluster import DBSCAN

from kevbench.estimators.tile_clusters import TileDbscan, TileTracks
from kevbench.signal.qtransform import Search, loud_tiles, transform
from kevbench.signal.tiles import bandwidths, without_overlaps

pytestmark = pytest.mark.usefixtures("one_thread")

RATE = 4096
SECONDS = 32
RADIUS = 10


def our_tiles(white):
    batches = transform(fft.rfft(white.astype(np.float32)), Search(), SECONDS, 0)
    return np.vstack([loud_tiles(energies, SECONDS, 4) for energies in batches])[:, :4]


def noise_tiles(count):
    blocks = []
    while sum(map(len, blocks)) < count:
        white = np.random.default_rng(len(blocks)).normal(size=RATE * SECONDS)
        blocks.append(without_overlaps(our_tiles(white)) + np.array([SECONDS * len(blocks), 0, 0, 0]))
    return np.vstack(blocks)[:count]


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


def sparse_dbscan(tiles):
    """Only pairs that are close enough in time get a distance, and scikit-learn clusters that graph."""
    times, frequencies, _, energies = tiles.T
    widths = bandwidths(tiles)
    # A pair's time scale is at most that of its longer tile, so only that tile looks for the other.
    firsts = np.searchsorted(times, times - RADIUS / widths)
    counts = np.searchsorted(times, times + RADIUS / widths, side="right") - firsts
    a = np.repeat(np.arange(len(tiles)), counts)
    b = np.arange(len(a)) - np.repeat(np.cumsum(counts) - counts - firsts, counts)
    is_longer = (widths[a] < widths[b]) | ((widths[a] == widths[b]) & (a < b))
    a = a[is_longer]
    b = b[is_longer]
    share = energies[a] / (energies[a] + energies[b])
    in_time = (times[a] - times[b]) / (share / widths[a] + (1 - share) / widths[b])
    in_frequency = (frequencies[a] - frequencies[b]) / (share * widths[a] + (1 - share) * widths[b])
    is_near = in_time**2 + 30 * in_frequency**2 <= RADIUS**2
    # With every stored distance equal, scikit-learn need not sort the rows.
    links = sparse.csr_matrix((np.ones(is_near.sum()), (a[is_near], b[is_near])), shape=(len(tiles),) * 2)
    graph = links + links.T + sparse.identity(len(tiles))
    return DBSCAN(1, min_samples=4, metric="precomputed").fit_predict(graph)


def test_density_clustering(side_by_side):
    tiles = noise_tiles(20_000)
    ours, theirs = side_by_side(
        lambda: TileDbscan(0).fit_predict(tiles), lambda: sparse_dbscan(tiles), "DBSCAN on a sparse graph", 5
    )
    assert ours.max() > 10
    np.testing.assert_array_equal(ours, theirs)


def test_growth(report):
    tiles = noise_tiles(300_000)
    figures = []
    for method in (TileDbscan(0), TileTracks()):
        method.fit(tiles[:100])
        for count in (30_000, 300_000):
            run = timed(method.fit_predict, tiles[:count])
            assert len(run.result) == count
            figures.append(f"{type(method).__name__} on {count:,} tiles {run.cpu_s:.3f} s")
    report(", ".join(figures))
