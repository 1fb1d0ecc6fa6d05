import shutil

import pandas as pd

PAGE = "docs/catalogues.md"


def test_a_forest_is_scored_and_the_unidentified_sources_are_labelled(page, mirror):
    page.follow(0, shorten="--jobs 1")
    f1 = pd.read_csv("results/scores.csv").query("metric == 'f1'").set_index("method")["value"]
    assert f1["random-forest"] > f1["majority"] + 0.2

    shutil.copy(next(mirror.glob("aakashbhat/*/*/SOM/4FGL-DR2_prob_catalog_2classes.csv")), ".")
    page.follow(1, shorten="--method logistic --trials 0")
    table = pd.read_csv("labelled.csv")
    assert table["label"].count() == 5788
    assert (table["Category_4FGL"] == "UNAS").sum() == 1667
    known = table["Category_4FGL"].map({"AGN": "AGN", "PSR": "pulsar", "OTHER": "other"}).dropna()
    assert (table["label"][known.index] == known).mean() > (known == "AGN").mean() + 0.03
