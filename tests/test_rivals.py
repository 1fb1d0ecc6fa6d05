"""The outside rivals. Each is skipped without its package; `make test-lowest` has them all."""

import os
import tempfile
import tomllib
from importlib import metadata

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from sklearn.datasets import make_classification

import kevbench
from kevbench.errors import InputError
from kevbench.execution.plan import make_plan
from kevbench.models.storage import Model, ModelCard, load_model, save_model
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.folds import Part
from kevbench.signal.windows import Windows
from kevbench.specs.catalogue import builtins, find
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.method import MethodSpec

FOR_TABLES = ["lightgbm", "catboost", "autogluon"]
FOR_SERIES = ["minirocket", "quant", "chronos"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TRAINING_ROWS = 90


def installed(name):
    method = find(MethodSpec, name)
    if reason := method.unavailable():
        (pytest.fail if os.environ.get("KEVBENCH_TEST_RIVALS") else pytest.skip)(reason)
    return method


def faint_table(labels):
    """Only the flux tells the classes apart. The names are ones that LightGBM and AutoGluon trip over."""
    random = np.random.default_rng(0)
    flux = 1e-13 * (1 + labels + random.normal(0, 0.1, len(labels)))
    noise = random.normal(size=len(labels))
    gappy = np.where(random.random(len(labels)) < 0.3, np.nan, noise)
    return pd.DataFrame({"F[erg/s]": flux, 'a,"b":{c}': gappy, "label": noise[::-1], "empty": np.nan})


def faint_curves(labels):
    """Each class has its own period."""
    random = np.random.default_rng(0)
    phases = np.outer(1 + 3 * labels, np.linspace(0, 2 * np.pi, 48))[:, None]
    return 1e-13 * (3 + np.sin(phases) + random.normal(0, 0.2, (len(labels), 2, 48)))


def awkward_parts(method):
    """Training has a class of one row, and lacks a class that the test has."""
    labels = np.arange(120) % 3
    inputs = Windows.of(faint_curves(labels)) if method.inputs else faint_table(labels)
    samples = pd.DataFrame({"label": np.array(["a", "c", "e"])[labels], "group": np.arange(120) // 6})
    samples.loc[[0, 119], "label"] = ["b", "d"]
    whole = Part(inputs, samples)
    return whole.subset(np.arange(TRAINING_ROWS)), whole.subset(np.arange(TRAINING_ROWS, 120))


def fitted(method, train, seed=0, **changed):
    factory = EstimatorFactory(method, "own", seed, "cpu", has_raw_units=True)
    factory.check()
    learner = factory.learner(factory.defaults | changed)
    learner.fit(train)
    return learner


@pytest.mark.parametrize("name", FOR_TABLES + FOR_SERIES)
def test_it_learns_awkward_data_reproducibly_and_leaves_no_trace(name, tmp_path, monkeypatch, capfd):
    method = installed(name)
    train, test = awkward_parts(method)
    # The first fit imports the library, and may download weights.
    first = fitted(method, train).predict(test.unlabelled())
    capfd.readouterr()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    second = fitted(method, train).predict(test.unlabelled())
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert list(first) == ["label", "p_a", "p_b", "p_c", "p_e"]
    assert (first["label"].to_numpy() == test.samples["label"].to_numpy()).mean() > 0.9


@pytest.mark.parametrize("name", ["lightgbm", "catboost", *FOR_SERIES])
def test_its_model_is_saved_as_data_and_opens_without_trust(name, tmp_path):
    method = installed(name)
    train, test = awkward_parts(method)
    learner = fitted(method, train)
    card = ModelCard(
        task="own",
        own_task=True,
        uses_task_code=False,
        kind="classify",
        simulated=True,
        settings={},
        method=name,
        parameters={},
        classes=learner.classes,
        columns=[],
        features=None,
        cluster_count_parameter=None,
    )
    save_model(Model(card, learner), tmp_path)
    opened = load_model(tmp_path).learner
    pd.testing.assert_frame_equal(opened.predict(test), learner.predict(test), check_exact=True)


@pytest.mark.parametrize("name", ["lightgbm", "catboost", *FOR_SERIES])
def test_each_searched_parameter_changes_the_model(name):
    method = installed(name)
    train, test = awkward_parts(method)
    small = {method.stages.parameter: method.stages.sizes[0]} if method.stages else {}
    usual = fitted(method, train, **small).predict(test)
    for parameter, values in method.search.items():
        assert values.holds(method.defaults[parameter])
        edges = [v for v in values.choices or (values.low, values.high) if v != method.defaults[parameter]]
        changed = [fitted(method, train, **small, **{parameter: edge}).predict(test) for edge in edges]
        assert not all(usual.equals(each) for each in changed), parameter


def authors_own(name):
    if name == "lightgbm":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(random_state=0, n_jobs=1, verbose=-1)
    if name == "catboost":
        from catboost import CatBoostClassifier

        return CatBoostClassifier(random_seed=0, thread_count=1, silent=True, allow_writing_files=False)
    from aeon.classification.convolution_based import MiniRocketClassifier
    from aeon.classification.interval_based import QUANTClassifier

    return {"minirocket": MiniRocketClassifier, "quant": QUANTClassifier}[name](random_state=0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["lightgbm", "catboost", "minirocket", "quant"])
def test_its_defaults_are_its_authors(name, classes):
    method = installed(name)
    X, y = make_classification(160, 10, n_informative=4, n_classes=classes, random_state=0)
    X = X.astype(np.float32)
    factory = EstimatorFactory(method, "own", 0, "cpu")
    ours = factory.learner(factory.defaults).estimator.fit(X[:100], y[:100])
    theirs = authors_own(name).fit(X[:100], y[:100])
    np.testing.assert_array_equal(ours.predict(X[100:]), theirs.predict(X[100:]).ravel())
    if name == "minirocket":
        assert len(np.unique(ours.predict_proba(X[100:])[:, 0])) == 60
    else:
        np.testing.assert_allclose(ours.predict_proba(X[100:]), theirs.predict_proba(X[100:]), atol=1e-9)


def test_catboost_grows_at_its_first_learning_rate():
    installed("catboost")
    from kevbench.estimators.rivals.catboost import CatBoost

    X, y = make_classification(100, 5, random_state=0)
    model = CatBoost(iterations=20, warm_start=True).fit(X, y)
    first = model.booster_
    model.set_params(iterations=50).fit(X, y)
    assert model.booster_.tree_count_ == 50
    assert model.booster_.get_params()["learning_rate"] == first.learning_rate_
    np.testing.assert_allclose(model.booster_.predict_proba(X, ntree_end=20), first.predict_proba(X))


def test_autogluon_holds_back_whole_groups_and_seeds_every_member(monkeypatch):
    method = installed("autogluon")
    from autogluon.tabular import TabularPredictor

    seen = {}
    real_fit = TabularPredictor.fit

    def watched_fit(self, train_data, tuning_data, **options):
        seen.update(kept=train_data.index, held_back=tuning_data.index)
        real_fit(self, train_data, tuning_data, **options)
        members = [self._trainer.load_model(name) for name in self.model_names(level=1)]
        seen["seeds"] = [member.random_seed for member in members]
        return self

    monkeypatch.setattr(TabularPredictor, "fit", watched_fit)
    train, _ = awkward_parts(method)
    fitted(method, train, seed=5, eval_metric="log_loss")
    groups = train.samples["group"].to_numpy()
    assert len(seen["kept"]) + len(seen["held_back"]) == TRAINING_ROWS
    assert set(groups[seen["kept"]]).isdisjoint(groups[seen["held_back"]])
    assert seen["seeds"] == [np.random.RandomState(5).randint(2**31 - 1)] * 10


def test_chronos_reads_the_start_of_a_curve_that_is_longer_than_its_context():
    installed("chronos")
    from kevbench.estimators.rivals.chronos import embed

    curve = np.random.default_rng(0).normal(size=3000).astype(np.float32)
    reordered = np.r_[np.sort(curve[:900]), curve[900:]]
    first, second = embed(np.stack([curve, reordered])[:, None])
    assert np.abs(first - second).max() > 1e-3


def planned(task, methods=()):
    plan = make_plan([ExperimentSpec(name="test", tasks=[task], methods=methods)])
    return {job.method.name for job in plan.jobs}, " ".join(plan.skipped)


def test_autogluon_runs_only_when_named_and_is_never_fitted(monkeypatch, tmp_path):
    monkeypatch.setattr(MethodSpec, "unavailable", lambda _: None)
    assert planned("sources-sim")[0] & set(FOR_TABLES) == {"lightgbm", "catboost"}
    assert "autogluon" in planned("sources-sim", ["autogluon"])[0]
    with pytest.raises(InputError, match=r"autogluon cannot be saved: .* pickles"):
        kevbench.fit("sources-sim", tmp_path, method="autogluon")


@pytest.mark.parametrize("name", FOR_TABLES + FOR_SERIES)
def test_without_its_package_it_is_skipped_with_the_command(name, monkeypatch):
    def version(package):
        raise metadata.PackageNotFoundError(package)

    monkeypatch.setattr(metadata, "version", version)
    methods, skipped = planned("variability-sim", [name, "logistic"])
    assert name not in methods
    assert f"Skipped {name} on variability-sim" in skipped
    assert "pip install" in skipped


def test_the_extra_meets_what_the_methods_require_and_every_floor_is_pinned():
    lines = (ROOT / "constraints-lowest.txt").read_text().splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): Version(version) for name, version in pairs}
    declared = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["rivals"]]
    floors = {
        canonicalize_name(each.name): next(Version(s.version) for s in each.specifier if s.operator == ">=")
        for each in map(Requirement, declared)
    }
    assert floors == {name: pins[name] for name in floors}
    for method in builtins(MethodSpec):
        for needed in map(Requirement, method.requires):
            assert floors[canonicalize_name(needed.name)] in needed.specifier
