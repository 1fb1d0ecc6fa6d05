import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

PAGE = "docs/candidates.md"


def test_five_commands_lead_from_a_catalogue_to_candidates(page, tmp_path):
    kind = page.execute(0)["kind"]
    truth = pd.Series(np.array(["AGN", "star", "CV"])[kind])
    _, _, _, predicted, clustered = (page.run("kevbench") for _ in range(5))
    names = page.execute(1)
    assert page.blocks("text")[0] in predicted
    assert "A few extreme values set the range of hardness" in clustered

    faintest, *_, brightest = pd.read_csv("paper/by-flux.csv")["accuracy"]
    assert faintest < brightest
    assert pd.read_csv("paper/suspects.csv")["name"].str.startswith("SIM").all()
    assert {"classes.tex", "reliability.pdf", "learning-curve.pdf"} <= {
        f.name for f in tmp_path.glob("paper/*")
    }

    unknown = names["table"].query("label == 'unknown'")
    assert unknown[["name", "novel_columns"]].to_numpy().tolist() == [["SIM 599", "hardness"]]
    candidates = names["unidentified"]
    assert (candidates["label"] == truth[candidates.index]).mean() > 0.9
    assert (truth[names["cv_candidates"].index] == "CV").mean() > 0.9
    without_prior = names["probabilities"][:, list(names["model"].classes_).index("AGN")]
    assert candidates["p_AGN"].mean() > without_prior.mean()

    assert adjusted_rand_score(truth, pd.read_csv("clusters.csv")["cluster"]) > 0.7
