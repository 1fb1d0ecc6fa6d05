import shutil

import pandas as pd
import pytest
from astropy.table import Table
from helpers import task_data

PAGE = "docs/sources.md"


def test_a_catalogue_is_classified_its_labels_are_checked_and_counterparts_are_found(page, mirror):
    data = task_data("sources-chandra")
    Table.from_pandas(data.inputs[::20]).write("my-sources.fits")
    page.follow(0, shorten="--method logistic --trials 0")
    classified = Table.read("classified.fits")
    assert (classified["label"] == data.samples["label"][::20].to_numpy(str)).mean() > 0.8
    assert all(f"`{name[2:]}`" in page.text for name in classified.colnames if name.startswith("p_"))

    page.follow(1, shorten="--jobs 1")
    scores = pd.read_csv("results/scores.csv").set_index(["method", "metric"])["value"]
    # This accuracy was measured independently.
    assert scores["random-forest", "accuracy"] == pytest.approx(0.883, abs=0.03)
    assert scores["random-forest", "completeness/AGN"] > 0.9
    suspects = pd.read_csv("suspects.csv")
    header, first, _ = page.blocks("text")[0].splitlines()
    assert ",".join(suspects) == header
    assert first.partition(",")[0] in set(suspects["id"][:10])
    assert suspects["suspicion"].dropna().is_monotonic_decreasing

    shutil.copy(next(mirror.glob("samuelperezdi/*/*/data/csc_cdfs.vot")), "xray.vot")
    shutil.copy(next(mirror.glob("samuelperezdi/*/*/data/gaia_cdfs.vot")), "gaia.vot")
    matched = page.execute(0)["matched"]
    assert len(matched) == 978
    # Of these catalogues' sources, 72 pairs lie within 1 arcsec.
    assert 65 < (matched["match_reliability"] > 0.5).sum() < 90
