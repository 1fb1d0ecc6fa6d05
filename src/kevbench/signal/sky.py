"""Positions on the sky."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree

from kevbench.signal.arrays import FloatArray, IndexArray

_MOST_POINTS_PAIRED = 5000


class Positions(NamedTuple):
    """In degrees, ICRS. A row with NaN matches nothing."""

    ra: FloatArray
    dec: FloatArray

    def take(self, rows: IndexArray) -> "Positions":
        """Return the positions at these `rows`."""
        return Positions(self.ra[rows], self.dec[rows])

    @property
    def known(self) -> IndexArray:
        """The rows that have both coordinates."""
        return np.flatnonzero(np.isfinite(self.ra) & np.isfinite(self.dec))


def chord(angle_deg: float) -> float:
    """Return the straight distance between two unit vectors that are `angle_deg` apart."""
    return float(2 * np.sin(np.radians(angle_deg) / 2))


def unit_vectors(ra_deg: ArrayLike, dec_deg: ArrayLike, dtype: DTypeLike = float) -> FloatArray:
    """Return a row of x, y and z for each position, computed in the precision `dtype`."""
    ra = np.asarray(np.radians(np.asarray(ra_deg, float)), dtype)
    dec = np.asarray(np.radians(np.asarray(dec_deg, float)), dtype)
    from_axis = np.cos(dec)
    return np.stack([from_axis * np.cos(ra), from_axis * np.sin(ra), np.sin(dec)]).T


def link_neighbours(ra_deg: ArrayLike, dec_deg: ArrayLike, radius_deg: float) -> IndexArray:
    """Return a group for each position. Two share one if a chain of steps within the radius joins them."""
    points = unit_vectors(ra_deg, dec_deg)
    if len(points) <= _MOST_POINTS_PAIRED:
        pairs = KDTree(points).query_pairs(chord(radius_deg), output_type="ndarray")
    else:
        pairs = _triangle_sides(points)
        pairs = pairs[np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1) <= chord(radius_deg)]
    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(points),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def _triangle_sides(points: FloatArray) -> IndexArray:
    """Delaunay's triangles hold every shortest link, and are few however crowded the field.

    A stereographic projection from an empty part of the sky keeps them as they are.
    """
    distinct, firsts, copies = np.unique(points, axis=0, return_index=True, return_inverse=True)
    poles = np.random.default_rng(0).normal(size=(200, 3))
    poles /= np.linalg.norm(poles, axis=1, keepdims=True)
    pole = max(poles, key=lambda pole: -(distinct @ pole).max())
    flat = distinct @ np.linalg.svd(pole[None])[2][1:].T / (1 - distinct @ pole)[:, None]
    if len(flat) > 3:
        corners = Delaunay(flat - flat.mean(axis=0), qhull_options="QJ Qbb").simplices
    else:
        corners = np.arange(3)[None] % len(flat)
    sides = firsts[corners[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)]
    return np.vstack([sides, np.column_stack([np.arange(len(points)), firsts[copies]])])
