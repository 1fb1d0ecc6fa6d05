"""What a fitted tree model relies on: its own importances, and SHAP values on held-out rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from kevbench.protocol.folds import Part
from kevbench.protocol.learners import Classifier, Learner
from kevbench.protocol.preprocessing import PowerOfTenScaler
from kevbench.signal.arrays import FloatArray
from kevbench.store.records import Explanation

_EXPLAINED_ROWS = 24
_DRAWS = 16


def explain(learner: Learner, train: Part, test: Part) -> Explanation | None:
    """Return what a `learner` fitted to `train` relies on in `test`, or None if it has no importances."""
    importances = getattr(learner.estimator, "feature_importances_", None)
    if not (isinstance(learner, Classifier) and hasattr(learner.estimator, "predict_proba")):
        return None
    keeps_columns = learner.preprocessor is None or isinstance(learner.preprocessor, PowerOfTenScaler)
    if importances is None or not (isinstance(train.inputs, pd.DataFrame) and keeps_columns):
        return None
    columns = list(train.inputs)
    random = np.random.default_rng(0)

    def predict(values: FloatArray) -> FloatArray:
        part = Part(pd.DataFrame(values, columns=columns), pd.DataFrame({"group": np.arange(len(values))}))
        return np.asarray(learner.predict(part).drop(columns="label"))

    rows, background = (
        np.asarray(part.subset(random.permutation(len(part.samples))[:count]).inputs, float)
        for part, count in ((test, _EXPLAINED_ROWS), (train, _DRAWS))
    )
    shap = shap_values(predict, rows, background, _DRAWS).round(5)
    return Explanation(
        importances=dict(zip(map(str, columns), importances, strict=True)),
        rows=rows.tolist(),
        shap={name: shap[..., place].tolist() for place, name in enumerate(learner.classes)},
    )


def shap_values(
    predict: Callable[[FloatArray], FloatArray],
    rows: FloatArray,
    background: FloatArray,
    draws: int,
    seed: int = 0,
) -> FloatArray:
    """Return the SHAP values of `predict` at `rows`, in the shape (rows, features, outputs).

    A feature that is left out takes its value from a row of `background`. Each of the `draws` adds the
    features in a random order and in its reverse, which is exact up to interactions of two features.
    """
    random = np.random.default_rng(seed)
    count, width = rows.shape
    ranks = random.random((count, draws, width)).argsort(axis=2)
    ranks = np.concatenate([ranks, width - 1 - ranks], axis=1)
    hidden = np.tile(background[np.resize(random.permutation(len(background)), draws)], (2, 1))
    is_revealed = ranks[:, :, None, :] < np.arange(width + 1)[:, None]
    mixed = np.where(is_revealed, rows[:, None, None], hidden[:, None])
    gains = np.diff(predict(mixed.reshape(-1, width)).reshape(count, 2 * draws, width + 1, -1), axis=2)
    return np.asarray(np.take_along_axis(gains, ranks[..., None], axis=2).mean(axis=1))
