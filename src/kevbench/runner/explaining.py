"""What a fitted tree model relies on: its own importances, and SHAP values on held-out rows."""

import numpy as np
import pandas as pd

from kevbench.evaluation.shapley import shap_values
from kevbench.runner.learners import Classifier, Learner
from kevbench.runner.parts import Part
from kevbench.runner.records import Explanation
from kevbench.signal.arrays import Floats

_ROWS, _DRAWS = 24, 16


def explain(learner: Learner, train: Part, test: Part) -> Explanation | None:
    importances = getattr(learner.estimator, "feature_importances_", None)
    if not (isinstance(learner, Classifier) and hasattr(learner.estimator, "predict_proba")):
        return None
    if importances is None or not isinstance(train.inputs, pd.DataFrame) or learner.preprocessor:
        return None
    columns, random = list(train.inputs), np.random.default_rng(0)

    def predict(values: Floats) -> Floats:
        part = Part(pd.DataFrame(values, columns=columns), pd.DataFrame({"group": np.arange(len(values))}))
        return np.asarray(learner.predict(part).drop(columns="label"))

    rows, background = (
        np.asarray(part.subset(random.permutation(len(part.samples))[:count]).inputs, float)
        for part, count in ((test, _ROWS), (train, _DRAWS))
    )
    shap = shap_values(predict, rows, background, _DRAWS).round(5)
    return Explanation(
        importances=dict(zip(map(str, columns), importances, strict=True)),
        rows=rows.tolist(),
        shap={name: shap[..., place].tolist() for place, name in enumerate(learner.classes)},
    )
