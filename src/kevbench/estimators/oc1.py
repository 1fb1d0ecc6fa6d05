"""The compiled core of OC1 (Murthy, Kasif and Salzberg 1994): finding a hyperplane and growing a tree.

It is one file because numba's cache does not notice a change in a function that another file calls.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from kevbench.signal.arrays import FloatArray

Ints = NDArray[np.int64]

# A line search first counts the crossings in bins, four to the octave from 2^-8 to 2^4 on either side of the
# current hyperplane, and then sorts only those beside the best edge. A float's top bits are its bin.
_BINS_A_SIDE = 48
_BIN_SHIFT = 50
_FIRST_BIN = (1023 - 8) * 4
_FEW_POINTS = 24
_TIE = 1e-12


class Search(NamedTuple):
    """How hard to search for each split. `ObliqueTree` explains these."""

    twoing: bool
    restarts: int
    jumps: int
    features_tried: int
    features_combined: int
    axis_bias: float
    min_leaf_weight: float
    max_depth: int


class Node(NamedTuple):
    """A node's samples, and scratch space."""

    classes: Ints
    weights: FloatArray
    totals: FloatArray
    crossings: FloatArray
    bins: Ints
    histogram: FloatArray


_compiled = numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})


@_compiled
def _goodness(right: FloatArray, totals: FloatArray, search: Search) -> float:
    """The twoing value, or the fall in Gini impurity, of a split with these class weights on its right."""
    whole, right_weight = totals.sum(), right.sum()
    left_weight = whole - right_weight
    if min(left_weight, right_weight) < max(search.min_leaf_weight, whole * _TIE):
        return 0.0
    absolute = squared = 0.0
    for k in range(len(totals)):
        excess = right[k] - right_weight * totals[k] / whole
        absolute += abs(excess)
        squared += excess * excess
    return float((absolute * absolute / 4 if search.twoing else squared) / (left_weight * right_weight))


@_compiled
def _line_search(
    values: FloatArray, slopes: FloatArray, node: Node, search: Search, exact: bool
) -> tuple[float, float]:
    """The best step s, and its goodness, for the split `values + s * slopes > 0`."""
    count, crossings, bins, histogram = len(values), node.crossings, node.bins, node.histogram
    for j in range(count):
        crossings[j] = -values[j] / slopes[j]
    bits = crossings.view(np.int64)
    for j in range(count):
        size = min(max(((bits[j] >> _BIN_SHIFT) & 0x1FFF) - _FIRST_BIN, 0), _BINS_A_SIDE - 1)
        bins[j] = _BINS_A_SIDE + size if bits[j] >= 0 else _BINS_A_SIDE - 1 - size
    # What lies on the right at s = -infinity, and how each bin's crossings change that.
    right, occupied = np.zeros(len(node.totals)), np.zeros(2 * _BINS_A_SIDE, np.bool_)
    histogram[:] = 0
    for j in range(count):
        if slopes[j] == 0:
            bins[j] = -1
            right[node.classes[j]] += node.weights[j] * (values[j] > 0)
        else:
            right[node.classes[j]] += node.weights[j] * (slopes[j] < 0)
            histogram[bins[j], node.classes[j]] += math.copysign(node.weights[j], slopes[j])
            occupied[bins[j]] = True

    first, last = 0, 2 * _BINS_A_SIDE - 1
    if not exact and count > _FEW_POINTS:
        running, best, previous = right.copy(), 0.0, -1
        for current in range(2 * _BINS_A_SIDE):
            if not occupied[current]:
                continue
            goodness = _goodness(running, node.totals, search)
            if previous >= 0 and goodness > best:
                best, first, last = goodness, previous, current
            for k in range(len(running)):
                running[k] += histogram[current, k]
            previous = current
        for passed in range(first):
            for k in range(len(right)):
                right[k] += histogram[passed, k]

    found = 0
    for j in range(count):
        if first <= bins[j] <= last:
            bins[found] = j
            found += 1
    window = bins[:found]
    window = window[np.argsort(crossings[window])]
    best_step = best = 0.0
    for place in range(found - 1):
        j, following = window[place], window[place + 1]
        right[node.classes[j]] += math.copysign(node.weights[j], slopes[j])
        goodness = _goodness(right, node.totals, search)
        if goodness > best and crossings[following] - crossings[j] > 1e-9:
            best_step, best = (crossings[j] + crossings[following]) / 2, goodness
    return best_step, best


@_compiled
def _project(plane: FloatArray, points: FloatArray) -> FloatArray:
    values = np.zeros(points.shape[1])
    for m in range(len(plane)):
        for j in range(len(values)):
            values[j] += plane[m] * points[m, j]
    return values


@_compiled
def _climb(plane: FloatArray, goodness: float, points: FloatArray, node: Node, search: Search) -> float:
    """Improves `plane` in place: one coefficient at a time, then by random jumps out of a local best."""
    while True:
        improved, chance_to_drift = True, 1.0
        while improved:
            plane /= max(np.abs(plane[:-1]).max(), _TIE)
            improved, values = False, _project(plane, points)
            for m in range(len(plane)):
                step, found = _line_search(values, points[m], node, search, False)
                if found > goodness + _TIE:
                    improved, chance_to_drift, goodness = True, 1.0, found
                elif found > max(goodness - _TIE, 0) and np.random.random() < chance_to_drift:
                    chance_to_drift -= 0.1
                else:
                    continue
                plane[m] += step
                for j in range(len(values)):
                    values[j] += step * points[m, j]
        for _ in range(search.jumps):
            direction = np.random.uniform(-1, 1, len(plane))
            step, found = _line_search(values, _project(direction, points), node, search, False)
            if found > goodness + _TIE:
                plane += step * direction
                goodness = found
                break
        else:
            return goodness


