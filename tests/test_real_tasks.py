"""The real tasks against facts about their files, and against baselines measured independently."""

import pytest
from helpers import run_entries, task_data

import kevbench


def test_the_recommended_states_method_keeps_its_lead(mirror, tmp_path):
    store, _ = run_entries(tmp_path, ["states-maxi"], ["state-sequence"], trials=20)
    scores = kevbench.leaderboard(store.results).scores.set_index(["method", "metric"])["value"]
    assert scores["state-sequence", "accuracy"] >= 0.90
    assert scores["state-sequence", "f1"] >= 0.80
    assert scores["time-slices", "accuracy"] == pytest.approx(0.63, abs=0.03)


def test_chandra_has_its_sky_regions_and_no_column_that_gives_the_class_away(mirror):
    data = task_data("sources-chandra")
    assert (len(data.samples), data.samples["group"].nunique(), len(data.folds)) == (2941, 975, 5)
    assert not list(data.inputs.filter(regex="Class|^CT$|P_[A-Z]|name|RA|D[Ee][Cc]"))
    shares = (
        task_data("sources-chandra", split="random").samples.groupby("label")["fold"].value_counts().unstack()
    )
    assert (shares.max(axis=1) - shares.min(axis=1)).max() <= 1


def test_maxi_has_its_days_and_one_fold_an_outburst(mirror):
    samples = task_data("states-maxi").samples
    assert samples["label"].notna().sum() == 878
    assert samples.groupby("fold")["group"].nunique().tolist() == [1] * 5
    assert sorted(samples.groupby("group")["cluster_count"].first()) == [3, 3, 4, 5, 5]
