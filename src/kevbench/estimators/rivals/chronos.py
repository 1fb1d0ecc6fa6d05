"""A pretrained forecaster, Chronos-Bolt, as a frozen encoder under a linear classifier."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from chronos import ChronosBoltPipeline
from huggingface_hub import hf_hub_download
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers.utils import logging as transformers_logging

from kevbench.estimators.rivals.series import SeriesClassifier
from kevbench.signal.arrays import Float32Array, FloatArray, IndexArray

# Not parameters, so that a model folder from elsewhere cannot choose what is downloaded.
REPOSITORY = "amazon/chronos-bolt-tiny"
REVISION = "b2a474ce261ca45f27a2113e01fc731cf34f9095"

_FILES = ("config.json", "model.safetensors")
_VALUES_PER_BATCH = 100_000


class Chronos(SeriesClassifier):
    """Logistic regression on each band's Chronos-Bolt embedding (Ansari et al. 2024).

    The encoder is not trained, and is not saved with the classifier.

    Parameters
    ----------
    C, class_weight
        As in scikit-learn's `LogisticRegression`, with its defaults.
    """

    def __init__(self, C: float = 1.0, class_weight: str | None = None) -> None:
        self.C = C
        self.class_weight = class_weight

    def _fit(self, values: Float32Array, codes: IndexArray) -> None:
        linear = LogisticRegression(C=self.C, class_weight=self.class_weight, max_iter=2000)
        self.head_ = make_pipeline(StandardScaler(), linear).fit(embed(values), codes)

    def _predict_proba(self, values: Float32Array) -> FloatArray:
        return np.asarray(self.head_.predict_proba(embed(values)))


def embed(values: Float32Array) -> FloatArray:
    """Return a row of features for each window of `values`, which has the shape (windows, bands, length).

    Each band gives its embedding, averaged over time, and the mean and spread that the encoder takes out.
    """
    count, _, length = values.shape
    curves = values.reshape(-1, length)
    size = max(1, _VALUES_PER_BATCH // length)
    embeddings = [_mean_embedding(curves[first : first + size]) for first in range(0, len(curves), size)]
    levels = np.arcsinh([curves.mean(axis=1, dtype=float), curves.std(axis=1, dtype=float)])
    return np.hstack([np.concatenate(embeddings), levels.T]).reshape(count, -1)


def _mean_embedding(curves: Float32Array) -> Float32Array:
    pipeline = _pipeline()
    # Of a curve that is longer than its context, Chronos would read only the end.
    pieces = torch.tensor(curves).tensor_split(-(-curves.shape[1] // pipeline.model_context_length), dim=1)
    patches = torch.cat([pipeline.embed(piece)[0] for piece in pieces], dim=1)
    return np.asarray(patches.mean(dim=1))


@cache
def _pipeline() -> ChronosBoltPipeline:
    try:
        paths = [Path(hf_hub_download(REPOSITORY, name, revision=REVISION)) for name in _FILES]
    except OSError as error:
        raise ValueError(
            f"The weights of {REPOSITORY} are not on this machine, and could not be downloaded. Run this "
            "once with a network, or set HF_HOME to a copy of a Hugging Face cache that holds them."
        ) from error
    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        return ChronosBoltPipeline.from_pretrained(paths[0].parent)
    finally:
        if had_bars:
            transformers_logging.enable_progress_bar()