@_compiled
def _best_split(
    columns: FloatArray, rows: Ints, node: Node, search: Search, chosen: Ints, plane: FloatArray
) -> bool:
    """Fills in the features and the hyperplane of the best split, if there is any."""
    ones = np.ones(len(rows))
    offsets, merits, tried = np.zeros(len(columns)), np.zeros(len(columns)), 0
    for feature in np.random.permutation(len(columns)):
        values = columns[feature][rows]
        if values.min() < values.max():
            offsets[feature], merits[feature] = _line_search(values, ones, node, search, True)
            # Marks the feature as tried, even if it is useless by itself.
            merits[feature] += _TIE
            tried += 1
            if tried == search.features_tried:
                break
    ranked = np.argsort(-merits, kind="mergesort")[: min(tried, len(chosen))]
    if tried == 0 or merits[ranked[0]] <= _TIE:
        return False
    width = len(ranked)
    # Numba takes seconds longer to compile an assignment to a slice than a loop.
    for m in range(width):
        chosen[m] = ranked[m]
    plane[0], plane[-1] = 1, offsets[ranked[0]]
    # As in OC1, a node with under twice as many samples as dimensions keeps the axis-parallel split.
    if width < 2 or len(rows) < 2 * width:
        return True

    points = np.ones((width + 1, len(rows)))
    for m in range(width):
        for j in range(len(rows)):
            points[m, j] = columns[ranked[m], rows[j]]
    best = (merits[ranked[0]] + _TIE) * search.axis_bias
    for restart in range(search.restarts):
        if restart == 0:
            trial, start = np.zeros(width + 1), merits[ranked[0]] - _TIE
            trial[0], trial[-1] = 1, offsets[ranked[0]]
        else:
            trial, start = np.random.uniform(-1, 1, width + 1), 0.0
        goodness = _climb(trial, start, points, node, search)
        if goodness > best + _TIE:
            best, plane[-1] = goodness, trial[-1]
            for m in range(width):
                plane[m] = trial[m]
    return True


@numba.njit(cache=True)
def _goes_right(columns: FloatArray, row: int, chosen: Ints, plane: FloatArray) -> bool:
    value = plane[-1]
    for m in range(len(chosen)):
        value += plane[m] * columns[chosen[m], row]
    return bool(value > 0)


_SEARCH = numba.typeof(Search(True, 0, 0, 0, 0, 0.0, 0.0, 0))


@numba.njit((numba.f8[:, ::1], numba.i8[::1], numba.f8[::1], _SEARCH, numba.i8), cache=True)
def grow(
    columns: FloatArray, classes: Ints, weights: FloatArray, search: Search, seed: int
) -> tuple[Ints, Ints, FloatArray]:
    """A tree for the samples with a weight: each node's left child, features and hyperplane.

    `columns` has one row a feature. The right child follows the left one, and a leaf's is 0.
    """
    np.random.seed(seed)
    class_count = classes.max() + 1
    histogram = np.zeros((2 * _BINS_A_SIDE, class_count))
    members, depths = [np.flatnonzero(weights)], [0]
    lefts = np.zeros(2 * len(members[0]), np.int64)
    chosen = np.zeros((len(lefts), search.features_combined), np.int64)
    planes = np.zeros((len(lefts), search.features_combined + 1))
    for index in range(len(lefts)):
        if index == len(members):
            break
        rows, members[index] = members[index], lefts[:0]
        totals = np.zeros(class_count)
        for row in rows:
            totals[classes[row]] += weights[row]
        if np.count_nonzero(totals) < 2 or depths[index] == search.max_depth:
            continue
        node = Node(classes[rows], weights[rows], totals, np.empty(len(rows)), np.empty_like(rows), histogram)
        if not _best_split(columns, rows, node, search, chosen[index], planes[index]):
            continue
        is_right = np.array([_goes_right(columns, row, chosen[index], planes[index]) for row in rows])
        if is_right.any() and not is_right.all():
            lefts[index] = len(members)
            members.extend([rows[~is_right], rows[is_right]])
            depths.extend([depths[index] + 1] * 2)
    count = len(members)
    return lefts[:count].copy(), chosen[:count].copy(), planes[:count].copy()


@numba.njit("(f8[:, ::1], i8[::1], i8[:, ::1], f8[:, ::1])", cache=True)
def leaves_of(columns: FloatArray, lefts: Ints, chosen: Ints, planes: FloatArray) -> Ints:
    """Return the leaf that each sample of `columns` reaches in the tree of `lefts`, `chosen` and `planes`."""
    leaves = np.zeros(columns.shape[1], np.int64)
    for row in range(len(leaves)):
        node = 0
        while lefts[node]:
            node = lefts[node] + _goes_right(columns, row, chosen[node], planes[node])
        leaves[row] = node
    return leaves


@numba.njit("(i8[::1], f8[:, ::1])", cache=True)
def summed_upwards(lefts: Ints, at_leaves: FloatArray) -> FloatArray:
    """Each node's sum over the leaves below it."""
    sums = at_leaves.copy()
    for node in range(len(lefts) - 1, -1, -1):
        if lefts[node]:
            for k in range(sums.shape[1]):
                sums[node, k] = sums[lefts[node], k] + sums[lefts[node] + 1, k]
    return sums
