import shutil
from pathlib import Path

import pandas as pd
from helpers import write_observation

PAGE = "docs/compact.md"


def test_objects_are_classified_and_an_event_file_is_binned(page, mirror):
    shutil.copy(next(mirror.glob("zdebeurs/*/*/Training_and_Testing/GX339-4.asc")), ".")
    _, printed = page.follow(0)
    assert printed.startswith("GX339-4 as a whole: black-hole, probability 0.9")
    days = pd.read_csv("days.csv")
    assert len(days) == 503
    assert days["p_black-hole"].nunique() == 1

    write_observation(Path("obs.evt"), "pulsar", [2012, 3])
    _, printed = page.follow(1)
    assert "obs.evt as a whole: pulsar" in printed
    assert "whole field" in printed
    windows = pd.read_csv("windows.csv")
    assert set((windows["t_stop"] - windows["t_start"]).round()) == {1800}

    shutil.copy(next(mirror.glob("JoahanC/*/*/test_data/*/event_cl/nu60160619002A06_cl.evt")), ".")
    assert page.follow(2) == [page.blocks("text")[1]]
    assert list(pd.read_csv("curve.csv")) == ["time", "rate_3_10", "rate_10_79"]

    page.leave_out("kevbench run --task compact-nustar", because="It downloads from the live archive.")
