import shutil
from pathlib import Path

import pandas as pd
from helpers import task_data

PAGE = "docs/states.md"


def test_a_real_outburst_gets_its_published_transitions_and_clusterers_are_ranked(page, mirror):
    shutil.copy(next(mirror.glob("tenoto/*/*/project/maxi/lc/data/J1820*")), ".")
    _, printed = page.follow(0)
    assert printed == page.blocks("text")[0]
    spans = pd.read_csv("states.csv").groupby("label")["mjd"].agg(["min", "max"])
    assert 58298 < spans.loc["intermediate-rise", "min"] < spans.loc["soft", "min"] < 58310
    assert 58383 < spans.loc["hard-decay", "min"] < 58400
    assert {path.name for path in Path().glob("*.png")} == {"states-states.png", "states-elbow.png"}

    data = task_data("states-sim", outbursts=3)
    days = data.inputs[["mjd", "flux", "hardness"]]
    days = days.assign(state=data.samples["label"], outburst=data.samples["group"])
    days[days["outburst"] != days["outburst"][0]].to_csv("outbursts.csv", index=False)
    page.follow(1, shorten="--trials 0 --jobs 1")
    scores = pd.read_csv("results/scores.csv").set_index(["metric", "method"])["value"]
    assert {"kmeans", "hierarchical", "one-cluster"} < set(scores["accuracy"].index)
    assert scores["accuracy", "state-sequence"] > scores["accuracy", "time-slices"]
    assert scores["named_accuracy", "state-sequence"] > 0.7
