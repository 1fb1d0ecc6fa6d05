"""The MLflow store and its pages, through a real server and a real browser."""

import re
import signal
from urllib.parse import urlsplit

import pandas as pd
import psutil
import pytest
from helpers import free_port, mlflow_runs, start, survivors, write_method
from playwright.sync_api import expect, sync_playwright

import kevbench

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
    assert {name: run.data.metrics[name] for name in expected} == pytest.approx(expected)
    assert not any(name.startswith("gpu_") for name in run.data.metrics)
    assert run.data.tags.items() >= {"simulated": "true", "device": "cpu", "settings": "sources=200"}.items()
    assert {"n_neighbors", "setting.split", "tuning.trials"} < set(run.data.params)
    assert run.inputs.dataset_inputs[0].dataset.digest == run.data.tags["data_digest"]
    assert [point.step for point in client.get_metric_history(run.info.run_id, "tuning/fold_0")] == [0, 1]
    artifacts = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert artifacts >= {"predictions.csv", "trials.csv", "confusion.png", "tuning.png", "folds.json"}
    logged = pd.read_csv(client.download_artifacts(run.info.run_id, "predictions.csv"))
    assert (logged["truth"] == logged["label"]).mean() == pytest.approx(expected["accuracy"])


def test_a_states_run_has_the_tracks_figures(results):
    client, runs = mlflow_runs(results)
    run = next(run for run in runs if run.data.tags["method"] == "kmeans")
    artifacts = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert artifacts >= {"states.png", "elbow.png", "elbow.csv", "variance_ratios.csv"}
    assert "accuracy/sim-00-canonical" in run.data.metrics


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
        runs = mlflow_runs(f"sqlite:///{toys}/own.db", "my thesis")[1]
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


def test_the_printed_links_show_the_metrics(results, chromium, tmp_path):
    server = start("ui", results, stderr=None)
    try:
        table, sources, _ = [server.stdout.readline().strip() for _ in range(6)][1::2]
        family = psutil.Process(server.pid).children(recursive=True)
        listening = {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        f1 = pd.read_csv(results / "scores.csv").query("method == 'knn' and metric == 'f1'")["value"].item()
        with sync_playwright() as playwright:
            offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox", offline])
            hosts = set()
            for name, link in (("table", table), ("comparison", sources)):
                page = browser.new_page(
                    viewport={"width": 1900, "height": 2200 if name == "comparison" else 700}
                )
                page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
                page.goto(link)
                shown = re.compile(f"{f1:.3f}|{str(f1)[:5]}")
                expect(page.locator("body")).to_contain_text(shown, timeout=90_000)
                for metric in ("accuracy", "precision", "f1", "fit_s"):
                    expect(page.get_by_text(metric, exact=True).first).to_be_attached()
                page.screenshot(path=tmp_path / f"{name}.png")
            assert hosts <= {"127.0.0.1", None}
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate(timeout=60)
    assert not survivors(family)
