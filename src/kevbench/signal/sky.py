"""Positions on the sky."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from kevbench.signal.arrays import Floats, Rows


def unit_vectors(ra_deg: ArrayLike, dec_deg: ArrayLike) -> Floats:
    ra, dec = np.radians(np.asarray(ra_deg, float)), np.radians(np.asarray(dec_deg, float))
    from_axis = np.cos(dec)
    return np.stack([from_axis * np.cos(ra), from_axis * np.sin(ra), np.sin(dec)]).T


def link_neighbours(ra_deg: ArrayLike, dec_deg: ArrayLike, radius_deg: float) -> Rows:
    """A group number for each position: two share one if a chain of steps within the radius joins them."""
    points = unit_vectors(ra_deg, dec_deg)
    chord = 2 * np.sin(np.radians(radius_deg) / 2)
    pairs = KDTree(points).query_pairs(chord, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(points),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], np.intp)
