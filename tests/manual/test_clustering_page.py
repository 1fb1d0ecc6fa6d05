from pathlib import Path

import pandas as pd
from helpers import task_data
from sklearn.metrics import adjusted_rand_score

PAGE = "docs/clustering.md"


def test_the_planted_kinds_and_the_states_of_an_outburst_are_found(page):
    kind = page.execute(0)["kind"]
    assert page.follow(0) == page.blocks("text")
    assert adjusted_rand_score(kind, pd.read_csv("clustered.csv")["cluster"]) == 1
    for written in [*Path().glob("clustered-*.csv"), *Path().glob("clustered-*.pdf")]:
        assert f"`{written}`" in page.text

    data = task_data("states-sim", outbursts=3)
    outbursts = data.inputs[["mjd", "flux", "hardness"]].assign(outburst=data.samples["group"])
    # One is enough, and each has its figures to draw.
    outbursts[outbursts["outburst"] == outbursts["outburst"][0]].to_csv("outbursts.csv", index=False)
    page.follow(1)
    assert set(pd.read_csv("seven.csv")["cluster"]) == set(range(7))
    assert "soft" in set(pd.read_csv("states.csv")["cluster_name"])

    found = page.execute(1)["found"]
    assert found.suggested_k == 3
    assert adjusted_rand_score(kind, found.table["cluster"]) == 1
    assert Path("profiles.pdf").exists()
