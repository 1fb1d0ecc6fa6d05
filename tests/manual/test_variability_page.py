import shutil
from pathlib import Path

import pandas as pd

PAGE = "docs/variability.md"


def test_two_real_curves_get_the_classes_of_courts_thesis(page, mirror):
    Path("curves").mkdir()
    for name in ("96420-01-05-00", "96420-01-07-01"):
        shutil.copy(next(mirror.glob(f"jmcourt/*/*/plotscripts/Diego/*/*{name}*")), f"curves/{name}.dat")
    _, printed = page.follow(0)
    assert printed == page.blocks("text")[0]
    windows = pd.read_csv("windows.csv")
    assert list(windows["label"]) == ["IV"] * 19 + ["V"] * 14
    assert set((windows["t_stop"] - windows["t_start"]).round()) == {1024}
    assert Path("windows-timeline.png").is_file()
