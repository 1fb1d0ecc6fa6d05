import subprocess
import sys
from pathlib import Path

from helpers import skip_mlflow

PAGE = "docs/running.md"


def test_runs_add_up_in_one_results_folder(page, monkeypatch):
    skip_mlflow(monkeypatch)
    names, card = page.follow(0)
    assert all(name in names for name in ("sources-chandra", "knn", "quick"))
    assert "licence" in card

    # Only a process of its own shows that a script needs no main guard. This one also logs to MLflow.
    Path("script.py").write_text(page.take_python(0))
    script = subprocess.run([sys.executable, "script.py"], check=True, capture_output=True, text=True)
    assert "knn" in script.stdout
    assert Path("results/mlflow.db").is_file()

    (board,) = page.follow(1)
    assert "logistic leads by" in board
    assert "majority (control)" in board

    # Of the whole quick experiment, this leaves one cheap method on one task.
    assert "states-sim (simulated)" in page.run("kevbench run", "--method time-slices --trials 0")

    Path("mine.toml").write_text(page.blocks("toml")[0])
    boards = page.run("kevbench run mine.toml", "--method knn --trials 0")
    assert "sources-sim (sources=300) (simulated)" in boards
    assert "sources-sim (sources=300,split=random) (simulated)" in boards

    scores = page.run("kevbench leaderboard")
    assert scores == Path("results/scores.csv").read_text()
    assert scores.startswith("task,settings,method,metric,value,low,high\n")
    assert "sources-sim,,logistic,f1," in scores
