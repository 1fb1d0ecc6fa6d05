import shutil
from pathlib import Path

import pandas as pd
import pytest

from kevbench.tracks.bursts.injections import EVENTS_GPS

PAGE = "docs/bursts-network.md"


def test_gw150914_is_louder_than_every_slide(page, mirror):
    for path in mirror.glob("losc-tutorial/*/*/*1126259446*"):
        shutil.copy(path, ".")
    _, printed = page.follow(0, shorten="--set injections=25 --set files=5 --set file_s=40")
    # The statistics are those of a smaller model than the page's.
    assert {line for line in page.blocks("text")[0].splitlines() if "statistic" not in line} < set(
        printed.splitlines()
    )
    first = pd.read_csv("candidates.csv").iloc[0]
    assert first["time"] == pytest.approx(EVENTS_GPS["GW150914"], abs=0.1)
    assert first["false_alarms_per_hour"] == pytest.approx(9.89, abs=0.01)
    assert Path("candidates-maps.png").is_file()
