"""scikit-learn's classification metrics, from counts, for many resamples at once."""

import numpy as np

from kevbench.evaluation.scorer import Scores
from kevbench.signal.arrays import BoolArray, FloatArray


def metrics_from_counts(right: FloatArray, actual: FloatArray, predicted: FloatArray) -> Scores:
    """The last axis of each count is the class. A ratio with nothing to divide by is zero."""
    precision = _ratio(right, predicted)
    f1 = _ratio(2 * right, actual + predicted)
    seen = actual + predicted > 0
    return {
        "accuracy": _ratio(right.sum(-1), actual.sum(-1)),
        "balanced_accuracy": _mean(_ratio(right, actual), actual > 0),
        "precision": _mean(precision, seen),
        "f1": _mean(f1, seen),
        "precision_weighted": _mean(precision, actual),
        "f1_weighted": _mean(f1, actual),
    }


def metrics_by_class(right: FloatArray, actual: FloatArray, predicted: FloatArray) -> Scores:
    """ClassX's names for recall, precision, and precision over the class's share."""
    reliability = _ratio(right, predicted)
    power = _ratio(reliability * actual.sum(-1, keepdims=True), actual)
    return {"completeness": _ratio(right, actual), "reliability": reliability, "power": power}


def _ratio(top: FloatArray, bottom: FloatArray) -> FloatArray:
    return np.asarray(np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0))


def _mean(values: FloatArray, weights: FloatArray | BoolArray) -> FloatArray:
    return _ratio((values * weights).sum(-1), weights.sum(-1))
