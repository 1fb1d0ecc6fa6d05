"""Unevenly sampled light curves: the type, its equal bins and its features."""

import pickle

import numpy as np
import pandas as pd
import pytest
from astropy.timeseries import LombScargle
from helpers import task_data

import kevbench
from kevbench.auditing.fold_overlap import duplicates
from kevbench.dataset import take
from kevbench.signal.curves import Curve, Curves
from kevbench.signal.uneven_features import uneven_features
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

DAY = 86400.0


def random_curve(rng, size, unit=1.0, has_errors=True):
    """Has repeated times, negative values and limits."""
    times = 1.0 + rng.integers(0, 3 * size, size)
    errors = rng.uniform(0.5, 2, size) if has_errors else np.nan
    return Curve.of(times, unit * rng.normal(3, 4, size), unit * errors, rng.random(size) < 0.3)


def random_curves(unit=1.0, since_trigger=False):
    rng = np.random.default_rng(0)
    sizes = (1, 1, 2, 2, 3, 4, 7, 30, 600)
    curves = [random_curve(rng, size, unit, has_errors) for size in sizes for has_errors in (True, False)]
    flat = Curve.of([1, 2, 3, 9], np.full(4, unit))
    at_one_time = Curve.of([5, 5, 5], unit * np.array([1, -2, 3]), unit)
    return Curves.of([*curves, flat, at_one_time], since_trigger)


def test_a_subset_holds_nothing_of_the_other_curves_or_of_its_place():
    curves = random_curves()
    rows = np.array([15, 2, 15, 9])
    alone = Curves.of(Curve.of(c.times, c.values, c.errors, c.is_limit) for c in (curves[i] for i in rows))
    subset = take(curves, rows)
    assert pickle.dumps(subset) == pickle.dumps(alone)
    assert all(array.base is None for array in (subset.values, curves[2:4].values, curves[2:4].sizes))
    assert list(subset.sizes) == [30, 1, 30, 3]


def test_points_are_sorted_and_those_without_a_value_are_left_out():
    curve = Curve.of([3, 1, 2, np.nan, 4], [30, 10, np.nan, 5, 40], [3, -1, 2, 1, 4], [0, 0, 0, 0, 1])
    np.testing.assert_array_equal(curve.values, [10, 30, 40])
    np.testing.assert_array_equal(curve.errors, [np.nan, 3, np.nan])
    with pytest.raises(ValueError, match="at least one point"):
        Curve.of([1], [np.nan])
    with pytest.raises(ValueError, match="must be positive"):
        Curves.of([Curve.of([0, 1], [1, 1])], since_trigger=True)


def test_a_power_law_over_five_decades_is_resampled_to_a_straight_line():
    times = np.geomspace(10, 1e6, 3000)
    times = times[(times < 1e3) | (times > 1e4)]
    curves = Curves.of([Curve.of(times, times**-1.5, 0.01 * times**-1.5)], since_trigger=True)
    level, observed, limits, time = np.asarray(curves.resampled(50))[0]
    np.testing.assert_allclose(time, np.linspace(1.05, 5.95, 50), atol=1e-6)
    np.testing.assert_allclose(level, -1.5 * time, atol=0.01)
    np.testing.assert_array_equal(observed, (time < 3) | (time > 4))
    assert not limits.any()


def test_monitoring_is_resampled_alike_at_any_epoch_and_beside_any_curves():
    weeks = 7 * DAY * np.arange(8)
    values = np.array([100, 100, 20, 20, 20, 1000, 10, 10])
    is_limit = values == 20
    alone = Curves.of([Curve.of(weeks, values, 0.01, is_limit)])
    among = Curves.of([*random_curves(), Curve.of(weeks + 55000 * DAY, values, 0.01, is_limit)])
    bands = np.asarray(alone.resampled(4))[0]
    np.testing.assert_array_equal(np.asarray(among.resampled(4))[-1], bands)
    np.testing.assert_allclose(bands[:3], [[2, 1, 2, 1], [1, 1, 1, 1], [0, 1, 0.5, 0]], atol=1e-5)


@pytest.mark.parametrize("since_trigger", [False, True])
@pytest.mark.parametrize("exponent", [-40, 50])
def test_the_unit_of_the_values_only_shifts_the_level(exponent, since_trigger):
    plain = random_curves(1.0, since_trigger)
    scaled = random_curves(10.0**exponent, since_trigger)
    expected = uneven_features(plain)
    assert np.isfinite(expected).all().all()
    expected["median_level"] += exponent
    pd.testing.assert_frame_equal(uneven_features(scaled), expected, atol=1e-6)
    shift = np.array([exponent, 0, 0, 0])[:, None]
    np.testing.assert_allclose(scaled.resampled(), np.asarray(plain.resampled()) + shift, atol=1e-4)


