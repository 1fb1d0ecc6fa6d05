from pathlib import Path

import pandas as pd
from helpers import skip_mlflow, task_data

import kevbench

PAGE = "docs/methods.md"


def test_a_forest_a_network_and_a_supervised_clusterer_are_added(page, monkeypatch):
    skip_mlflow(monkeypatch)
    for name, text in zip(("extra-trees", "network", "state-forest"), page.blocks("toml"), strict=True):
        Path(f"{name}.toml").write_text(text)
    (board,) = page.follow(0, "--set sources=200 --trials 2")
    assert "extra-trees leads by" in board

    Path("network.py").write_text(page.take_python(0))
    Path("my-sources.csv").write_text(page.blocks("csv")[0])
    assert "network leads by" in page.follow(1, "--set sources=300")[0]
    assert {"name", "label", "p_AGN"} <= set(pd.read_csv("classified.csv"))
    known = task_data("sources-sim", sources=300, attributes="xray")
    labels = kevbench.load("network-model", trust=["network.toml"]).predict(known.inputs)
    commonest_share = known.samples["label"].value_counts(normalize=True).max()
    assert (labels == known.samples["label"]).mean() > commonest_share + 0.1

    (board,) = page.follow(2)
    assert "state-forest (supervised) *" in board
    assert "state-forest leads by" in board
