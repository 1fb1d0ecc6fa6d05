from importlib.metadata import distribution

import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from kevbench import InputError
from kevbench.io.astro.light_curves import TextLayout, read_light_curve
from kevbench.signal.events import good_seconds, merged
from kevbench.signal.windows import Stretch, slide

RATES = np.arange(100.0, 120.0)
TIMES = 1000 + 2.0 * np.r_[0:12, 30:38]
EXPECTED = [(1000, list(RATES[:12])), (1060, list(RATES[12:]))]


def found(path, **layout):
    curve = read_light_curve(path, TextLayout(**layout))
    assert curve.bin_s == pytest.approx(2, rel=1e-4)
    return [(round(part.start_s, 2), list(part.rates.sum(axis=0).round(1))) for part in curve.stretches()]


def write_fits(path, columns, header, good_times=None):
    hdus = [fits.PrimaryHDU(), fits.BinTableHDU(Table(columns), fits.Header(header), "RATE")]
    if good_times is not None:
        hdus.append(fits.BinTableHDU(Table(rows=good_times, names=["Start", "Stop"]), name="STDGTI03"))
    fits.HDUList(hdus).writeto(path)
    return path


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=8))
def test_good_time_equals_counting_seconds(intervals):
    seconds = {second for start, stop in intervals for second in range(start, stop)}
    starts = np.arange(-3.0, 33)
    covered = good_seconds(merged(np.array(intervals, float).reshape(-1, 2)), starts, starts + 3)
    assert list(covered) == pytest.approx([len(seconds & set(range(int(s), int(s) + 3))) for s in starts])


@given(st.lists(st.integers(0, 50), min_size=12, max_size=60), st.sampled_from([0.1, 0.25, 0.3, 0.4, 1.0]))
def test_rebinning_conserves_counts(counts, bin_s):
    rebinned = Stretch(0, 0.1, np.array([counts]) / 0.1).rebinned(bin_s)
    halves = np.repeat(counts, 2) / 2
    per_bin = round(bin_s / 0.05)
    expected = halves[: len(halves) // per_bin * per_bin].reshape(-1, per_bin).sum(axis=1)
    np.testing.assert_allclose(rebinned.rates[0] * bin_s, expected, atol=1e-9)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.integers(1, 10), st.integers(1, 7))
def test_windows_never_cross_a_gap_and_share_their_values(sizes, length, stride):
    pieces = [
        Stretch(100.0 * n, 1, 100.0 * n + np.arange(size)[None]) for n, size in enumerate([*sizes, length])
    ]
    windows, owners, times = slide(pieces, length, stride)
    np.testing.assert_array_equal(np.asarray(windows)[:, 0], times[:, None] + np.arange(length))
    assert list(np.bincount(owners)) == [
        len(range(0, size - length + 1, stride)) for size in [*sizes, length]
    ]
    assert windows[::2].series is windows.series
    assert windows.series.size == sum(sizes) + length