def test_the_fits_find_the_indices_and_the_break_of_an_afterglow():
    rng = np.random.default_rng(1)
    times = np.geomspace(100, 1e6, 400)
    rates = np.where(times < 4e3, (times / 4e3) ** -0.5, (times / 4e3) ** -1.8)
    curve = Curve.of(times, rates * rng.normal(1, 0.1, 400), 0.1 * rates)
    found = uneven_features(Curves.of([curve], since_trigger=True)).iloc[0]
    np.testing.assert_allclose(np.sinh(found[["breaks1_slope0", "breaks1_slope1"]]), [-0.5, -1.8], atol=0.03)
    assert 10 ** (2 + 4 * found["breaks1_place0"]) == pytest.approx(4e3, rel=0.2)
    assert np.sinh(found["breaks1_gain"]) > 100 * np.sinh(found["breaks2_gain"])


def test_errors_and_limits_change_the_features():
    rng = np.random.default_rng(2)
    times = np.arange(500)
    values = 10 ** rng.normal(0, 0.05, 500)
    noise = 0.05 * np.log(10) * values
    curves = [
        Curve.of(times, values, noise),
        Curve.of(times, values, noise / 10),
        Curve.of(times, values, noise, times >= 400),
    ]
    steady, variable, faded = uneven_features(Curves.of(curves)).to_dict("records")
    assert steady["excess_scatter"] < 0.02
    assert variable["excess_scatter"] == pytest.approx(0.05, rel=0.1)
    assert faded["limit_share"] == 0.2
    assert faded["limit_level"] < -0.2 < steady["limit_level"]


def test_the_strongest_period_is_that_of_lomb_and_scargle():
    rng = np.random.default_rng(3)
    times = np.sort(rng.uniform(0, 1000 * DAY, 150))
    levels = 0.3 * np.sin(2 * np.pi * times / (9.3 * DAY)) + rng.normal(0, 0.15, 150)
    found = uneven_features(Curves.of([Curve.of(times, 10**levels, 0.01 * 10**levels)])).iloc[0]
    frequencies, powers = LombScargle(times, levels).autopower()
    assert 10 ** -found["log_period"] == pytest.approx(frequencies[powers.argmax()], rel=0.005)
    assert found["period_power"] == pytest.approx(powers.max(), rel=0.2)


def test_the_audit_finds_a_copied_curve_in_another_fold():
    curves = random_curves()
    samples = pd.DataFrame({"id": list("abcd"), "fold": [0, 0, 1, 1]})
    assert next(duplicates(curves[np.array([12, 13, 14, 15])], samples)).level == "pass"
    finding = next(duplicates(curves[np.array([12, 13, 14, 12])], samples))
    assert finding.level == "leak"
    assert "a and d" in finding.text


@pytest.mark.parametrize(
    ("task", "counts", "points"),
    [
        ("afterglows", {"no-breaks": 580, "canonical": 383, "one-break": 305, "oddball": 162}, None),
        ("blazars", {"FSRQ": 269, "BL Lac": 199}, (84_853, 251_139 - 492)),
    ],
)
def test_the_real_tasks_have_the_catalogues_classes_and_no_copies(task, counts, points, mirror):
    data = task_data(f"variability-{task}")
    assert data.samples["label"].value_counts().to_dict() == counts
    assert next(duplicates(data.inputs, data.samples)).level == "pass"
    if points:
        assert tuple(np.bincount(data.inputs.is_limit)) == points


def test_inspect_counts_the_points_and_limits_of_an_uneven_curve(tmp_path):
    (tmp_path / "curve.csv").write_text("mjd,flux\n59000.1,3.0\n59000.7,<1.5\n59004.2,2.0\n59031.9,4.0\n")
    facts = kevbench.inspect(tmp_path / "curve.csv")
    assert facts["kind"] == "lightcurve"
    assert "As an uneven curve it has 4 points, 1 of them limits." in facts["notes"]


def test_an_export_holds_every_point_and_methods_that_add_bands_are_skipped(mirror, tmp_path):
    table = kevbench.export("variability-blazars", tmp_path / "folds.csv")
    sizes = pd.read_parquet(tmp_path / "folds-curves.parquet").groupby("id", sort=False).size()
    assert list(sizes.index) == list(table["id"])
    assert list(sizes) == list(task_data("variability-blazars").inputs.sizes)
    task = find(TaskSpec, "variability-blazars")
    assert [bool(find(MethodSpec, name).unsuitable_for(task)) for name in ("multi-scale", "cnn")] == [
        True,
        False,
    ]
