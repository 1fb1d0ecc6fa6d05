import os
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, QuantileTransformer
from sklearn.utils._testing import MinimalClassifier

import kevbench
from kevbench.models.skops_reader import NeedsSkopsError, read_usual_content

KNOWN = {"sklearn.tree._tree.Tree", "sklearn.neural_network._stochastic_optimizers.AdamOptimizer"}
X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])
y = np.arange(60) % 2


@pytest.fixture
def saved_and_read(tmp_path):
    def read(content):
        skops.io.dump(content, tmp_path / "content.skops")
        return read_usual_content(tmp_path / "content.skops", KNOWN.__contains__)

    return read


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("last", [RandomForestClassifier(3), MLPClassifier(4, max_iter=5, random_state=0)])
def test_it_builds_what_skops_builds(saved_and_read, tmp_path, last):
    model = make_pipeline(SimpleImputer(), QuantileTransformer(n_quantiles=9), last).fit(X, y)
    extras = {1: (np.float32(0.5), np.int64(3), float, X.to_numpy().T), 2: np.array(["a", None], object)}
    read, read_extras = saved_and_read([model, extras])
    np.testing.assert_array_equal(read.predict_proba(X), model.predict_proba(X))
    _, expected = skops.io.load(tmp_path / "content.skops", trusted=[*KNOWN, "numpy.dtype"])
    assert joblib.hash(read_extras) == joblib.hash(expected)


def test_an_object_held_twice_stays_one(saved_and_read):
    first, second = saved_and_read([SimpleImputer()] * 2)
    assert first is second


@pytest.mark.parametrize(
    "content",
    [FunctionTransformer(os.getcwd), MinimalClassifier(), Path, np.ma.zeros(2), {False: np.zeros(1)}],
    ids=["function", "private estimator", "class", "masked array", "odd key"],
)
def test_anything_else_is_left_to_skops(saved_and_read, content):
    with pytest.raises(NeedsSkopsError):
        saved_and_read([content])


def test_predicting_a_table_imports_no_library_that_it_does_not_need(tmp_path):
    X.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    options = {"label": "label", "group": "none", "method": "xgboost", "trials": 0, "device": "cpu"}
    kevbench.fit(data=tmp_path / "rows.csv", out=tmp_path / "model", **options)
    code = "import sys, kevbench; kevbench.predict('model', 'rows.csv', 'out.csv'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "xgboost" in modules
    assert not {"astropy", "mlflow", "numba", "skops", "torch"} & set(modules)
