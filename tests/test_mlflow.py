"""What the MLflow store holds. Its pages are tested in manual/test_mlflow_page.py."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import free_port, mlflow_runs, write_method
from hypothesis import given
from hypothesis import strategies as st

import kevbench
from kevbench.reporting.boards import make_boards
from kevbench.store.results import Store
from kevbench.tracking.client import connect, open_experiment
from kevbench.tracking.labels import board_name, run_name
from kevbench.tracking.sync import sync
from kevbench.tracking.ui import page_paths
from kevbench.tracking.values import rounded

OPTIONS = {"tasks": ["sources-sim", "states-sim"], "methods": ["knn", "logistic", "kmeans"], "trials": 2}
SMALL = {"sources": 200, "outbursts": 4}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("my results")
    kevbench.run(**OPTIONS, settings=SMALL, out=out)
    return out


def test_each_method_has_one_run_with_its_scores_and_artifacts(results):
    client, runs = mlflow_runs(results)
    scores = pd.read_csv(results / "scores.csv")
    assert list(scores) == ["task", "settings", "method", "metric", "value", "low", "high"]
    pairs = sorted((run.data.tags["task"], run.data.tags["method"]) for run in runs)
    assert pairs == sorted(set(zip(scores["task"], scores["method"], strict=True)))

    run = next(run for run in runs if run.data.tags["method"] == "knn")
    own = scores.query("method == 'knn' and ~metric.str.contains('/')").set_index("metric")["value"]
    # These judge all of a method's seeds together, and a run is one seed.
    expected = own.drop(["seeds", "in_best_set", "beats_chance", "chance_p"]).to_dict()
    assert {"accuracy", "precision", "f1", "fit_s", "predict_s", "tune_s", "peak_memory_mb"} < set(expected)
    assert {name: run.data.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-4)
    assert not any(name.startswith("gpu_") for name in run.data.metrics)
    assert run.data.tags.items() >= {"simulated": "true", "device": "cpu", "settings": "sources=200"}.items()
    assert {"n_neighbors", "setting.split", "tuning.trials"} < set(run.data.params)
    assert run.inputs.dataset_inputs[0].dataset.digest == run.data.tags["data_digest"]
    assert [point.step for point in client.get_metric_history(run.info.run_id, "tuning/fold_0")] == [0, 1]
    artifacts = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert artifacts >= {"predictions.csv", "trials.csv", "confusion.png", "tuning.png", "folds.json"}
    logged = pd.read_csv(client.download_artifacts(run.info.run_id, "predictions.csv"))
    assert (logged["truth"] == logged["label"]).mean() == pytest.approx(expected["accuracy"])

    folds = json.loads(Path(client.download_artifacts(run.info.run_id, "folds.json")).read_text())
    seconds = sum(fold["costs"][step] for fold in folds for step in ("tune_s", "fit_s", "predict_s"))
    assert (run.info.end_time - run.info.start_time) / 1000 == pytest.approx(seconds, abs=0.001)


def test_each_task_has_an_experiment_whose_runs_are_named_by_method(results):
    client, runs = mlflow_runs(results)
    names = {(client.get_experiment(run.info.experiment_id).name, run.info.run_name) for run in runs}
    assert names >= {
        ("[simulated] sources-sim (sources=200)", "[simulated] knn"),
        ("[simulated] states-sim (outbursts=4)", "[simulated] kmeans"),
    }


def test_a_tuning_curve_ends_on_the_chosen_trial(results):
    client, runs = mlflow_runs(results)
    is_last_worse = []
    for run in (run for run in runs if run.data.tags["method"] in OPTIONS["methods"]):
        trials = pd.read_csv(client.download_artifacts(run.info.run_id, "trials.csv"))
        for fold, scores in trials.query("state == 'complete'").groupby("fold")["score"]:
            assert run.data.metrics[f"tuning/fold_{fold}"] == pytest.approx(scores.max(), rel=1e-4)
            is_last_worse.append(scores.iloc[-1] < scores.max() - 0.001)
    assert any(is_last_worse)


@given(st.floats(-1e99, 1e99).filter(lambda value: abs(value) > 1e-99))
def test_a_rounded_value_is_close_and_fits_a_column(value):
    assert rounded(value) == pytest.approx(value, rel=0.005, abs=0)
    assert len(repr(abs(rounded(value))).removesuffix(".0")) <= 10 or abs(value) >= 1e9


def test_warnings_come_before_any_part_of_a_name_that_can_be_cut():
    tags = {"task": "t" * 300, "method": "m" * 300, "leaks": "true", "caveat": "injections; one detector"}
    for name in (board_name(tags), run_name(tags, with_task=False), run_name(tags, with_task=True)):
        assert name.startswith("[leaks, injections] ")
        assert len(name) == 250


def test_a_states_run_has_the_tracks_figures(results):
    client, runs = mlflow_runs(results)
    run = next(run for run in runs if run.data.tags["method"] == "kmeans")
    artifacts = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert artifacts >= {"states.png", "elbow.png", "elbow.csv", "variance_ratios.csv"}
    assert "accuracy/sim-00-canonical" in run.data.metrics
    predictions = pd.read_csv(client.download_artifacts(run.info.run_id, "predictions.csv"))
    counts = predictions.groupby("group")["cluster"].nunique()
    assert counts.min() < counts.max()
    assert run.data.params["n_clusters"] == f"given: {counts.min()} to {counts.max()}"


def test_a_rerun_adds_no_duplicates(results):
    before = {run.info.run_id for run in mlflow_runs(results)[1]}
    (results / ".mlflow-synced").unlink()
    kevbench.run(**OPTIONS, settings=SMALL, out=results)
    assert {run.info.run_id for run in mlflow_runs(results)[1]} == before


def test_the_tracking_uri_and_experiment_are_honoured_and_replaced_results_keep_their_runs(toys, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{toys}/own.db")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "my thesis")

    def current(c, **options):
        rest = f'name = "=α|β/../<b>"\ndefaults.C = {c}'  # noqa: RUF001
        method = write_method(toys, "odd", "sklearn.linear_model.LogisticRegression", rest)
        kevbench.run(tasks="objects.toml", methods=method, out="out", **options)
        client, runs = mlflow_runs(f"sqlite:///{toys}/own.db")
        assert {client.get_experiment(run.info.experiment_id).name for run in runs} == {"my thesis"}
        for run in runs:
            is_current = run.data.tags["current"] == "true"
            assert " on objects" in run.info.run_name
            assert ("outdated" not in run.info.run_name) == is_current
            assert ("in_best_set" in run.data.tags) == is_current
            assert math.isnan(run.data.metrics["method_rank"]) != is_current
        params = [run.data.params for run in runs if run.data.tags["current"] == "true"]
        return len(runs), {(each["C"], each["tuning.seed"]) for each in params if "C" in each}

    assert current(1) == (2, {("1", "0")})
    assert current(2) == (3, {("2", "0")})
    assert current(1, seed=1) == (4, {("1", "1")})
    assert current(1) == (4, {("1", "0"), ("1", "1")})
    assert not (toys / "out/mlflow.db").exists()
    assert ",'=" in (toys / "out/scores.csv").read_text()


@pytest.mark.parametrize(
    "uri", ["http://me:s3cr%40t@{}", "postgresql://me:s3cr@t@{}/runs", "http://{}?password=s3cr"]
)
def test_a_tracking_uris_password_is_never_printed(uri, results, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(f"127.0.0.1:{free_port()}"))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(kevbench.InputError, match="cannot be reached") as error, kevbench.ui(results):
        pass
    printed = capsys.readouterr().err
    assert "not up to date" in printed
    assert "s3cr" not in printed + str(error.value)


def synced(folder):
    store = Store(folder)
    boards = make_boards(store, store.entries())
    sync(store, boards, lambda store, board: pd.DataFrame(), force=True)
    return page_paths(store, boards)


def test_ranks_follow_the_board_and_samples_keep_their_names(tmp_path):
    random = np.random.default_rng(0)
    kinds = np.arange(120) % 2
    table = pd.DataFrame(
        {
            "source_name": [f"CXO J{number:06d}.1+0000" for number in random.permutation(9000)[:120]],
            "kind": np.where(kinds, "star", "AGN"),
            "hardness": kinds + random.normal(0, 0.5, 120),
        }
    )
    table.loc[3, "kind"] = None
    table.to_csv(tmp_path / "sources.csv", index=False)
    guess = write_method(
        tmp_path, "guess", "sklearn.dummy.DummyClassifier", "defaults.strategy = 'stratified'"
    )
    out = tmp_path / "out"

    def standings(method, **options):
        data = {"data": tmp_path / "sources.csv", "label": "kind", "group": "none"}
        ranked = kevbench.run(**data, methods=method, trials=0, out=out, **options).boards[0].rows
        runs = {run.info.run_name: run.data for run in mlflow_runs(out)[1]}
        for data in runs.values():
            place = [row.name for row in ranked].index(data.tags["method"])
            assert data.metrics["method_rank"] == place + 1
        return runs

    before = standings(tmp_path / guess, seeds=2)
    metric = before["guess"].tags["ranked_by"]
    seeds = [before[name].metrics[metric] for name in ("guess", "guess, seed 1")]
    assert seeds[0] != seeds[1]
    assert float(before["guess"].tags["method_score"].split()[0]) == pytest.approx(np.mean(seeds), abs=0.001)
    assert {data.tags["in_best_set"] for data in before.values()} == {"false"}
    links = synced(out)

    client, runs = mlflow_runs(out)
    client.delete_experiment(runs[0].info.experiment_id)
    assert list(synced(out)) == ["All runs"]
    client.restore_experiment(runs[0].info.experiment_id)
    client.rename_experiment(runs[0].info.experiment_id, "chapter 2")
    after = standings("logistic")
    assert after["guess"].metrics["method_rank"] == before["guess"].metrics["method_rank"] + 1
    assert [name for name, data in after.items() if data.tags["in_best_set"] == "true"] == ["logistic"]
    assert synced(out) == links

    runs = mlflow_runs(out)[1]
    assert len({run.info.experiment_id for run in runs}) == 1
    logged = pd.read_csv(client.download_artifacts(runs[0].info.run_id, "predictions.csv"))
    assert list(logged)[:2] == ["id", "source_name"]
    assert logged.set_index("source_name")["truth"].to_dict() == dict(table.dropna().to_numpy()[:, :2])

    client.delete_experiment(runs[0].info.experiment_id)
    open_experiment(client, out, "chapter 2")
    assert {run.info.lifecycle_stage for run in mlflow_runs(out)[1]} == {"deleted"}


def log_as_the_first_release(folder):
    """One experiment for all tasks, with long names, raw values and no ranks. Returns the runs' ids."""
    store = Store(folder)
    client = connect(folder)
    experiment = open_experiment(client, folder, "kevbench")
    ids = {}
    for board in make_boards(store, store.entries()):
        for result in board.results:
            entry = result.entry
            tags = {"task": entry.task, "settings": board.variant.settings_text, "method": entry.method}
            tags |= {"simulated": "true", "store": store.id, "result": entry.result_id, "current": "true"}
            run = client.create_run(experiment, tags=tags, run_name=f"{entry.method} on {board.title}")
            ids[entry.method] = run.info.run_id
            client.log_param(run.info.run_id, "n_clusters", 7)
            client.log_metric(run.info.run_id, "fit_s", 7.2412345678e-7, run.info.start_time)
            client.log_metric(run.info.run_id, "tuning/fold_0", -1, run.info.start_time, step=1)
            client.log_text(run.info.run_id, entry.method, "kept.txt")
            client.set_terminated(run.info.run_id)
    return ids


