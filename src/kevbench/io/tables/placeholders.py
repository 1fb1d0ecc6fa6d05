"""Finds the numbers, such as -99, that a column uses for "not measured"."""

import numpy as np

from kevbench.signal.arrays import FloatArray

_NINES = 10 - 10.0 ** -np.arange(1, 7)
_MOST_ON_ONE_SIDE = 3
_FEWEST_MEASURED_VALUES = 10


def find_placeholders(values: FloatArray, known_range: tuple[float, float] | None = None) -> list[float]:
    """The values of a column that are repeated and lie far from all its others.

    Only ratios and leading digits are compared, so the unit does not matter. Zero is never a placeholder.
    `known_range` spans honest values seen elsewhere, as in training, which lets a short column be judged.
    """
    values = values[np.isfinite(values)]
    distinct, counts = np.unique(values, return_counts=True)
    repeated = distinct[counts > 1]
    if known_range is not None:
        distinct = np.union1d(distinct, np.linspace(*known_range, _FEWEST_MEASURED_VALUES))
    found = _at_the_end(distinct[::-1], repeated) + _at_the_end(distinct, repeated)
    if known_range is not None:
        found = [value for value in found if not known_range[0] <= value <= known_range[1]]
    return sorted(found)


def _at_the_end(distinct: FloatArray, repeated: FloatArray) -> list[float]:
    """The placeholders that end these sorted values. There may be several, as -999 beyond -99."""
    for count in range(min(_MOST_ON_ONE_SIDE, len(distinct) - 2), 0, -1):
        others = distinct[:-count]
        outer = distinct[-count:].tolist()
        if all(_is_placeholder(value, others, value in repeated) for value in outer):
            return list(outer)
    return []


def _is_placeholder(value: float, others: FloatArray, is_repeated: bool) -> bool:
    """The more that a value looks typed and not measured, the less far from the others it need be."""
    digits = float(f"{abs(value):.11e}".partition("e")[0])
    is_nines = bool(np.isclose(digits, _NINES, rtol=1e-6).any())
    is_round = is_nines or len(set(f"{digits:.5f}".replace(".", "").rstrip("0"))) == 1
    # Among a few flags or codes, distance means little.
    has_many_others = len(others) >= _FEWEST_MEASURED_VALUES
    # A column with one gap has no chance to repeat its -999.
    may_be_a_lone_gap = is_nines and value < 0 and has_many_others
    if value == 0 or not (is_repeated or may_be_a_lone_gap):
        return False

    nearest = float(others[-1])
    middle = float(np.median(others))
    typical = float(np.median(np.abs(others)))
    size = max(abs(nearest), typical)
    has_own_sign = bool((np.sign(others) != np.sign(value)).all())
    # In units of the others' own reach on that side.
    distance = (value - middle) / (nearest - middle)
    if is_nines and has_own_sign:
        return True
    if is_round and is_repeated and value < 0 and has_own_sign and has_many_others:
        # A redshift of -1 is near the others, but an honest -1 would be among the next steps of their scale.
        resolution = float(np.abs(np.diff(others)).min())
        if _exceeds((nearest - value) / resolution, 10):
            return True
    if is_nines and is_repeated:
        return _exceeds(distance, 3) and _exceeds(abs(value) / size, 2)
    # In a long tail each value may be many times the last, so the step is set against the tail's length.
    step = (abs(value) / size) / (size / typical)
    is_apart = has_own_sign or _exceeds(step, 10 if is_round else 1000)
    return has_many_others and _exceeds(distance, 10) and is_apart


def _exceeds(ratio: float, limit: float) -> bool:
    """Whole numbers can meet a limit exactly, and rounding in another unit must not then decide."""
    return ratio > limit * (1 + 1e-6)
