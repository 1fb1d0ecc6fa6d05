from pathlib import Path

import pandas as pd
import pytest

PAGE = "docs/replication.md"


def test_a_rerun_gives_the_pages_figures_for_real_outbursts(page, mirror):
    shorten = "--task states-maxi --set features=all --method kmeans --method hierarchical --jobs 1"
    (printed,) = page.follow(0, shorten)
    assert "kmeans (K given" in printed
    assert "simulated" not in printed
    assert "accuracy by group" in Path("results/leaderboard.md").read_text()
    accuracy = pd.read_csv("results/scores.csv").query("metric == 'accuracy'").set_index("method")["value"]
    assert f"| K-means | {accuracy['kmeans']:.3f} |" in page.text
    assert f"| Hierarchical clustering | {accuracy['hierarchical']:.3f} |" in page.text
    measured_independently = {"kmeans": 0.70, "hierarchical": 0.73, "one-cluster": 0.60}
    assert accuracy[list(measured_independently)].to_dict() == pytest.approx(measured_independently, abs=0.03)
