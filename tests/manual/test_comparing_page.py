import io
from pathlib import Path

import pandas as pd
from helpers import skip_mlflow

PAGE = "docs/comparing.md"


def test_a_lead_is_told_from_luck_and_reported(page, monkeypatch):
    skip_mlflow(monkeypatch)
    (board,) = page.follow(0, "--set sources=150 --seeds 2")
    assert "2 (sd " in board
    (comparison,) = page.follow(1)
    assert "random-forest less logistic (95%)" in comparison
    assert "cannot be told apart" in comparison

    losses = pd.read_csv(io.StringIO(page.run("kevbench compare")))
    assert f"`{','.join(losses)}`" in page.text
    assert losses.loc[0, "high"] < 0

    page.run("kevbench report")
    assert "cannot be told apart" in Path("results/report.html").read_text()
    assert Path("results/report.tex").is_file()
