"""Finds each source's counterpart in another catalogue."""

from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from kevbench.signal.arrays import FloatArray, IndexArray
from kevbench.signal.sky import Positions, chord, unit_vectors

STRATEGIES = ("nearest", "brightest", "likelihood-ratio")
MAX_PAIRS = 20_000_000
_POSITIONS_PER_PASS = 32_768
_HASH_BITS = 26
# Several times what single precision can move a coordinate of a unit vector.
_ROUNDING = 4e-6
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
_MAGNITUDE_BINS = 30


def pairs_within(sources: Positions, catalogue: Positions, radius_arcsec: float) -> pd.DataFrame:
    """Return `source`, `counterpart` (row numbers) and `separation_arcsec` of each pair within the radius."""
    reach = chord(radius_arcsec / 3600)
    source_rows = sources.known
    vectors = unit_vectors(*sources.take(source_rows))
    near_rows = _rows_near(vectors, catalogue, reach)
    ours = _tree(vectors)
    theirs = _tree(unit_vectors(*catalogue.take(near_rows)))
    _check_pair_count(ours, theirs, radius_arcsec)
    pairs = ours.sparse_distance_matrix(theirs, reach, output_type="ndarray")
    return pd.DataFrame(
        {
            "source": source_rows[pairs["i"]],
            "counterpart": near_rows[pairs["j"]],
            "separation_arcsec": 3600 * np.degrees(2 * np.arcsin(pairs["v"] / 2)),
        }
    )


def counterparts(
    sources: Positions,
    catalogue: Positions,
    strategy: str,
    radius_arcsec: float,
    magnitudes: FloatArray | None = None,
    errors_arcsec: FloatArray | None = None,
) -> pd.DataFrame:
    """Return for each source the `counterpart`'s row or -1, its separation and the number of `candidates`.

    The likelihood ratio also gives the `reliability`, and chooses nothing if no counterpart is likelier.
    """
    uses_ratio = strategy == "likelihood-ratio"
    pairs = pairs_within(sources, catalogue, radius_arcsec * (2 if uses_ratio else 1))
    pairs["magnitude"] = np.nan if magnitudes is None else magnitudes[pairs["counterpart"]]
    inside = pairs[pairs["separation_arcsec"] <= radius_arcsec]
    candidates = np.bincount(inside["source"], minlength=len(sources.ra))
    if uses_ratio:
        if errors_arcsec is None:
            raise ValueError("The likelihood ratio needs the sources' position errors.")
        ratios, no_counterpart = _likelihood_ratios(pairs, radius_arcsec, errors_arcsec, sources.known)
        ratios = ratios[inside.index]
        reliability = ratios / (ratios.groupby(inside["source"]).transform("sum") + no_counterpart)
        inside = inside.assign(reliability=reliability, rank=-ratios)[ratios > no_counterpart]
    else:
        inside = inside.assign(rank=inside["magnitude"] if strategy == "brightest" else 0.0)
    best = inside.sort_values(["rank", "separation_arcsec", "counterpart"]).drop_duplicates("source")
    table = (
        best.drop(columns=["rank", "magnitude"]).set_index("source").reindex(pd.RangeIndex(len(sources.ra)))
    )
    return table.assign(counterpart=table["counterpart"].fillna(-1).astype(int), candidates=candidates)


def _likelihood_ratios(
    pairs: pd.DataFrame, radius: float, errors: FloatArray, searched: IndexArray
) -> tuple[pd.Series, float]:
    """Sutherland and Saunders' q(m) f(r) / n(m) for each pair, and the share of sources with no counterpart.

    The field n(m) is counted between one and two radii. What exceeds it within two sigma gives q(m).
    """
    separation = pairs["separation_arcsec"]
    magnitude = pairs["magnitude"]
    sigma = errors[pairs["source"]]
    core = np.minimum(2 * errors, radius)
    edges = np.linspace(magnitude.quantile(0.002), magnitude.quantile(0.998), _MAGNITUDE_BINS - 1)
    bins = np.where(
        magnitude.isna(), _MAGNITUDE_BINS, np.searchsorted(edges, magnitude).clip(max=_MAGNITUDE_BINS - 1)
    )

    def counted(chosen: pd.Series) -> FloatArray:
        counts = np.bincount(bins[chosen], minlength=_MAGNITUDE_BINS + 1).astype(float)
        return np.append(gaussian_filter1d(counts[:-1], 1.5), counts[-1])

    # One object's worth of each is spread over all bins, so that an empty bin rules nothing out.
    floor = 1 / (_MAGNITUDE_BINS + 1)
    field = (counted(separation > radius) + floor) / (max(len(searched), 1) * 3 * np.pi * radius**2)
    expected_in_cores = field * np.pi * (core[searched] ** 2).sum()
    excess = counted(separation <= core[pairs["source"]]) - expected_in_cores
    findable = -np.expm1(-((core / errors)[searched] ** 2) / 2).sum()
    share_found = float(np.clip(excess.sum() / max(findable, floor), 0.02, 0.98))
    true = excess.clip(0) + floor
    offset_density = np.exp(-((separation / sigma) ** 2) / 2) / (2 * np.pi * sigma**2)
    return offset_density * (share_found * true / true.sum() / field)[bins], 1 - share_found


def _rows_near(vectors: FloatArray, catalogue: Positions, reach: float) -> IndexArray:
    """The catalogue's rows that may lie within `reach` of one of the unit `vectors`.

    Most of a large catalogue is far from every source, and a hashed grid drops that part before any tree is
    built. Being in three dimensions, the grid has no seam at RA = 0 and no poles.
    """
    margin = reach + _ROUNDING
    # A cube this wide around a source touches no cell that one of its corners does not.
    cell_size = 2.001 * margin
    is_near = np.zeros(2**_HASH_BITS, bool)
    for corner in product((-margin, margin), repeat=3):
        is_near[_cells(vectors + corner, cell_size)] = True
    known = catalogue.known
    near = []
    for rows in np.array_split(known, len(known) // _POSITIONS_PER_PASS + 1):
        # Sines are ten times as fast in single precision.
        rough = unit_vectors(*catalogue.take(rows), np.float32)
        near.append(rows[is_near[_cells(rough, cell_size)]])
    return np.concatenate(near)


def _cells(vectors: FloatArray, size: float) -> NDArray[np.int64]:
    indices = np.floor(vectors.T / size).astype(np.int64).view(np.uint64)
    hashes = (indices * _HASH_FACTORS[:, None]).sum(axis=0) >> np.uint64(64 - _HASH_BITS)
    return np.asarray(hashes.view(np.int64))


def _tree(vectors: FloatArray) -> KDTree:
    """A tree is searched once, so balancing it would cost more than it saves."""
    return KDTree(vectors, balanced_tree=False, compact_nodes=False)


def _check_pair_count(ours: KDTree, theirs: KDTree, radius_arcsec: float) -> None:
    """Counting needs no memory, where listing too many pairs would exhaust it."""
    if ours.count_neighbors(theirs, chord(radius_arcsec / 3600)) > MAX_PAIRS:
        raise ValueError(
            f"Over {MAX_PAIRS:,} pairs lie within {radius_arcsec:g} arcsec. Use a smaller radius."
        )
