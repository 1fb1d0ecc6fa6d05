"""The oblique tree beside obliquetree, and counterpart search beside astropy alone. One thread each."""

import inspect

import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from measuring import peak_growth_mb
from obliquetree import Classifier
from sklearn.metrics import f1_score

import kevbench
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.task_data import TaskData
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

pytestmark = pytest.mark.usefixtures("one_thread")


def test_oblique_tree(side_by_side):
    task = find(TaskSpec, "sources-chandra")
    data = TaskData(task, task.resolve({}))
    X, y = data.features.to_numpy(), pd.factorize(data.samples["label"], sort=True)[0]
    factory = EstimatorFactory(find(MethodSpec, "oblique-tree"), task.track, 0, "cpu")

    def mean_f1(fit_and_predict):
        scores = []
        for seed in range(3):
            predicted = np.empty_like(y)
            for fold in data.folds:
                predicted[fold.test_rows] = fit_and_predict(
                    seed, X[fold.train_rows], y[fold.train_rows], X[fold.test_rows]
                )
            scores.append(f1_score(y, predicted, average="macro"))
        return np.mean(scores)

    def ours(seed, train, labels, test):
        return (
            factory.learner(factory.defaults)
            .estimator.set_params(random_state=seed)
            .fit(train, labels)
            .predict(test)
        )

    def peer(seed, train, labels, test):
        # It refuses NaN.
        train, test = (np.where(np.isnan(part), np.nanmedian(train, axis=0), part) for part in (train, test))
        centre, scale = train.mean(axis=0), train.std(axis=0)
        tree = Classifier(max_iter=10, max_depth=10, random_state=seed)
        tree.fit((train - centre) / scale, labels)
        return tree.predict((test - centre) / scale)

    # Compiling is not timed.
    ours(0, X[::20], y[::20], X[:1])
    our_f1, peer_f1 = side_by_side(
        lambda: mean_f1(ours),
        lambda: mean_f1(peer),
        "obliquetree",
        remark="15 fits each, macro F1 {:.3f} and {:.3f}".format,
    )
    assert our_f1 >= peer_f1 > 0.5


def catalogues():
    random = np.random.default_rng(0)
    count = 5_000_000
    stars = pd.DataFrame(
        {"ra": random.uniform(0, 360, count), "dec": np.degrees(np.arcsin(random.uniform(-1, 1, count)))}
    )
    return stars.sample(100_000, random_state=0) * (1 - 1e-6), stars


def astropy_match(sources, stars):
    ours, theirs = (
        SkyCoord(table["ra"].to_numpy(), table["dec"].to_numpy(), unit="deg") for table in (sources, stars)
    )
    rows, separation, _ = ours.match_to_catalog_sky(theirs)
    return np.where(separation.arcsec <= 30, rows, -1)


def test_nearest_counterpart(side_by_side):
    sources, stars = catalogues()

    found, expected = side_by_side(
        lambda: kevbench.match(sources, stars, radius_arcsec=30),
        lambda: astropy_match(sources, stars),
        "astropy",
        rounds=3,
    )
    assert (expected >= 0).mean() > 0.99
    assert (found["match_row"].fillna(-1) == expected).all()


def test_memory_of_matching(report):
    """Each in a process of its own, beyond the imports and the two catalogues."""
    setup = "\n".join(
        [
            "import numpy as np, pandas as pd",
            "from astropy.coordinates import SkyCoord",
            "from kevbench import match",
            inspect.getsource(catalogues),
            inspect.getsource(astropy_match),
            "sources, stars = catalogues()",
            "stars['mag'] = stars['ra'] % 10 + 10",
        ]
    )
    ratio = "counterpart='likelihood-ratio', magnitude='mag', error_arcsec=8"
    calls = {
        "nearest": "match(sources, stars, radius_arcsec=30)",
        "likelihood ratio": f"match(sources, stars, radius_arcsec=30, {ratio})",
        "astropy": "astropy_match(sources, stars)",
    }
    growth = {name: peak_growth_mb(setup, call) for name, call in calls.items()}
    report(", ".join(f"{name} {megabytes:.0f} MB" for name, megabytes in growth.items()))
    assert growth["nearest"] < growth["astropy"]
