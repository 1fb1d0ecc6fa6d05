"""A user's list of light curves: units, instruments, dates, and how often each file is read."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import task_data, write_events
from sklearn.naive_bayes import GaussianNB

import kevbench
from kevbench import InputError
from kevbench.api.own_data import own_task
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec
from kevbench.specs.python_methods import split_methods
from kevbench.userdata import series

OPTIONS = {"label": "class", "group": "none", "trials": 0}


def write_list(folder, scale=1.0, start=0.0, **columns):
    """Twelve curves, whose classes differ in brightness alone."""
    folder.mkdir(exist_ok=True)
    for number in range(12):
        rates = scale * np.random.default_rng(number).gamma(9, 3 + number % 2, 64)
        curve = pd.DataFrame({"time": start + np.arange(64), "flux": rates})
        curve.to_csv(folder / f"{number}.csv", index=False)
    rows = pd.DataFrame(
        {"path": [f"{number}.csv" for number in range(12)], "class": ["a", "b"] * 6, **columns}
    )
    rows.to_csv(folder / "list.csv", index=False)
    return folder / "list.csv"


def built(path, keep=(), **settings):
    return task_data(own_task(path, "class", "none", (), keep, settings, path.parent), **settings)


def test_every_method_gets_the_same_inputs_in_any_unit(tmp_path):
    plain = built(write_list(tmp_path))
    for power in (-40, 50, *np.random.default_rng(0).integers(-39, 50, 6)):
        scaled = built(write_list(tmp_path, 10.0**power))
        np.testing.assert_array_equal(np.asarray(scaled.inputs), np.asarray(plain.inputs))
        pd.testing.assert_frame_equal(scaled.features, plain.features, check_exact=True)


@pytest.mark.parametrize("method", ["random-forest", "multi-scale"])
def test_a_model_predicts_the_same_in_any_unit_and_refuses_another(method, tmp_path):
    found = []
    for power in (-40, 50):
        path = write_list(tmp_path / str(power), 10.0**power)
        kevbench.fit(data=path, method=method, out=tmp_path / "model", **OPTIONS)
        found.append(kevbench.predict(tmp_path / "model", path).table.drop(columns="file"))
    pd.testing.assert_frame_equal(*found)
    assert (found[0]["label"] == np.repeat(["a", "b"] * 6, 5)).mean() > 0.9
    with pytest.raises(InputError, match="units must differ"):
        kevbench.predict(tmp_path / "model", tmp_path / "-40/0.csv")


def test_rates_stay_as_given_on_request_and_for_a_model_without_a_scale(tmp_path):
    path = write_list(tmp_path, 1e-3)
    given = pd.read_csv(tmp_path / "0.csv")["flux"][:32]
    np.testing.assert_allclose(np.asarray(built(path, rescale=False).inputs)[0, 0], given, rtol=1e-6)
    kevbench.fit(data=path, method="logistic", out=tmp_path / "model", **OPTIONS)
    settings = json.loads((tmp_path / "model/model.json").read_text())["settings"]
    del settings["rescale"], settings["rate_exponent"], settings["rate_decades"]
    np.testing.assert_allclose(
        np.asarray(series.read(tmp_path / "0.csv", settings).inputs)[0, 0], given, rtol=1e-6
    )


def test_daily_dates_are_asked_about_and_the_answer_is_taken(tmp_path):
    dated = write_list(tmp_path / "dated", start=55000)
    with pytest.raises(InputError, match="time_unit=d"):
        built(dated)
    assert built(dated, time_unit="d").settings["bin_s"] == 86400
    kevbench.fit(data=write_list(tmp_path), method="logistic", out=tmp_path / "model", **OPTIONS)
    for settings, message in (({}, "time_unit=d"), ({"time_unit": "d"}, "86400 s are coarser")):
        with pytest.raises(InputError, match=message):
            kevbench.predict(tmp_path / "model", dated, settings=settings)
    assert len(kevbench.predict(tmp_path / "model", dated, settings={"time_unit": "s"}).table) == 60


def test_an_instrument_that_tells_the_class_stops_the_fit_until_it_is_kept(tmp_path):
    path = write_list(tmp_path)
    for number in range(12):
        (tmp_path / f"{number}.csv").unlink()
        times = np.random.default_rng(number).uniform(0, 64, 500)
        write_events(tmp_path / f"{number}.csv", times, [(0, 64)], TELESCOP=["NICER", "XMM"][number % 2])
    with pytest.raises(InputError, match=r"6 of 6 from NICER are a.*--keep instrument"):
        kevbench.fit(data=path, method="logistic", out=tmp_path / "model", **OPTIONS)
    assert not (tmp_path / "model").exists()
    assert any(note.startswith("Kept, though") for note in built(path, keep="instrument").notes)


def test_the_list_can_name_the_instruments_and_mixed_ones_pass(tmp_path):
    with pytest.raises(InputError, match="the instrument tells the class"):
        built(write_list(tmp_path, mission=["MAXI", "BAT"] * 5 + ["BAT", "BAT"]))
    assert len(built(write_list(tmp_path, mission=["MAXI"] * 6 + ["BAT"] * 6)).samples) == 60


def test_each_file_is_read_once(tmp_path, monkeypatch):
    paths = []
    read_series = series.read_series
    monkeypatch.setattr(
        series, "read_series", lambda path, *rest: paths.append(path) or read_series(path, *rest)
    )
    built(write_list(tmp_path))
    assert len(paths) == len(set(paths)) == 12


def test_a_users_own_estimator_gets_the_rates_as_given(tmp_path):
    data = built(write_list(tmp_path / "cgs", 1e-13))
    (own,) = split_methods([GaussianNB()])[1]
    assert 1e-12 < data.as_given_to(own).inputs.series.mean() < 1e-11
    assert 10 < data.as_given_to(find(MethodSpec, "logistic")).inputs.series.mean() < 1000
