"""Tuning a forest and XGBoost on sources-chandra, beside the usual script. Both start as new processes."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from kevbench.evaluation.splits import assign_folds
from kevbench.execution.resources import usable_cores
from kevbench.protocol.task_data import TaskData
from kevbench.specs.catalogue import find
from kevbench.specs.experiment import DEFAULT_TRIALS
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

METHODS = ("random-forest", "xgboost")
SEEDS = (0, 1, 2)


def write_problem(folder):
    """The same features, outer and inner folds, defaults and search spaces, for the peer."""
    task = find(TaskSpec, "sources-chandra")
    data = TaskData(task, task.resolve({}))
    inner = [assign_folds(fold.train_samples, task.kind, task.inner_folds, True) for fold in data.folds]
    specs = {name: find(MethodSpec, name).model_dump() for name in METHODS}
    methods = {name: (spec["defaults"], spec["search"]) for name, spec in specs.items()}
    labels = pd.factorize(data.samples["label"], sort=True)[0]
    problem = (data.features.to_numpy(), labels, data.samples["fold"].to_numpy(), inner, methods)
    (folder / "problem.pickle").write_bytes(pickle.dumps(problem))


def python(*arguments):
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, env=environment)


@pytest.fixture(scope="module")
def f1_scores():
    rows = []
    yield rows
    table = pd.DataFrame(rows, columns=["seed", "method", "kevbench", "peer"])
    print(f"\nTest macro F1\n{table}\n{table.groupby('method')[['kevbench', 'peer']].mean()}")


@pytest.mark.parametrize("seed", SEEDS)
def test_nested_tuning(side_by_side, f1_scores, tmp_path, seed):
    write_problem(tmp_path)

    def ours():
        options = [f"--trials={DEFAULT_TRIALS}", f"--seed={seed}", "--device=cpu", f"--out={tmp_path}"]
        python(
            "-m", "kevbench", "run", "--task=sources-chandra", *(f"--method={m}" for m in METHODS), *options
        )
        return pd.read_csv(tmp_path / "scores.csv").query("metric == 'f1'").set_index("method")["value"]

    def peer():
        python(
            Path(__file__).with_name("usual_tuning_script.py"), tmp_path, DEFAULT_TRIALS, seed, usable_cores()
        )
        return json.loads((tmp_path / "f1.json").read_text())

    our_f1, peer_f1 = side_by_side(ours, peer, "the usual script")
    f1_scores += [(seed, method, our_f1[method], peer_f1[method]) for method in METHODS]
    assert set(peer_f1) < set(our_f1.index)
