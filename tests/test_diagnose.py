"""`diagnose`: its numbers against independent references, its files, and what it refuses."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.calibration import calibration_curve
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

import kevbench
from kevbench.api.own_data import own_task
from kevbench.diagnostics.latex import classes_latex, confusion_latex
from kevbench.diagnostics.permutations import permutations_of
from kevbench.diagnostics.refits import nested_order
from kevbench.diagnostics.scores import (
    calibration_estimates,
    class_scores,
    confusion_counts,
    reliability_bins,
)
from kevbench.errors import InputError
from kevbench.evaluation.classification import PooledClassification
from kevbench.execution.cell import CellRunner
from kevbench.execution.jobs import Executor, JobEvent
from kevbench.execution.plan import make_plan
from kevbench.execution.run import execute_plan
from kevbench.signal.curves import Curve, Curves
from kevbench.signal.windows import Windows
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.python_methods import split_methods
from kevbench.store.records import Explanation
from kevbench.tracking.figures import explanation_artifacts

CLASSES = np.array(
    ["$x^{ and $y", "=SUM(A1) & 5%_#", "Ultraluminous X-ray source with a neutron star accretor 2"]
)


def run_here(table, folder, methods, drop=(), settings=None, seeds=1):
    """Runs without worker processes or MLflow, which are slow to start."""

    def run(cells, payloads):
        for cell in cells:
            inputs, folds = payloads[cell.data_digest]
            yield [JobEvent(cell.key, CellRunner(lambda _: None).run(cell, inputs, folds[cell.fold]))]

    table.to_csv(folder / "sources.csv", index=False)
    task = own_task(folder / "sources.csv", "class", "object", drop, (), settings, folder / "results/tasks")
    named, estimators = split_methods(methods)
    experiment = ExperimentSpec(name="test", tasks=[str(task)], methods=named, trials=0, seeds=seeds)
    execute_plan(make_plan([experiment], estimators), folder / "results", Executor(run, "cpu", 1, 1))
    return folder / "results"


@pytest.fixture(scope="module")
def catalogue():
    """Faint sources are noisy. Some rows have no label, and the label of row 10 is wrong."""
    random = np.random.default_rng(0)
    objects = np.arange(300).repeat(2)
    flux = 10 ** random.uniform(-15, -12, 600)
    table = pd.DataFrame(
        {
            "Designation": [f"J{number:06d}" for number in random.choice(240_000, 600, replace=False)],
            "object": [f"object {number}" for number in objects],
            "class": CLASSES[objects % 3],
            "hardness": objects % 3 + random.normal(size=600) * np.where(flux < 3e-14, 0.9, 0.2),
            "noise": random.normal(size=600),
            "mission": random.choice(["XMM", "Swift"], 600),
            "flux": np.where(np.arange(600) % 20 == 7, -999, flux),
        }
    )
    table.loc[10, ["class", "hardness"]] = CLASSES[0], 5.0
    table.loc[:5, "class"] = None
    return table


@pytest.fixture(scope="module")
def results(catalogue, tmp_path_factory):
    methods = [LogisticRegression(), RidgeClassifier(), DecisionTreeClassifier(max_depth=3, max_features=1)]
    return run_here(catalogue, tmp_path_factory.mktemp("run"), methods, drop=["flux"], seeds=2)


@pytest.fixture(scope="module")
def found(results):
    return kevbench.diagnose(
        LogisticRegression(), results, by=["flux", "Mission"], bins=2, out=results / "paper"
    )


def first_seed(diagnosis):
    return diagnosis.tables["predictions"].query("seed == 0")


def test_the_scores_are_those_of_scikit_learn(found):
    rows = first_seed(found)
    probabilities = rows.filter(regex="^p_")
    np.testing.assert_array_equal(
        found.tables["confusion"].iloc[:, 1:], metrics.confusion_matrix(rows["truth"], rows["label"])
    )
    purity, completeness, _, members = metrics.precision_recall_fscore_support(rows["truth"], rows["label"])
    np.testing.assert_allclose(
        found.tables["classes"][["purity", "completeness", "members"]].T, [purity, completeness, members]
    )
    accuracy, mean = calibration_curve(rows["truth"] == rows["label"], probabilities.max(axis=1), n_bins=15)
    diagram = found.tables["reliability"]
    np.testing.assert_allclose(diagram[["accuracy", "mean_probability"]].T, [accuracy, mean])
    scores = found.tables["scores"].set_index("metric")["value"]
    assert scores["brier_score"] == pytest.approx(metrics.brier_score_loss(rows["truth"], probabilities))
    assert scores["calibration_error"] == pytest.approx(
        np.average(abs(accuracy - mean), weights=diagram["count"])
    )


def test_samples_have_the_users_names_and_keep_their_ids(found, results, catalogue):
    rows = first_seed(found)
    theirs = catalogue.set_index("Designation").loc[rows["Designation"]]
    assert list(theirs["class"]) == list(rows["truth"])
    assert list(theirs["object"]) == list(rows["object"])
    (task,) = results.glob("tasks/*.toml")
    for ranked in (found.tables["suspects"], kevbench.suspects(task, results)):
        assert list(ranked.loc[0, ["id", "Designation"]]) == ["12", catalogue.loc[10, "Designation"]]


def test_scores_are_binned_by_a_dropped_column_and_by_a_category(found, catalogue):
    rows = first_seed(found).drop(columns="flux").merge(catalogue, on="Designation")
    is_right = rows["truth"] == rows["label"]
    flux = rows["flux"].where(rows["flux"] > 0)
    faint, bright, missing = (row for _, row in found.tables["by-flux"].iterrows())
    assert abs(faint["members"] - bright["members"]) <= 1
    assert faint["accuracy_high"] < bright["accuracy_low"]
    is_faint = flux <= faint["to"] * (1 + 1e-9)
    assert faint["f1"] == pytest.approx(
        metrics.f1_score(*rows[is_faint][["truth", "label"]].T.values, average="macro")
    )
    assert missing["accuracy"] == pytest.approx(is_right[flux.isna()].mean())
    np.testing.assert_allclose(
        found.tables["by-Mission"]["accuracy"], is_right.groupby(rows["mission"]).mean()
    )


def test_the_refits_agree_with_the_run_and_with_scikit_learn(found, catalogue):
    curve = found.tables["learning-curve"]
    assert curve["f1"].iloc[-1] == pytest.approx(
        found.tables["scores"].set_index("metric").loc["f1", "value"]
    )
    np.testing.assert_allclose(curve["training_samples"], 2 * curve["training_groups"])
    importance = found.tables["importance"].set_index("feature")
    assert importance.index[importance["importance_low"] > 0].tolist() == ["hardness"]
    assert set(importance.index) == {"hardness", "noise", "mission"}
    X, y = catalogue.dropna()[["hardness", "noise"]], catalogue.dropna()["class"]
    reference = permutation_importance(
        LogisticRegression().fit(X, y), X, y, scoring="f1_macro", random_state=0
    )
    assert importance.loc["hardness", "importance"] == pytest.approx(reference.importances_mean[0], abs=0.04)
    assert not found.notes


def test_every_table_and_figure_is_written_and_text_stays_text(found, results):
    folder = results / "paper"
    assert set(found.figures) == {
        *("confusion", "classes", "predictions", "reliability", "suspects"),
        *("by-flux", "by-Mission", "learning-curve", "importance"),
    }
    for name in found.figures:
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert b"/Type3" not in (folder / f"{name}.pdf").read_bytes()
        assert len(pd.read_csv(folder / f"{name}.csv")) == len(found.tables[name])
    assert "'=SUM(A1)" in (folder / "classes.csv").read_text()
    assert r"=SUM(A1) \& 5\%\_\#" in (folder / "confusion.tex").read_text()
    assert "297 groups" in json.loads((folder / "diagnosis.json").read_text())["files"]["classes.pdf"]


def test_seeds_are_averaged_as_on_the_leaderboard(results):
    found = kevbench.diagnose("DecisionTreeClassifier", results)
    by_seed = [
        metrics.recall_score(rows["truth"], rows["label"], average=None)
        for _, rows in found.tables["predictions"].groupby("seed")
    ]
    assert not np.allclose(*by_seed)
    np.testing.assert_allclose(found.tables["classes"]["completeness"], np.mean(by_seed, axis=0))
    assert "Pass the estimator itself" in found.notes[0]


def test_only_its_own_files_are_replaced(found, results, tmp_path):
    folder = shutil.copytree(results / "paper", tmp_path / "paper")
    (folder / "draft.tex").write_text("mine")
    plain = kevbench.diagnose("RidgeClassifier", results, refit=False, out=folder)
    assert "gives no probabilities" in plain.notes[0]
    assert {path.stem for path in folder.iterdir()} == {*plain.tables, "diagnosis", "draft"}
    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(InputError, match=r"predictions\.csv would be overwritten"):
        kevbench.diagnose("RidgeClassifier", results, out=tmp_path)


def test_moved_data_is_found_and_changed_data_lends_no_names(results, catalogue, tmp_path):
    moved = shutil.copytree(results.parent, tmp_path / "moved") / "results"
    assert "Designation" in kevbench.suspects("sources-class-by-object", moved)
    catalogue[::-1].to_csv(moved.parent / "sources.csv", index=False)
    found = kevbench.diagnose(RidgeClassifier(), moved)
    assert "Designation" not in found.tables["predictions"]
    assert "importance" not in found.tables
    assert sum("has changed since the run" in note for note in found.notes) == 2


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("RidgeClassifer", {}, "Did you mean 'RidgeClassifier'"),
        ("RidgeClassifier", {"by": "flx"}, "Did you mean 'flux'"),
        ("RidgeClassifier", {"task": "sources-sim"}, "no classifier with the task"),
        ("RidgeClassifier", {"bins": 1}, "at least 2"),
        (RidgeClassifier(alpha=2), {}, "with these parameters"),
    ],
)
def test_a_wrong_call_names_its_remedy(method, options, message, results):
    with pytest.raises(InputError, match=message):
        kevbench.diagnose(method, results, **options)


class Spy(BaseEstimator):
    """Notes which objects each fit saw and was asked about, by a column that is constant for each."""

    calls: ClassVar[list] = []

    def fit(self, X, y):
        self.seen_ = set(X["mark"])
        if len(X) < 8:
            raise ValueError("too few")
        return self

    def predict(self, X):
        Spy.calls.append((self, set(X["mark"])))
        return np.zeros(len(X), int)


def test_no_refit_trains_on_a_group_that_it_is_tested_on(tmp_path):
    random = np.random.default_rng(0)
    objects = np.arange(40).repeat(2)
    table = pd.DataFrame({"object": objects, "class": objects % 2, "mark": random.random(40)[objects]})
    results = run_here(table.assign(other=random.random(80)), tmp_path, [Spy()])
    Spy.calls.clear()
    found = kevbench.diagnose(Spy(), results)
    first_question = {}
    for model, asked in Spy.calls:
        first_question.setdefault(model, asked)
    assert [len(model.seen_) for model in first_question] == [4, 8, 16, 32] * 5
    assert all(model.seen_.isdisjoint(asked) for model, asked in first_question.items())
    assert any("no point at 6% of the groups" in note for note in found.notes)


def test_small_training_sets_have_whole_groups_of_every_class():
    samples = pd.DataFrame({"group": np.arange(200) // 2, "label": ["common"] * 180 + ["rare"] * 20})
    places = nested_order(samples, np.random.RandomState(0))
    assert samples[places < 2]["label"].value_counts().to_dict() == {"common": 2, "rare": 2}
    assert samples[places < 50]["label"].value_counts().to_dict() == {"common": 90, "rare": 10}


@pytest.mark.parametrize("inputs", ["windows", "curves"])
def test_listed_light_curves_are_judged_as_objects(inputs, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"path": [f"{number}.csv" for number in range(24)], "object": np.arange(24) // 2})
    table = table.assign(**{"class": table["object"] % 2, "distance": table["object"] // 6})
    for path, is_bright in zip(table["path"], table["class"], strict=True):
        curve = {"time": np.arange(32), "rate": random.poisson(100 + 200 * is_bright, 32)}
        pd.DataFrame(curve).to_csv(tmp_path / path, index=False)
    method = "brightness" if inputs == "windows" else "median-flux"
    results = run_here(table, tmp_path, [method], settings={"inputs": inputs})
    found = kevbench.diagnose(method, results, by="distance")
    rows = found.tables["predictions"].merge(table, on="path")
    assert (rows["truth"].astype(int) == rows["class"]).all()
    assert len(found.tables["objects"]) == found.tables["classes"]["members"].sum() == 12
    assert list(found.tables["by-distance"]["members"]) == [6, 6]
    assert found.tables["importance"]["importance"].iloc[0] > 0.2


def test_each_permutation_of_a_light_curve_changes_one_thing():
    random = np.random.RandomState(0)
    rows, donors = np.arange(2), np.array([1, 0])
    values = random.uniform(1, 2, (2, 2, 16)) * np.array([1, 10])[:, None, None]
    windows = Windows.of(values)
    made = {
        name: np.asarray(make(rows, donors, random))
        for name, make in permutations_of(windows, windows).items()
    }
    np.testing.assert_allclose(made["mean level"].mean(axis=(1, 2)), values.mean(axis=(1, 2))[::-1], 1e-5)
    np.testing.assert_allclose(np.sort(made["order in time"]), np.sort(values), 1e-5)
    assert not np.allclose(made["order in time"], values)
    np.testing.assert_allclose(made["band 2"], np.stack([values[:, 0], values[::-1, 1]], axis=1), 1e-5)
    curves = Curves.of([Curve.of(np.arange(9), np.arange(9) + 1), Curve.of([0, 40, 80], [10, 50, 90])])
    made = {name: make(rows, donors, random) for name, make in permutations_of(curves, curves).items()}
    assert [np.median(curve.values) for curve in made["mean level"]] == pytest.approx([50, 5])
    assert [curve.times[-1] for curve in made["time scale"]] == pytest.approx([80, 8])
    assert (
        sorted(made["order in time"][0].values)
        == list(curves[0].values)
        != list(made["order in time"][0].values)
    )


def test_intervals_count_groups_and_not_their_copied_rows():
    truth = pd.DataFrame({"label": ["a", "b"] * 100, "group": np.arange(200)})
    predictions = truth[["label"]].mask(truth["group"] < 40, "b")
    exact = binomtest(80, 100).proportion_ci()
    for copies in (1, 20):
        scorer = PooledClassification(
            *(pd.concat([t] * copies, ignore_index=True) for t in (predictions, truth))
        )
        limits = class_scores([scorer]).loc[0, ["completeness_low", "completeness_high"]]
        assert list(limits) == pytest.approx([exact.low, exact.high], abs=0.01)


def test_the_interval_of_the_calibration_error_tells_noise_from_overconfidence():
    random = np.random.default_rng(0)
    claimed = random.uniform(0.5, 1, 1000)
    predictions = pd.DataFrame({"label": "a", "p_a": claimed, "p_b": 1 - claimed})
    for excess in (0, 0.15):
        labels = np.where(random.random(1000) < claimed - excess, "a", "b")
        scorer = PooledClassification(predictions, pd.DataFrame({"label": labels, "group": np.arange(1000)}))
        error = calibration_estimates([scorer])["calibration_error"]
        assert error.low <= excess <= error.high
        assert (error.low > 0) == (excess > 0)


def test_the_diagram_judges_the_likeliest_class_where_a_method_chooses_another():
    predictions = pd.DataFrame({"label": ["rare"] * 4, "p_common": 0.7, "p_rare": 0.3})
    truth = pd.DataFrame({"label": ["common"] * 3 + ["rare"], "group": range(4)})
    assert list(reliability_bins([PooledClassification(predictions, truth)])["accuracy"]) == [0.75]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_of_thirty_classes_compiles_and_fits_the_page(tmp_path):
    names = [*CLASSES, '[WC] ~\\ <b> "`', "\N{GREEK SMALL LETTER GAMMA} Cas \N{SUN}", *map(str, range(25))]
    truth = pd.DataFrame({"label": names * 4, "group": np.arange(120)})
    judged = [PooledClassification(truth[["label"]].replace("0", "1"), truth)]
    tables = confusion_latex(confusion_counts(judged), "95% of $") + classes_latex(class_scores(judged), "_")
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path(tmp_path, "paper.tex").write_text(start + tables + r"\end{document}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, check=True
    )
    assert b"Overfull" not in done.stdout


def test_the_shap_figure_has_every_class_and_the_missing_values():
    rows = [[1.0, np.nan], [2.0, 3.0], [np.nan, 4.0]]
    shap = {name: [[0.1, 0.2]] * 3 for name in "abcdef"}
    figure = explanation_artifacts([Explanation(importances={"x": 1, "y": 0}, rows=rows, shap=shap)], "")[
        "shap.png"
    ]
    panels = [axes for axes in figure.axes if axes.get_title()]
    assert [axes.get_title() for axes in panels] == list(shap)
    dots = panels[-1].collections[0]
    dots.update_scalarmappable()
    assert np.ma.count(dots.get_offsets()) == 12
    assert (dots.get_facecolors()[:, 3] == 1).all()