@pytest.mark.parametrize(
    ("columns", "header"),
    [
        ({"TIME": TIMES + 1, "RATE": RATES}, {"TIMEDEL": 2}),
        ({"time": TIMES + 1, "rate": RATES}, {}),
        (
            {"TIME": TIMES - 999.5, "RATE": RATES},
            {"TIMEZERI": 999, "TIMEZERF": 0.5, "TIMEPIXR": 0, "TIMEDEL": 2},
        ),
        (
            {"TIME": (TIMES - 863) / 86400, "RATE": RATES},
            {"TIMEUNIT": "d", "TIMEZERO": 0.01, "TIMEDEL": 2 / 86400},
        ),
        ({"TIME": (TIMES + 1) / 86400 * units.d, "RATE": RATES}, {"TIMEDEL": 2 / 86400}),
        ({"TIME": TIMES + 1, "COUNTS": 1.5 * RATES, "EXPOSURE": [1.5] * 20}, {}),
        ({"TIME": TIMES + 1, "RATE": np.c_[RATES, RATES] / 2, "FRACEXP": np.ones((20, 2))}, {}),
        ({"TIME": TIMES[::-1] + 1, "COUNTS": 2 * RATES[::-1]}, {"TIMEDEL": 2}),
        ({"TIME": TIMES + 1, "COUNTS": 1.5 * RATES, "FRACEXP": [0.75] * 20}, {"TIMEDEL": 2}),
        ({"TIME": TIMES + 1, "RATE1": RATES, "ERROR1": RATES}, {"TIMEDEL": 2}),
        ({"TIME": TIMES + 1, "COUNTS": 2 * RATES, "TIMEDEL": [2000.0] * 20 * units.ms}, {"TIMEDEL": 7}),
        ({"TIME": TIMES + 1, "COUNTS": 1.5 * RATES, "EXPOSURE": [1500.0] * 20 * units.ms}, {}),
        ({"TIME": TIMES + 1, "COUNTS": 0.4 * RATES, "EXPOSURE": [0.4] * 20}, {}),
        ({"TIME": TIMES + 1, "RATE": np.c_[RATES - 7, RATES, [7] * 20]}, {}),
        (
            {"TIME": TIMES + 1, "RATE": np.c_[RATES / 2, RATES]},
            {"E_MIN1": 0.2, "E_MAX1": 2.3, "E_MIN2": 0.2, "E_MAX2": 5},
        ),
        (
            {"TIME": TIMES + 1, "RATE": np.c_[RATES - 7, [7] * 20]},
            {"E_MIN1": 0.2, "E_MAX1": 2.3, "E_MIN2": 2.3, "E_MAX2": 5},
        ),
        ({"TIME": TIMES + 1, "RATE": RATES, "FRACEXP": [0.1, 0.9] * 10, "FRACTIME": [1.0] * 20}, {}),
    ],
)
def test_the_ogip_ways_of_writing_one_curve(columns, header, tmp_path):
    assert found(write_fits(tmp_path / "a.lc.gz", columns, header)) == EXPECTED


def test_bad_time_nan_and_unexposed_bins_are_gaps(tmp_path):
    columns = {
        "TIME": np.arange(1, 20, 2.0),
        "RATE": [1, 2, np.nan, 4, 5, 6, 7, 8, 9, 10],
        "FRACEXP": [1] * 8 + [0.1, 1],
    }
    path = write_fits(tmp_path / "a.lc", columns, {"TIMEDEL": 2}, [(12, 30), (0, 10), (1, 3)])
    assert found(path) == [(0, [1, 2]), (6, [4, 5]), (12, [7, 8]), (18, [10])]


