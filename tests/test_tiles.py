"""The Q-pipeline and the tile clusterers, against gwpy, scikit-learn and brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.signal import welch
from scipy.spatial.distance import squareform
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from kevbench.estimators.tile_clusters import TileDbscan, TileHdbscan, TileTracks
from kevbench.io.astro.strain import opened_strain
from kevbench.signal.qtransform import Search, loud_tiles, transform, whiten
from kevbench.signal.tiles import without_overlaps
from kevbench.signal.waveforms import inspiral


def random_tiles(seed, count=150, seconds=2):
    random = np.random.default_rng(seed)
    columns = [
        random.uniform(0, seconds, count),
        2 ** random.uniform(5, 10, count),
        2 ** random.uniform(2, 6, count),
    ]
    return np.column_stack([*columns, 4 + random.exponential(2, count)])


def distances(tiles, kind="paper"):
    (t1, f1, q1, z1), (t2, f2, q2, z2) = tiles.T[:, :, None], tiles.T[:, None]
    if kind == "omega":
        f, q = np.sqrt(f1 * f2), np.sqrt(q1 * q2)
        parts = (
            2 * np.pi * f * (t2 - t1) / q,
            np.sqrt(2 + q * q) * np.log(f2 / f1) / 2,
            np.log(q2 / q1) / 2**0.5,
        )
        return np.linalg.norm(parts, axis=0)
    b1, b2 = 2 * np.sqrt(np.pi) * f1 / q1, 2 * np.sqrt(np.pi) * f2 / q2
    duration, bandwidth = (z1 / b1 + z2 / b2) / (z1 + z2), (z1 * b1 + z2 * b2) / (z1 + z2)
    return np.sqrt(((t2 - t1) / duration) ** 2 + 30 * ((f2 - f1) / bandwidth) ** 2)


def test_every_tile_agrees_with_gwpys_on_the_same_whitened_strain(mirror):
    from gwpy.frequencyseries import FrequencySeries
    from gwpy.signal.qtransform import QTiling

    with opened_strain(next(mirror.rglob("H-H1*1126259446*"))) as strain:
        spectrum, _ = whiten(strain.read(0, 32), 4096, 32)
    ours = {
        (frequency, round(q, 6)): np.abs(row) ** 2 * scale
        for batch, values, scales in transform(spectrum.astype(np.complex64), Search(), 32, 0)
        for frequency, q, row, scale in zip(batch.frequencies, batch.qs, values, scales, strict=True)
    }
    # gwpy centres each window one bin above its stated frequency, and leaves out the ln 2.
    shifted = FrequencySeries(np.r_[0, spectrum], df=1 / 32, epoch=0)
    theirs = {
        (tile.frequency, round(tile.q, 6)): tile.transform(shifted, epoch=0).value * np.log(2)
        for plane in QTiling(32, 4096, (4, 64), (32, 1024), 0.2)
        for tile in plane
    }
    assert ours.keys() == theirs.keys()
    assert max(np.abs(ours[key] - theirs[key]).max() for key in ours) < 1e-3


def test_whitened_real_strain_is_flat_with_no_lines_left(mirror):
    with opened_strain(next(mirror.rglob("L-L1*1126259446*"))) as strain:
        white = fft.irfft(whiten(strain.read(0, 32), 4096, 32)[0])[8192:-8192]
    density = welch(white, 4096, nperseg=4096)[1][32:1024] * 2048
    assert np.median(density) == pytest.approx(1, rel=0.15)
    assert density.max() < 2.5


def test_noise_has_energies_of_mean_one():
    spectrum = fft.rfft(np.random.default_rng(0).normal(size=32 * 4096))
    batches = list(transform(spectrum, Search(), 32, 2))
    above = sum(len(loud_tiles(energies, 32, 4)) for energies in batches)
    assert above / sum(energies.amplitudes.size for energies in batches) == pytest.approx(
        np.exp(-4), rel=0.05
    )


def test_the_inspiral_chirps_as_two_neutron_stars_do():
    fold_overlap = np.flatnonzero(np.diff(np.signbit(inspiral(4096, np.random.default_rng(0))))) / 4096
    # A chirp mass of 1.219 suns passes 134 Hz a second before the end.
    assert (np.abs(fold_overlap - 3) < 0.1).sum() / 0.4 == pytest.approx(134, rel=0.03)


@given(st.integers(0, 999), st.sampled_from([0.5, 1e7]))
def test_overlaps_are_dropped_from_the_loudest_down(seed, jump):
    tiles, kept = random_tiles(seed, seconds=0.3), []
    tiles[::2, 0] += jump
    for time, frequency, q, _ in tiles[np.argsort(-tiles[:, 3])]:
        width = 2 * np.sqrt(np.pi) * frequency / q
        if not any(
            2 * abs(time - t) < 1 / width + 1 / b and 2 * abs(frequency - f) < width + b for t, f, b in kept
        ):
            kept.append((time, frequency, width))
    assert without_overlaps(tiles)[:, 0].tolist() == sorted(time for time, *_ in kept)


@given(st.integers(0, 999), st.floats(2, 15), st.integers(1, 6), st.sampled_from(["paper", "omega"]))
def test_density_clusters_equal_scikit_learns(seed, radius, least, kind):
    tiles = random_tiles(seed)
    expected = DBSCAN(radius, min_samples=least, metric="precomputed").fit_predict(distances(tiles, kind))
    np.testing.assert_array_equal(TileDbscan(0, radius, least, kind).fit_predict(tiles), expected)


def test_single_linkage_equals_scipys():
    tiles = random_tiles(0)
    expected = fcluster(linkage(squareform(distances(tiles), checks=False)), 8, "distance")
    assert adjusted_rand_score(TileDbscan(0, 8, 1).fit_predict(tiles), expected) == 1


def clump(time):
    return [(time + 0.01 * step, 200, 10, 20) for step in range(6)]


@pytest.mark.parametrize("times", [[1], [1, 3]])
def test_hdbscan_finds_clumps_on_a_graph_in_pieces(times):
    labels = TileHdbscan().fit_predict([tile for time in times for tile in clump(time)])
    assert labels.reshape(-1, 6).tolist() == [[label] * 6 for label in labels[::6]]
    assert len(set(labels) - {-1}) == len(times)


def test_the_union_keeps_a_loud_tile_that_density_clustering_drops():
    tiles = [*clump(1), (3, 200, 10, 50), (5, 200, 10, 7.5)]
    assert TileDbscan().fit(tiles).cluster_scores_.tolist() == [120]
    assert TileDbscan(single_tiles=True).fit(tiles).cluster_scores_.tolist() == [120, 50]


def test_a_track_scores_alike_rising_or_falling_and_far_signals_stay_apart():
    steps = np.arange(12)
    rising = np.column_stack([1 + 0.06 * steps, 200 + 20 * steps, (200 + 20 * steps) / 6, np.full(12, 8)])
    falling = np.column_stack([rising[:, 0] + 2, rising[::-1, 1:]])
    tracks = TileTracks().fit(np.vstack([rising, falling]))
    assert tracks.labels_.tolist() == [0] * 12 + [1] * 12
    assert tracks.cluster_scores_[0] == pytest.approx(tracks.cluster_scores_[1])
    assert tracks.cluster_scores_[0] > 20
