from pathlib import Path

import pytest
from helpers import mlflow_runs

import kevbench

PAGE = "docs/networks.md"


def test_a_network_is_scored_and_its_losses_reach_mlflow(page):
    page.follow(0, shorten="--set observations=27 --set stride_s=512 --device cpu --jobs 1")
    scorers = {result.entry.method: result.scorer for result in kevbench.leaderboard().boards[0].results}
    assert set(scorers) == {"cnn", "brightness", "majority"}
    counts = scorers["cnn"].confusion()
    swapped = (counts.loc["I", "IX"] + counts.loc["IX", "I"]) / counts.loc[["I", "IX"]].sum(axis=None)
    assert scorers["cnn"].overall["confusion_I_IX"] == pytest.approx(swapped)

    client, runs = mlflow_runs(Path("results"))
    run_id = next(run.info.run_id for run in runs if run.data.tags.get("method") == "cnn")
    losses = client.get_metric_history(run_id, "training/training_loss/fold_0")
    assert [loss.step for loss in losses] == list(range(1, len(losses) + 1))
    assert losses[-1].value < losses[0].value
    assert "training.png" in {file.path for file in client.list_artifacts(run_id)}
