import io
from pathlib import Path

import numpy as np
import pandas as pd

PAGE = "docs/uneven-curves.md"


def write_curve(path, label, random):
    days = np.sort(random.uniform(0, 20, 20))
    fluxes = 3e-11 * random.normal(1, 0.1, 20) * np.exp(-days / 8 if label == "fading" else 0)
    pd.DataFrame({"mjd": 58000 + days, "flux": fluxes, "flux_err": 3e-12}).to_csv(path, index=False)


def test_an_afterglow_is_classified_and_a_list_of_curves_leads_to_a_model(page, mirror):
    random = np.random.default_rng(0)
    times = np.geomspace(100, 1e6, 60)
    # A steep fall, a plateau and a second fall.
    rates = 50 * (times / 100) ** -3 + 0.3 / (1 + (times / 1e4) ** 1.4)
    errors = rates * random.uniform(0.15, 0.25, 60)
    afterglow = pd.DataFrame({"time": times, "rate": random.normal(rates, errors), "rate_err": errors})
    afterglow.to_csv("afterglow.csv", index=False)
    page.follow(0)
    assert pd.read_csv("shape.csv")[["points", "label"]].to_numpy().tolist() == [[60, "canonical"]]

    shown = pd.read_csv(io.StringIO(page.blocks("csv")[0]))
    more = [(f"curves/{n}.csv", label, f"X{n}") for n, label in enumerate(["fading", "steady"] * 6)]
    listed = pd.concat([shown, pd.DataFrame(more, columns=shown.columns)])
    listed.to_csv("list.csv", index=False)
    Path("curves").mkdir()
    for path, label, _ in listed.to_numpy():
        write_curve(path, label, random)
    Path(shown["path"][2]).write_text(page.blocks("csv")[1])
    write_curve("new.csv", "fading", random)
    page.run("kevbench run", shorten="--method logistic --jobs 1")
    scores = pd.read_csv("results/scores.csv").set_index(["method", "metric"])["value"]
    assert scores["logistic", "accuracy"] > 0.8
    fitted, _ = page.follow(1)
    assert fitted.startswith("Saved auto")
    assert list(pd.read_csv("class.csv")["label"]) == ["fading"]
