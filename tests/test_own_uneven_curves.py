"""A user's list of unevenly sampled light curves, from the choice of inputs to predictions."""

import numpy as np
import pandas as pd
import pytest
from helpers import task_data

import kevbench
from kevbench import InputError
from kevbench.api.own_data import own_task
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec

COUNT = 12
DAY = 86400.0


def write_list(folder, columns_of):
    """Classes `a` and `b` in turn. `columns_of(rng, is_b)` gives a file's columns."""
    for number in range(COUNT):
        columns = columns_of(np.random.default_rng(number), number % 2)
        pd.DataFrame(columns).to_csv(folder / f"{number}.csv", index=False)
    rows = {"path": [f"{number}.csv" for number in range(COUNT)], "class": ["a", "b"] * (COUNT // 2)}
    pd.DataFrame(rows).to_csv(folder / "list.csv", index=False)
    return folder / "list.csv"


def built(path, **settings):
    return task_data(own_task(path, "class", "none", (), (), settings, path.parent), **settings)


def monitored(rng, is_b):
    """Class `b` fades."""
    days = np.sort(rng.uniform(0, 500, 40))
    fluxes = 1e-11 * rng.normal(10, 1, 40) * np.exp(-is_b * days / 200)
    return {"mjd": 55000 + days, "flux [erg/(cm2 s)]": fluxes, "flux_err": 1e-11}


def decaying(rng, is_b):
    times = np.sort(10 ** rng.uniform(2, 6, 30))
    return {"time": times, "rate": (times / 100) ** (-1 - is_b) * rng.normal(1, 0.1, 30)}


def even(rng, is_b):
    return {"time": np.arange(64), "rate": rng.normal(10, 1, 64)}


def gappy(rng, is_b):
    return even(rng, is_b) | {"time": np.arange(64) + np.arange(64) // 5}


def with_limits(rng, is_b):
    return even(rng, is_b) | {"is_ul": np.arange(64) % 9 == 0}


@pytest.mark.parametrize(
    ("columns_of", "settings", "inputs", "time_axis"),
    [
        (even, {}, "windows", None),
        (even, {"inputs": "curves"}, "curves", "linear"),
        (gappy, {}, "curves", "linear"),
        (with_limits, {}, "curves", "linear"),
        (with_limits, {"inputs": "windows"}, "windows", None),
        (monitored, {}, "curves", "linear"),
        (decaying, {}, "curves", "log"),
        (decaying, {"time_axis": "linear"}, "curves", "linear"),
    ],
)
def test_the_files_decide_the_inputs_unless_a_setting_does(columns_of, settings, inputs, time_axis, tmp_path):
    data = built(write_list(tmp_path, columns_of), **settings)
    assert (data.task.inputs, data.settings.get("time_axis")) == (inputs, time_axis)


@pytest.mark.parametrize("method", ["logistic", "cnn"])
def test_a_model_sees_a_single_file_as_in_training_in_any_stated_unit(method, tmp_path):
    path = write_list(tmp_path, monitored)
    model = tmp_path / "model"
    kevbench.fit(data=path, label="class", group="none", trials=0, method=method, out=model)
    table = kevbench.predict(model, path).table
    assert list(table["label"]) == ["a", "b"] * (COUNT // 2)
    days, fluxes, _ = monitored(np.random.default_rng(1), True).values()
    other = {"time [h]": 24 * (days - 55000), "flux [W/m2]": fluxes / 1000, "error": 1e-14}
    pd.DataFrame(other).to_csv(tmp_path / "other.csv", index=False)
    assert kevbench.predict(model, tmp_path / "other.csv").table["p_b"][0] == pytest.approx(table["p_b"][1])
    pd.DataFrame({"time": days - 55000, "flux": fluxes}).to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(InputError, match="time_unit=d"):
        kevbench.predict(model, tmp_path / "other.csv")


def test_each_kind_of_method_has_inputs_and_a_digest_of_its_own(tmp_path):
    data = built(write_list(tmp_path, decaying))
    methods = [find(MethodSpec, name) for name in ("median-flux", "cnn", "logistic")]
    assert not any(method.unsuitable_for(data.task) for method in methods)
    assert [type(data.inputs_for(method)).__name__ for method in methods] == [
        "Curves",
        "Windows",
        "DataFrame",
    ]
    assert len({data.digest_for(method) for method in methods}) == 3


def test_a_file_in_other_units_than_the_rest_is_named(tmp_path):
    path = write_list(tmp_path, monitored)
    (tmp_path / "3.csv").write_text("time,flux\n1,1e-10\n9,2e-10\n30,1e-10\n")
    with pytest.raises(InputError, match=r"3\.csv.*time_unit=d"):
        built(path)
    assert built(path, time_unit="d").inputs[3].times[-1] == 30 * DAY
    (tmp_path / "3.csv").write_text("mjd,flux\n55001,10\n55009,20\n55030,10\n")
    with pytest.raises(InputError, match=r"3\.csv.*units must differ"):
        built(path)


def test_a_file_with_no_point_is_set_aside_and_one_with_a_single_point_is_kept(tmp_path):
    path = write_list(tmp_path, decaying)
    (tmp_path / "4.csv").write_text("time,rate\n100,\n")
    (tmp_path / "5.csv").write_text("time,rate\n100,<2\n")
    data = built(path)
    assert list(data.inputs.sizes) == [30] * 4 + [1] + [30] * 6
    assert list(data.samples["label"][3:6]) == ["b", "b", "a"]
    assert "Set aside 1 files with no point: 4.csv." in data.notes
