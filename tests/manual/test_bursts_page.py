import shutil
from pathlib import Path

import pandas as pd
import pytest

from kevbench.tracks.bursts.injections import EVENTS_GPS

PAGE = "docs/bursts.md"


def test_gw150914_comes_first(page, mirror):
    shutil.copy(next(mirror.glob("losc-tutorial/*/*/H-H1*1126259446*")), ".")
    _, printed = page.follow(0, shorten="--set injections=10 --set background_s=280")
    assert printed == page.blocks("text")[0]
    clusters = pd.read_csv("clusters.csv")
    assert list(clusters)[:4] == ["time", "frequency", "snr", "tiles"]
    assert clusters["time"][0] == pytest.approx(EVENTS_GPS["GW150914"], abs=0.1)
    assert Path("clusters-map.png").is_file()
