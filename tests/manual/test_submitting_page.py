import re
from pathlib import Path

from helpers import skip_mlflow
from manual_pages import Page

PAGE = "docs/submitting.md"


def test_a_run_and_outside_predictions_reach_the_leaderboard(page, monkeypatch):
    skip_mlflow(monkeypatch)
    Path("extra-trees.toml").write_text(Page("docs/methods.md").blocks("toml")[0])
    assert page.follow(0, "--trials 0")[-1].startswith("ok  my-trees: extra-trees on sources-sim")
    assert not Path("leaderboard.md").exists()
    page.follow(1)
    assert re.search(r"extra-trees \\\* .* my-trees \| rescored", Path("leaderboard.md").read_text())

    page.follow(2)
    page.execute(0)
    checked = page.follow(3)[-1]
    assert checked.endswith("1 passed, 0 rejected.\n")
    assert 0.4 < float(re.search(r"one-tree on sources-sim: f1 ([\d.]+)", checked)[1]) < 0.9
