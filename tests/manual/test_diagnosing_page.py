from pathlib import Path

import pandas as pd

PAGE = "docs/diagnosing.md"


def test_the_diagnosis_shows_what_the_page_reads_from_it(page, mirror):
    _, printed = page.follow(0)
    assert page.blocks("text")[0] in printed
    for table in Path("paper").glob("*.csv"):
        assert f"`{table.stem.replace('Fb', 'COLUMN')}`" in page.text

    confusion = pd.read_csv("paper/confusion.csv", index_col=0)
    assert confusion.loc["AGN", "AGN"] > 0.95 * confusion.loc["AGN"].sum()
    assert confusion.loc["LMXB", "AGN"] > confusion.loc["LMXB", "LMXB"]
    faintest, *_, brightest = pd.read_csv("paper/by-Fb.csv").itertuples()
    assert faintest.accuracy_high < brightest.accuracy_low

    found = page.execute(0)["found"]
    assert "learning-curve" not in found.tables
    assert Path("by-flux.pdf").read_bytes().startswith(b"%PDF")
