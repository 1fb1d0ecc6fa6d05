"""The oblique tree beside obliquetree, and counterpart search beside astropy alone. One thread each."""

import resource
import subprocess
import sys

import numpy as np
import pandas as pd
from astropy.coordinates import SkyCoord
from obliquetree import Classifier
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

import kevbench
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.task_data import TaskData
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec


def test_oblique_tree(side_by_side):
    task = find(TaskSpec, "sources-chandra")
    data = TaskData(task, task.resolve({}))
    X, y = data.features.to_numpy(), pd.factorize(data.samples["label"], sort=True)[0]
    recipe = EstimatorFactory(find(MethodSpec, "oblique-tree"), task.track, 0, "cpu")
    recipe.learner(recipe.defaults)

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
            recipe.learner(recipe.defaults)
            .estimator.set_params(random_state=seed)
            .fit(train, labels)
            .predict(test)
        )

    def peer(seed, train, labels, test):
        # It refuses NaN.
        train, test = (np.where(np.isnan(part), np.nanmedian(train, axis=0), part) for part in (train, test))
        centre, scale = train.mean(axis=0), train.std(axis=0)
        tree = Classifier(random_state=seed)
        tree.fit((train - centre) / scale, labels)
        return tree.predict((test - centre) / scale)

    with threadpool_limits(1):
        our_f1, peer_f1 = side_by_side(lambda: mean_f1(ours), lambda: mean_f1(peer), "obliquetree")
    print(f"15 fits each. Sky-grouped macro F1 over three seeds: {our_f1:.3f} and {peer_f1:.3f}")
    assert peer_f1 > 0.4


def catalogues():
    random = np.random.default_rng(0)
    count = 5_000_000
    stars = pd.DataFrame(
        {"ra": random.uniform(0, 360, count), "dec": np.degrees(np.arcsin(random.uniform(-1, 1, count)))}
    )
    return stars.sample(100_000, random_state=0) * (1 - 1e-6), stars


def test_nearest_counterpart(side_by_side):
    sources, stars = catalogues()

    def peer():
        ours, theirs = (
            SkyCoord(table["ra"].to_numpy(), table["dec"].to_numpy(), unit="deg")
            for table in (sources, stars)
        )
        rows, separation, _ = ours.match_to_catalog_sky(theirs)
        return np.where(separation.arcsec <= 30, rows, -1)

    found, expected = side_by_side(
        lambda: kevbench.match(sources, stars, radius_arcsec=30), peer, "astropy", rounds=3
    )
    assert (found["match_row"].fillna(-1) == expected).all()


def test_memory_of_a_process_that_matches():
    print("\nPeak memory:", subprocess.check_output([sys.executable, __file__], text=True))


if __name__ == "__main__":
    left, right = catalogues()
    options = {"counterpart": "likelihood-ratio", "magnitude": "mag", "error_arcsec": 8}
    kevbench.match(left, right.assign(mag=right["ra"] % 10 + 10), radius_arcsec=30, **options)
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
