"""aeon's MiniRocket and QUANT as classifiers of windows."""

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.classification.interval_based import QUANTClassifier
from scipy.special import softmax

from kevbench.estimators.rivals.series import SeriesClassifier
from kevbench.signal.arrays import Float32Array, FloatArray, IndexArray


class MiniRocket(SeriesClassifier):
    """Fixed convolution kernels and a ridge classifier (Dempster, Schmidt and Webb 2021).

    aeon gives only probabilities of 0 and 1, which cannot rank samples. These are the softmax of the ridge
    scores: the most probable class is aeon's, but they are not calibrated.

    Parameters
    ----------
    n_kernels, max_dilations_per_kernel, class_weight, n_jobs, random_state
        As in aeon's `MiniRocketClassifier`, with its defaults.
    """

    def __init__(
        self,
        n_kernels: int = 10_000,
        max_dilations_per_kernel: int = 32,
        class_weight: str | None = None,
        n_jobs: int = 1,
        random_state: int | None = None,
    ) -> None:
        self.n_kernels = n_kernels
        self.max_dilations_per_kernel = max_dilations_per_kernel
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, values: Float32Array, codes: IndexArray) -> None:
        self.pipeline_ = MiniRocketClassifier(**self.get_params()).fit(values, codes).pipeline_

    def _predict_proba(self, values: Float32Array) -> FloatArray:
        scores = np.asarray(self.pipeline_.decision_function(values), float)
        return np.asarray(softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, axis=1))


class Quant(SeriesClassifier):
    """Quantiles of dyadic intervals, and extremely randomised trees (Dempster, Schmidt and Webb 2024).

    Parameters
    ----------
    interval_depth, quantile_divisor, class_weight, random_state
        As in aeon's `QUANTClassifier`, with its defaults.
    """

    def __init__(
        self,
        interval_depth: int = 6,
        quantile_divisor: int = 4,
        class_weight: str | None = None,
        random_state: int | None = None,
    ) -> None:
        self.interval_depth = interval_depth
        self.quantile_divisor = quantile_divisor
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit(self, values: Float32Array, codes: IndexArray) -> None:
        fitted = QUANTClassifier(**self.get_params()).fit(values, codes)
        self.transformer_ = fitted.transformer_
        self.forest_ = fitted.estimator_

    def _predict_proba(self, values: Float32Array) -> FloatArray:
        return np.asarray(self.forest_.predict_proba(self.transformer_.transform(values)))
