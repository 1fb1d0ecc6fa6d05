"""The runner's own cost: beside benchopt, on two cores, and at 10,000 cells."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import kevbench
from kevbench.execution.plan import make_plan
from kevbench.execution.run import execute_plan
from kevbench.execution.workers import Limits, local_executor
from kevbench.specs.experiment import ExperimentSpec

TRIVIAL = """
import numpy as np, pandas as pd, kevbench

def build(settings, files):
    rows = np.arange(2 * settings["folds"])
    metadata = pd.DataFrame({"id": rows, "group": rows // 2, "fold": rows // 2})
    inputs = pd.DataFrame({"x": rows + settings["shift"]})
    return kevbench.Dataset(inputs, pd.DataFrame({"label": rows % 2}), metadata)

class Nothing:
    def fit(self, X, y): pass
    def predict(self, X): return np.zeros(len(X))
"""
TASK = """
track = "trivial"
kind = "classify"
builder = "trivial:build"
scorer = "kevbench.evaluation.classification:PooledClassification"
primary_metric = "accuracy"
recommended = "majority"
settings = { folds = { default = 10 }, shift = { default = 0 } }
card = { source = "", citation = "", licence = "", labelled_by = "", split = "" }
"""
BENCHOPT = {
    "objective.py": """from benchopt import BaseObjective
class Objective(BaseObjective):
    name = "nothing"
    def set_data(self, x): pass
    def get_one_result(self): return dict(y=0)
    def evaluate_result(self, y): return 1.0
    def get_objective(self): return dict(x=0)
""",
    "datasets/data.py": """from benchopt import BaseDataset
class Dataset(BaseDataset):
    name = "data"
    def get_data(self): return dict(x=0)
""",
    "solvers/solver.py": """from benchopt import BaseSolver
class Solver(BaseSolver):
    name = "solver"
    sampling_strategy = "run_once"
    def set_objective(self, x): pass
    def run(self, _): pass
    def get_result(self): return dict(y=0)
""",
}


@pytest.fixture
def trivial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "trivial", raising=False)
    files = {"trivial.py": TRIVIAL, "trivial.toml": TASK, "nothing.toml": 'estimator = "trivial:Nothing"'}
    for name, text in (files | {f"peer/{name}": text for name, text in BENCHOPT.items()}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def seconds(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def command(text):
    program, *rest = text.split()
    return seconds(
        subprocess.run, [Path(sys.executable).with_name(program), *rest], check=True, capture_output=True
    )


def test_a_trivial_cell(trivial):
    """What 3,000 more folds or repetitions add to each whole command, on one core, fresh and then cached."""
    commands = {
        "kevbench": "kevbench run --task trivial.toml --method nothing.toml --jobs 1 --set folds={}",
        "benchopt": "benchopt run peer --no-plot --n-repetitions {}",
    }
    costs = {}
    for name, text in commands.items():
        times = []
        for count in (20, 3020):
            for folder in ("results", "peer/__cache__"):
                shutil.rmtree(folder, ignore_errors=True)
            times.append([command(text.format(count)), min(command(text.format(count)) for _ in range(2))])
        costs[name] = [(many - few) / 3 for few, many in zip(*times, strict=True)]
        print("\n{}: {:.2f} ms fresh, {:.2f} ms cached".format(name, *costs[name]), end="")
    assert min(costs["kevbench"]) > 0


def test_two_processes(tmp_path):
    """Whole commands, with their start and their logging."""
    text = (
        "kevbench run --task sources-sim --set sources=6000 --method random-forest --method "
        "xgboost --trials 6"
    )
    one, two = (command(f"{text} --jobs {jobs} --out {tmp_path}/{jobs}") for jobs in (1, 2))
    print(f"\n{one:.0f} s and {two:.0f} s: {one / two:.2f}x")
    scores = (
        kevbench.leaderboard(tmp_path / str(jobs)).scores.query("metric == 'f1'")["value"] for jobs in (1, 2)
    )
    assert next(scores).equals(next(scores))


@pytest.mark.parametrize("cells", [1000, 10_000])
def test_many_cells(cells, trivial):
    """Boards of 50 folds. MLflow, which costs the same for each entry, is left out."""
    experiment = ExperimentSpec(
        name="many",
        tasks=["trivial.toml"],
        methods=["nothing.toml"],
        settings={"folds": 50},
        sweep={"shift": range(cells // 50)},
    )

    def run():
        return execute_plan(make_plan([experiment]), Path("out"), local_executor(2, 1, "cpu", Limits()))

    times = seconds(run), seconds(run), seconds(lambda: kevbench.leaderboard("out").save(Path("out")))
    print(
        "\n{} cells: fresh {:.1f} s, planned and reused {:.2f} s, scored and ranked {:.2f} s".format(
            cells, *times
        )
    )
    assert len(list(Path("out/store/cells").glob("*.json"))) == cells