@pytest.mark.parametrize(
    ("columns", "options", "layout"),
    [
        ({"Time (s)": TIMES, "RATE": RATES, "error": 1}, {}, {}),
        ({"time": TIMES, "counts": 2 * RATES}, {"sep": ";", "decimal": ","}, {}),
        ({"time": TIMES, "soft": RATES - 7, "hard": 7}, {"sep": "\t"}, {}),
        ({"time (min)": TIMES / 60, "Counts (ct/bin)": 2 * RATES}, {}, {}),
        ({"time (second)": TIMES, "Counts [ct/s]": RATES}, {}, {}),
        ({"time": TIMES, "rate": 0, "net_counts": 2 * RATES}, {}, {"rate_column": "net_counts"}),
        ({"time (s)": TIMES, "rate": RATES}, {}, {"time_unit": "d"}),
        ({"mjd": TIMES / 86400, "rate": RATES}, {}, {}),
        ({"Time (d)": TIMES / 86400, "rate": RATES}, {}, {}),
        ({"a": TIMES, "b": RATES, "c": 1}, {"sep": " ", "header": False}, {}),
        ({"a": TIMES, "b": 0, "c": RATES, "d": 1}, {"sep": " ", "header": False}, {"rate_column": "3"}),
    ],
)
def test_text_columns(columns, options, layout, tmp_path):
    (tmp_path / "a.txt").write_text(
        "NO\nREAD SERR 1 2\n# the net count rate of my source\n"
        + pd.DataFrame(columns).to_csv(index=False, **options)
    )
    assert found(tmp_path / "a.txt", **layout) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n3\n", "no times"),
        ("1 2 3 4\n2 2 3 4\n", "Say which is the rate"),
        ("time,rate\n1,5\n2,5\n2,6\n3,5\n", "overlap at time 2"),
        ("time,rate\n1,4\n2,5\n4.5,6\n11,5\n30,1\n", "not evenly spaced"),
        ("time,rate\n55000.001,5\n55000.002,6\n", "MJD or seconds"),
        ("time,rate\n55000,5\n55001,6\n", "MJD or seconds"),
        ("time,rate\n2455000.5,5\n2455001.5,6\n", "MJD or seconds"),
        ("1 0.5 7\n2 0.5 9\n", "rate is constant"),
        ("time (furlong),rate\n1,5\n2,6\n", "is in 'furlong'"),
        ("time,brightness\n1,5\n2,5\n", "no column 'rate'"),
    ],
)
def test_an_unclear_table_is_refused_by_name(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_light_curve(tmp_path / "a.csv").stretches()


def test_a_truncated_fits_file_is_refused(tmp_path):
    path = write_fits(tmp_path / "a.lc", {"TIME": np.arange(5000.0), "RATE": np.ones(5000)}, {})
    path.write_bytes(path.read_bytes()[:20000])
    with pytest.raises(InputError, match="cut short"):
        read_light_curve(path)


@pytest.mark.parametrize(
    ("name", "rows", "intervals", "good_time", "inside"),
    [
        ("PN_*raw.lc", 226, 9731, 10181.674, 99),
        ("std1_*.lc", 10451, 3, 10451, 10451),
        ("*posr.lc", 1195, 1, 1194.772, 1195),
    ],
)
def test_real_fits_curves(mirror, name, rows, intervals, good_time, inside):
    curve = read_light_curve(next(mirror.rglob(name)))
    assert (len(curve.starts), len(curve.good_times)) == (rows, intervals)
    assert np.diff(curve.good_times).sum() == pytest.approx(good_time, abs=1e-3)
    assert (np.searchsorted(curve.good_times.ravel(), curve.starts + curve.bin_s / 2) % 2).sum() == inside


def test_null_counts_are_gaps_and_julian_dates_become_mjd(tmp_path):
    Table({"TIME": [1.0, 3, 5], "COUNTS": np.ma.array([2, 4, 6], mask=[0, 1, 0])}).write(tmp_path / "a.fits")
    assert found(tmp_path / "a.fits") == [(0, [1]), (4, [3])]
    (tmp_path / "a.csv").write_text("Time (JD),rate\n2458000.5,1\n2458001.5,2\n")
    curve = read_light_curve(tmp_path / "a.csv")
    assert curve.mjd_of_zero + curve.starts[0] / 86400 == 58000


def test_good_times_that_miss_the_curve_are_named(tmp_path):
    path = write_fits(tmp_path / "a.lc", {"TIME": TIMES, "RATE": RATES}, {}, [(0, 10)])
    with pytest.raises(InputError, match="none of its bins lies in its good times"):
        read_light_curve(path)


def test_even_bins_need_no_time_column(tmp_path):
    path = write_fits(tmp_path / "a.lc", {"RATE": RATES}, {"TIMEZERO": 1001, "TIMEDEL": 2})
    assert found(path) == [(1000, list(RATES))]


@pytest.mark.parametrize(("last_s", "bins"), [(0.6, 4), (1.5, 5)])
def test_a_short_bin_has_its_true_rate_or_is_left_out(last_s, bins, tmp_path):
    widths = np.r_[2, 2, 2, 2, last_s]
    columns = {"TIME": widths.cumsum() - widths / 2, "TIMEDEL": widths, "COUNTS": 10 * widths}
    assert found(write_fits(tmp_path / "a.lc", columns, {})) == [(0, [10] * bins)]


def test_an_exposure_with_an_area_is_not_taken_for_seconds(tmp_path):
    exposures = np.array([2e4, 3e4, 4e4]) * units.cm**2 * units.s
    path = write_fits(
        tmp_path / "a.lc", {"TIME": [1.0, 3, 5], "COUNTS": [20, 30, 40], "EXPOSURE": exposures}, {}
    )
    assert found(path) == [(0, [15, 15, 15])]
    assert "is no time" in read_light_curve(path).notes[0]


@pytest.mark.parametrize(
    ("column", "values", "rate"),
    [("RATE", [4, 5, 3], 10), ("COUNTS", [8, 10, 6], 10), ("RATE", [9.9] * 3, 9.9)],
)
def test_a_curve_that_is_partly_exposed_throughout_is_corrected_once(column, values, rate, tmp_path):
    columns = {"TIME": [1.0, 3, 5], column: values}
    path = write_fits(tmp_path / "a.lc", columns, {"TIMEDEL": 2}, [(0, 0.8), (2, 3), (4, 4.6)])
    assert found(path) == [(0, [rate] * 3)]


def test_xmms_raw_curve_keeps_its_bins_and_its_counts(mirror):
    curve = read_light_curve(path := next(mirror.rglob("PN_*raw.lc")))
    (stretch,) = curve.stretches()
    assert stretch.rates.shape == (1, 226)
    counts = 100 * fits.getdata(path)["RATE"].sum()
    assert stretch.rates.mean() == pytest.approx(counts / 10181.674, rel=0.01)


def test_erositas_curve_is_its_total_band():
    path = distribution("stingray").locate_file("stingray/tests/data/LightCurve_bexvar.fits")
    rates = read_light_curve(path).rates
    is_used = np.isfinite(rates[0])
    assert (len(rates), is_used.sum()) == (1, 18)
    np.testing.assert_array_equal(rates[0, is_used], fits.getdata(path)["RATE"][is_used, 0])


@pytest.mark.parametrize("suffix", [".csv", ".lc"])
@pytest.mark.parametrize(("name", "whole"), [("FRACEXP", 1.0), ("EXPOSURE", 2.0)])
def test_placeholders_and_barely_exposed_bins_are_gaps_in_any_format(suffix, name, whole, tmp_path):
    shares = np.r_[0.1, 0.75, np.ones(18)]
    counts = np.r_[(2 * RATES * shares)[:18], -999, -999]
    columns = {"TIME": 2.0 * np.arange(20), "COUNTS": counts, name: whole * shares}
    path = tmp_path / f"curve{suffix}"
    if suffix == ".csv":
        pd.DataFrame(columns).to_csv(path, index=False)
    else:
        write_fits(path, columns, {"TIMEPIXR": 0})
    assert found(path) == [(2, list(RATES[1:18]))]
    assert "Took -999 as missing, in 2 bins." in read_light_curve(path).notes


def test_counts_that_are_stated_to_be_per_second_are_not_divided_again(tmp_path):
    columns = {"TIME": TIMES, "COUNTS": RATES * units.count / units.s}
    assert found(write_fits(tmp_path / "a.lc", columns, {"TIMEPIXR": 0})) == EXPECTED


def test_a_timedel_keyword_finer_than_the_bins_gives_way_to_their_spacing(tmp_path):
    columns = [
        fits.Column("TIME", "D", "s", array=10.0 * np.arange(20)),
        fits.Column("COUNTS", "E", array=np.full(20, 50)),
    ]
    table = fits.BinTableHDU.from_columns(columns, fits.Header({"TIMEDEL": 0.073}))
    table.writeto(tmp_path / "curve.lc")
    (stretch,) = read_light_curve(tmp_path / "curve.lc").stretches()
    assert (stretch.bin_s, set(stretch.rates[0])) == (10, {5})


def test_good_times_are_those_that_both_the_standard_and_a_later_table_allow(tmp_path):
    def intervals(name, start, stop):
        columns = [fits.Column("START", "D", array=[start]), fits.Column("STOP", "D", array=[stop])]
        return fits.BinTableHDU.from_columns(columns, name=name)

    columns = [
        fits.Column("TIME", "D", "s", array=np.arange(100) + 0.5),
        fits.Column("RATE", "E", array=np.ones(100)),
    ]
    tables = [fits.BinTableHDU.from_columns(columns), intervals("STDGTI", 0, 80), intervals("GTI", 30, 100)]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(tmp_path / "curve.lc")
    assert read_light_curve(tmp_path / "curve.lc").good_times.tolist() == [[30, 80]]
