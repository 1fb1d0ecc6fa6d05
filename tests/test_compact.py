"""The compact-object track: its statistics, scores, tasks, explanations and predictions."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import run_entries, task_data, write_observation
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score

import kevbench
from kevbench import InputError
from kevbench.estimators.architectures import Lstm
from kevbench.evaluation.objects import ByObject
from kevbench.evaluation.splits import even_sample
from kevbench.protocol.explanation import shap_values
from kevbench.signal.window_statistics import window_statistics
from kevbench.signal.windows import Windows
from kevbench.tracking.figures import explanation_artifacts
from kevbench.tracks.compact.photons import features, read

SMALL = {"objects": 16, "stride_s": 300}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    st.integers(0, 99),
    st.integers(2, 70),
    st.lists(st.integers(0, 60), min_size=1),
    st.sampled_from([2, 9, 999]),
)
def test_window_statistics_equal_numpy_and_scipy(seed, length, starts, levels):
    series = np.random.default_rng(seed).integers(levels, size=(1, 130)).astype(np.float32) / 7
    series[0, seed] = 1e9
    windows = Windows(series, np.array(starts), length)
    values = np.asarray(windows, float)[:, 0]
    quartiles = np.percentile(values, [0, 25, 50, 75, 100], axis=1)
    shapes = [f(values, axis=1) for f in (stats.variation, stats.skew, stats.kurtosis)]
    expected = np.nan_to_num([values.mean(axis=1), *quartiles, values.std(axis=1), *shapes]).T
    np.testing.assert_allclose(window_statistics(windows), expected, rtol=1e-9, atol=1e-9)


def test_fourier_features_find_a_pulse_and_only_one_set_ignores_the_distance():
    curve = 10 + 3 * np.sin(2 * np.pi * np.arange(1800) / 12) + np.random.default_rng(0).normal(size=1800)
    near, far = Windows.of([curve]), Windows.of([curve / 64])
    table = features(near, {"features": "fourier"})
    assert table.loc[0, ["cycles_1", "amplitude_1"]].tolist() == pytest.approx([150, 0.3], rel=0.05)
    for name, is_free in (("paper", False), ("brightness-free", True)):
        assert np.allclose(*(features(w, {"features": name}) for w in (near, far)), rtol=1e-4) == is_free


def test_an_object_is_judged_by_its_mean_probability_and_counts_once():
    truth = pd.DataFrame({"group": [*"aaabc"], "label": [*"xxxyy"]})
    p_x = np.array([0.4, 0.4, 0.9, 0.2, 0.7])
    predictions = pd.DataFrame({"label": np.where(p_x > 0.5, "x", "y"), "p_x": p_x, "p_y": 1 - p_x})
    scores = ByObject(predictions, truth).overall
    assert scores["f1"] == pytest.approx(f1_score([*"xyy"], [*"xyx"], average="macro"))
    assert scores["row_accuracy"] == accuracy_score(truth["label"], predictions["label"])
    assert ByObject(predictions[["label"]], truth).overall["accuracy"] == pytest.approx(1 / 3)


def test_tuning_samples_come_evenly_from_the_groups():
    samples = pd.DataFrame({"group": np.repeat([0, 1, 2], [1000, 100, 5])})
    assert samples["group"][even_sample(samples, 65)].value_counts().tolist() == [30, 30, 5]


def test_shap_values_equal_their_definition():
    random = np.random.default_rng(0)
    row, background = random.normal(size=4), random.normal(size=(5, 4))

    def model(X):
        return (X[:, 0] * X[:, 1] + np.sin(X[:, 2]))[:, None]

    def worth(known):
        return model(np.where(np.isin(range(4), known), row, background)).mean()

    exact = np.zeros(4)
    for order in itertools.permutations(range(4)):
        for place, feature in enumerate(order):
            exact[feature] += (worth(order[: place + 1]) - worth(order[:place])) / math.factorial(4)
    np.testing.assert_allclose(shap_values(model, row[None], background, 5)[0, :, 0], exact, atol=1e-12)


def test_only_tree_models_are_explained(tmp_path):
    store, entries = run_entries(tmp_path, ["compact-sim"], ["xgboost"], settings=SMALL)
    assert store.cell(entries["majority"].cells[0]).explanation is None
    artifacts = explanation_artifacts(
        [store.cell(name).explanation for name in entries["xgboost"].cells], "$"
    )
    table = artifacts["importances.csv"]
    assert (len(table), table["importance"].sum()) == (10, pytest.approx(1))
    assert table["importance"].corr(table["mean_abs_shap"]) > 0.7
    artifacts["shap.png"].savefig(tmp_path / "shap.png")


def test_the_lstm_has_the_papers_layers():
    layers = list(Lstm(torch.nn.Identity(), 1, 1800, 2, 8, "lstm-pooled").modules())
    assert [layer.bidirectional for layer in layers if isinstance(layer, torch.nn.LSTM)] == [
        True,
        True,
        False,
    ]
    assert [layer.p for layer in layers if isinstance(layer, torch.nn.Dropout)] == [0.3, 0.3, 0.4, 0.3]
    assert sum(isinstance(layer, torch.nn.Linear) for layer in layers) == 3


@pytest.mark.parametrize("hard_kev", [0, 10.02])
def test_an_event_file_gives_the_windows_of_the_simulated_task(hard_kev, tmp_path):
    data = task_data("compact-sim", **SMALL, hard_kev=hard_kev)
    from_file = read(write_observation(tmp_path / "a.evt", "pulsar", [2012, 3]), data.settings)
    rows = np.flatnonzero(data.samples["group"] == "sim-003")
    np.testing.assert_allclose(from_file.inputs, data.inputs[rows], rtol=1e-5)
    assert data.samples.groupby("label")["group"].nunique().tolist() == [12, 4]


def test_real_event_files_are_classified_by_both_tracks(mirror, tmp_path):
    files = [next(mirror.rglob(name)) for name in ("nustar_test.evt.gz", "astrosat_test.fits")]
    kevbench.fit("compact-sim", tmp_path / "compact", settings=SMALL)
    found = kevbench.predict(tmp_path / "compact", files)
    assert (found.table["t_stop"] - found.table["t_start"]).round(3).eq(1800).all()
    assert found.table.groupby("file")["p_pulsar"].nunique().tolist() == [1, 1]
    assert (
        sum("whole field" in note for note in found.notes) == sum("as a whole" in n for n in found.notes) == 2
    )
    kevbench.fit("variability-sim", tmp_path / "classes", method="brightness", settings={"observations": 27})
    windows = kevbench.predict(
        tmp_path / "classes", files[0], settings={"crab_rate": 100000 / 9458.751}
    ).table
    assert windows["mcrab"].median() == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    ("task", "settings", "objects", "folds"),
    [
        ("compact-maxi", {"folds": "each-object"}, [12, 20, 12], 44),
        ("compact-asm", {}, [10, 13, 13], 5),
        ("compact-maxi-windows", {"classes": 3, "colours": True}, [12, 20, 12], 5),
    ],
)
def test_the_real_tasks_hold_their_objects(mirror, task, settings, objects, folds):
    data = task_data(task, **settings)
    assert data.samples.groupby("label")["group"].nunique().tolist() == objects
    assert data.samples["fold"].nunique() == folds
    assert data.features.shape[1] == (30 if "windows" in task else 3)


def test_random_windows_leak_and_whole_record_holds_on_unseen_objects(mirror, tmp_path):
    sweep = {"split": ["grouped", "random"]}
    run_entries(
        tmp_path, ["compact-maxi-windows"], ["random-forest"], sweep=sweep, settings={"stride_rows": 3}
    )
    run_entries(tmp_path, ["compact-maxi"], ["whole-record"])
    scores = kevbench.leaderboard(tmp_path).scores.set_index(["settings", "method", "metric"])["value"]
    assert scores["split=random,stride_rows=3", "random-forest", "row_accuracy"] > 0.95
    assert scores["stride_rows=3", "random-forest", "row_accuracy"] < 0.75
    assert scores["", "whole-record", "accuracy"] >= 40 / 44


@pytest.fixture(scope="module")
def maxi_model(mirror, tmp_path_factory):
    kevbench.fit("compact-maxi", folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture
def days():
    values = np.random.default_rng(0).normal([[0.6, 0.5, 0.5]] * 80 + [[0.3, 0.6, 0.8]] * 80, 0.04)
    table = pd.DataFrame(values, columns=["Intensity", "soft color", "HC"])
    return pd.DataFrame(
        {"Name": np.repeat(["Z 1-2", "P"], 80), "type": "x", "MJD": 58000 + table.index}
    ).join(table)


def test_a_tables_objects_are_judged_apart_however_it_is_written(maxi_model, days, tmp_path):
    days.to_csv(tmp_path / "clean.csv", index=False)
    clean = kevbench.predict(maxi_model, tmp_path / "clean.csv")
    assert clean.table["label"][[0, 159]].tolist() == ["non-pulsing", "pulsar"]
    assert clean.notes[1].startswith("P as a whole: pulsar")
    days.loc[::2, "Name"] = days["Name"].str.lower().str.replace(" ", "")
    mixed = days.sample(frac=1, random_state=0)
    mixed.to_csv(tmp_path / "bare.asc", sep=" ", header=False, index=False)
    bare = kevbench.predict(maxi_model, tmp_path / "bare.asc").table.set_axis(mixed.index).sort_index()
    np.testing.assert_allclose(bare["p_pulsar"], clean.table["p_pulsar"])


@pytest.mark.parametrize(
    ("change", "header", "message"),
    [
        (lambda days: days.assign(Intensity=days["Intensity"] * 50), True, "not relative"),
        (lambda days: days.assign(HC=days["HC"] * 4), True, "MAXI's and the ASM's colours differ"),
        (lambda days: days.drop(columns="HC"), True, "no column 'hard_colour'"),
        (lambda days: pd.DataFrame(np.ones((9, 9))), False, "standard light curves"),
    ],
)
def test_a_table_of_other_quantities_is_refused(maxi_model, days, change, header, message, tmp_path):
    change(days).to_csv(tmp_path / "a.csv", index=False, header=header)
    with pytest.raises(InputError, match=message):
        kevbench.predict(maxi_model, tmp_path / "a.csv")


def test_windows_of_a_table_say_which_days_they_span(mirror, days, tmp_path):
    kevbench.fit("compact-maxi-windows", tmp_path / "model", method="logistic", trials=0)
    days[:130].to_csv(tmp_path / "a.csv", index=False)
    found = kevbench.predict(tmp_path / "model", tmp_path / "a.csv")
    assert found.table[["t_start", "t_stop"]].iloc[[0, -1]].to_numpy().tolist() == [
        [58000, 58059],
        [58020, 58079],
    ]
    assert "Too few rows for a window: P." in found.notes