@pytest.mark.parametrize("is_own_database", [True, False])
def test_the_runs_of_the_first_release_are_kept_whole(is_own_database, results, tmp_path, monkeypatch):
    shutil.copytree(results / "store", tmp_path / "store")
    if not is_own_database:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    ids = log_as_the_first_release(tmp_path)
    client, runs = mlflow_runs(tmp_path)
    own = client.create_run(runs[0].info.experiment_id, run_name="mine").info.run_id
    client.set_tag(ids["kmeans"], "mlflow.note.content", "for chapter 2")
    client.update_run(ids["knn"], name="my favourite")
    client.delete_run(ids["logistic"])
    client.create_registered_model("states")
    client.create_model_version("states", client.get_run(ids["kmeans"]).info.artifact_uri, ids["kmeans"])

    assert len(synced(tmp_path)) == 3
    runs = {run.info.run_id: run for run in mlflow_runs(tmp_path)[1]}
    assert set(runs) == {*ids.values(), own}
    assert runs[ids["logistic"]].info.lifecycle_stage == "deleted"
    assert runs[ids["knn"]].info.run_name == "my favourite"
    assert client.get_experiment(runs[own].info.experiment_id).name == "kevbench"
    kmeans = runs[client.get_model_version("states", "1").run_id]
    assert kmeans.data.tags["mlflow.note.content"] == "for chapter 2"
    assert Path(client.download_artifacts(ids["kmeans"], "kept.txt")).read_text() == "kmeans"

    fresh = next(run for run in mlflow_runs(results)[1] if run.data.tags["method"] == "kmeans")
    assert kmeans.data.metrics == fresh.data.metrics
    assert kmeans.info.end_time - kmeans.info.start_time == fresh.info.end_time - fresh.info.start_time
    assert len(client.get_metric_history(ids["kmeans"], "fit_s")) == 2
    experiment = client.get_experiment(kmeans.info.experiment_id).name
    if is_own_database:
        assert (experiment, kmeans.info.run_name) == (
            "[simulated] states-sim (outbursts=4)",
            "[simulated] kmeans",
        )
        assert kmeans.data.params["n_clusters"] == fresh.data.params["n_clusters"]
    else:
        assert (experiment, kmeans.info.run_name) == (
            "kevbench",
            "[simulated] kmeans on states-sim (outbursts=4)",
        )
