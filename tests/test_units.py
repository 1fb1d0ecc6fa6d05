"""The unit of a column changes no built-in method's predictions on a user's table."""

import numpy as np
import pandas as pd
import pytest
from helpers import write_method
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

import kevbench
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.folds import Part
from kevbench.specs.catalogue import builtins, find
from kevbench.specs.method import MethodSpec
from kevbench.specs.python_methods import split_methods

TABLE_METHODS = [method for method in builtins(MethodSpec) if method.takes_features and not method.requires]
POWERS = st.lists(st.integers(-40, 50), min_size=4, max_size=4)


def sources(count=240):
    """Only the flux tells the class. The luminosities of stars lie far below those of the many quasars."""
    random = np.random.default_rng(0)
    classes = np.arange(count) % 3
    table = pd.DataFrame(
        {
            "flux": 10 ** (0.5 * classes + random.normal(0, 0.1, count)),
            "luminosity": 10 ** np.where(random.random(count) < 0.7, 14.0, 0) * random.lognormal(size=count),
            "colour": np.where(random.random(count) < 0.2, np.nan, random.normal(size=count)),
            "velocity": random.normal(0, 300, count),
        }
    )
    return table, classes.astype(str)


def predictions(method, table, labels):
    factory = EstimatorFactory(method, "own", 0, "cpu", has_raw_units=True)
    smaller = {method.stages.parameter: method.stages.sizes[0]} if method.stages else {}
    learner = factory.learner(factory.defaults | smaller)
    samples = pd.DataFrame(
        {"label": labels, "group": np.arange(len(table)), "episode": 0, "cluster_count": 3}
    )
    whole, half = Part(table, samples), len(table) // 2
    learner.fit(whole.subset(np.arange(half)))
    return learner.predict(whole.subset(np.arange(half, len(table))).unlabelled()).iloc[:, 0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", TABLE_METHODS, ids=lambda method: method.name)
@settings(max_examples=5)
@given(powers=POWERS)
@example(powers=[-13, 30, -40, 50])
def test_any_powers_of_ten_give_the_same_predictions(method, powers):
    table, labels = sources()
    rescaled = predictions(method, table * 10.0 ** np.array(powers), labels)
    assert (rescaled == predictions(method, table, labels)).mean() >= 0.99


def test_a_forest_tells_faint_classes_apart_below_a_bright_majority():
    random = np.random.default_rng(0)
    exponents = random.choice([29, 32, 44], 300, p=[0.15, 0.15, 0.7])
    table = pd.DataFrame({"luminosity": 10.0 ** (exponents + random.normal(0, 0.2, 300))})
    found = predictions(find(MethodSpec, "random-forest"), table, exponents.astype(str))
    assert list(found) == list(exponents[150:].astype(str))


@pytest.mark.parametrize("unit", [1e-13, 1e42])
@pytest.mark.parametrize(
    ("estimator", "is_blind"),
    [
        (RandomForestClassifier(), True),
        (make_pipeline(SimpleImputer(), BaggingClassifier()), True),
        (make_pipeline(QuantileTransformer(), RandomForestClassifier()), False),
        (HistGradientBoostingClassifier(), False),
    ],
)
def test_only_a_users_tree_that_would_be_blind_is_stopped(estimator, is_blind, unit):
    factory = EstimatorFactory(split_methods([estimator])[1][0], "own", 0, "cpu", has_raw_units=True)
    table = sources()[0]
    factory.check_units(table)
    assert factory.learner(factory.defaults).preprocessor is None, "it gets the values as given"
    if is_blind:
        with pytest.raises(kevbench.InputError, match=r"blind to 'flux'.*preprocess"):
            factory.check_units(table.assign(flux=table["flux"] * unit))
    else:
        factory.check_units(table.assign(flux=table["flux"] * unit))


def test_the_named_preprocess_mends_a_users_tree_and_its_saved_model(toys):
    table, labels = sources()
    table.assign(flux=table["flux"] * 1e-13, kind=labels).to_csv("cgs.csv", index=False)
    options = {"data": "cgs.csv", "label": "kind", "group": "none", "keep": "flux", "trials": 0}
    tree = write_method(toys, "tree", "sklearn.tree.DecisionTreeClassifier")
    with pytest.raises(kevbench.InputError, match='Add preprocess = "rescale"'):
        kevbench.run(methods=tree, **options)
    write_method(toys, "tree", "sklearn.tree.DecisionTreeClassifier", 'preprocess = "rescale"')
    kevbench.fit(out="model", method=tree, **options)
    assert list(kevbench.predict("model", "cgs.csv", trust=[tree]).table["label"]) == list(labels)
