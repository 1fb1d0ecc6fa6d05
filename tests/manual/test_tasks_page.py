from pathlib import Path

import pandas as pd
from helpers import skip_mlflow

PAGE = "docs/tasks.md"


def test_a_table_and_a_builder_each_become_a_task(mirror, page, monkeypatch):
    skip_mlflow(monkeypatch)
    blips, rings = page.blocks("toml")
    assert len(blips.splitlines()) <= 25
    Path("blips.toml").write_text(blips)
    Path("new.csv").write_text(page.blocks("csv")[0])
    page.follow(0)
    scores = pd.read_csv("results/scores.csv").set_index(["method", "metric"])["value"]
    assert scores["logistic", "f1"] > scores["majority", "f1"] + 0.2
    assert pd.read_csv("labelled.csv")["label"].tolist() == ["blip", "koi-fish"]

    Path("rings.py").write_text(page.take_python(0))
    Path("rings.toml").write_text(rings)
    (board,) = page.follow(1)
    assert "logistic leads by" in board
    assert "majority (control)" in board
