import time

import pandas as pd
import pytest
from helpers import predictions, run_entries, task_data, write_method

from kevbench import InputError, leaderboard
from kevbench.execution.progress import ProgressDisplay
from kevbench.execution.resources import Meter
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.tuning import tune
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec


def scores(out, metric):
    return leaderboard(out).scores.query("metric == @metric").set_index("method")["value"]


def test_a_method_can_judge_whole_groups(toys):
    store, entries = run_entries("out", ["objects.toml"], ["judge.toml", "logistic"])
    groups = store.samples(entries["judge"].data)["group"]
    assert predictions(store, entries["judge"]).groupby(groups)["label"].nunique().max() == 1
    accuracy = scores("out", "accuracy")
    assert accuracy["judge"] > 0.8 > 0.65 > accuracy["logistic"]


def test_a_clusterer_can_rank_its_clusters_and_is_tuned_on_the_tasks_own_score(toys):
    run_entries("untuned", ["stretches.toml"], ["clumps.toml"])
    store, entries = run_entries("tuned", ["stretches.toml"], ["clumps.toml"], trials=8)
    assert scores("untuned", "efficiency")["clumps"] == 0
    assert scores("tuned", "efficiency")["clumps"] == 1
    assert predictions(store, entries["clumps"])["statistic"].max() > 20


def test_probabilities_follow_their_classes(toys):
    backwards = write_method(toys, "backwards", "toy_methods:Reversed", 'preprocess = "standard"')
    store, entries = run_entries("out", ["objects.toml"], [backwards, "logistic"])
    table = predictions(store, entries["backwards"])
    pd.testing.assert_frame_equal(table, predictions(store, entries["logistic"]), atol=1e-3)
    highest_signal = task_data("objects.toml").inputs["signal"].idxmax()
    assert table.loc[highest_signal, "p_2"] > 0.8


def test_a_failure_costs_only_its_own_cells_and_is_never_averaged_away(toys, cli):
    reasons = {
        "raise": "RuntimeError: no | good <b>",
        "die": "died with exit code 3",
        "segfault": "Segmentation fault",
        "exit": "SystemExit",
        "nan": "NaN",
        "shape": "shape",
        "sum": "add up to 1",
    }
    methods = [
        write_method(toys, f, "toy_methods:Faulty", f"defaults = {{ fault = '{f}' }}") for f in reasons
    ]
    done = cli("run", "--task", "objects.toml", *(f"--method={m}" for m in methods), "--out", "out", expect=1)
    assert "chatter" not in done.stdout
    assert done.stdout.count("FAILED") == len(reasons)
    for entry in leaderboard("out").failed:
        assert all(reasons[entry.method] in failure.reason for failure in entry.failures)
    table = pd.read_csv("out/scores.csv")
    assert set(table.query("method != 'majority'")["metric"]) == {"failed_cells"}
    assert (
        r"raise failed in 3 of 3 folds: RuntimeError: no \| good \<b\>"
        in (toys / "out/leaderboard.md").read_text()
    )
    cli("run", "--task", "objects.toml", "--method", "majority", "--out", "out", expect=0)


def tuned(method, trials, task="sources-sim", **settings):
    data, spec = task_data(task, **settings), find(MethodSpec, method)
    recipe = EstimatorFactory(spec, data.task.track, 0, "cpu")
    return recipe, *tune(data.task, recipe, data.whole(spec), True, trials)


def test_a_failing_trial_costs_only_itself(toys):
    rest = "defaults = { fault = 'raise' }\nsearch = { fault = { choices = ['raise', 'none'] } }"
    _, best, trials = tuned(write_method(toys, "flaky", "toy_methods:Faulty", rest), 6, "objects.toml")
    assert (trials[0].state, best["fault"]) == ("failed", "none")


def test_tuning_starts_from_the_defaults_prunes_and_stops_early():
    recipe, best, trials = tuned("xgboost", 10, sources=300)
    assert trials[0].parameters | {"n_estimators": 300} == recipe.defaults
    complete = [trial for trial in trials if trial.state == "complete"]
    assert 0 < len(complete) < 10
    assert any(trial.parameters["n_estimators"] < 300 for trial in complete)
    assert best == max(complete, key=lambda trial: trial.score).parameters


def test_defaults_outside_the_search_space_are_still_the_first_trial(toys):
    rest = "defaults.C = 7.0\nsearch.C = { low = 0.1, high = 1.0 }\nsearch.tol = { low = 0.001, high = 0.01 }"
    _, _, trials = tuned(
        write_method(toys, "own", "sklearn.linear_model.LogisticRegression", rest), 9, "objects.toml"
    )
    assert trials[0].parameters == {"C": 7.0, "preprocess": "none"}
    assert all(trial.parameters["C"] <= 1 and "tol" in trial.parameters for trial in trials[1:])


def test_a_misspelt_parameter_is_named(toys):
    method = find(MethodSpec, write_method(toys, "own", "sklearn.svm.SVC", "defaults = { kernal = 'rbf' }"))
    with pytest.raises(InputError, match=r"no parameter 'kernal'\. Did you mean 'kernel'"):
        EstimatorFactory(method, "toy", 0, "cpu").check()


def test_folds_that_split_a_group_are_refused(toys):
    source = (toys / "toy_tasks.py").read_text()
    (toys / "toy_tasks.py").write_text(
        source.replace("fold = (group // 3) % 3", "fold = np.arange(len(group)) % 3")
    )
    with pytest.raises(InputError, match="each group wholly in one"):
        task_data("objects.toml")


def test_the_meter_sees_memory_that_is_freed_again_and_reports_no_gpu():
    meter = Meter("cpu")
    with meter.memory(), meter.timing("fit_s"):
        block = b"x" * 200_000_000
        time.sleep(0.2)
        del block
    costs = meter.report("cpu")
    assert set(costs) == {"fit_s", "peak_memory_mb"}
    assert costs["peak_memory_mb"] == pytest.approx(200, abs=30)


def test_time_left_uses_each_methods_own_pace():
    work = ProgressDisplay("cells", ["slow"] * 3 + ["fast"] * 5, at_once=2)
    work.advance("slow", 100)
    work.advance("fast", 1)
    assert work.seconds_left() == (2 * 100 + 4 * 1) / 2
