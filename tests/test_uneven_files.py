"""Reading a user's unevenly sampled light curves, and preparing them for a model."""

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table

from kevbench import InputError
from kevbench.io.astro.uneven_curves import CurveLayout, read_uneven_curve
from kevbench.tracks.variability import afterglows, blazars

DAY = 86400.0
SAME_CURVE = {
    "a flag": "time,rate,rate_err,is_ul\n100,8,1,0\n300,5,0.5,0\n2000,2,,1\n",
    "less than": "time;count_rate;error\n2000;<2;\n100;8;1\n300;5;0,5\n",
    "two sides": (
        "Time,Rate,RatePos,RateNeg,Sigma,UL\n100,8,1.5,-0.5,90,F\n300,5,.5,-.5,40,F\n2000,2,0,0,1,T\n"
    ),
    "unsigned sides": "t,flux,err_lo,err_hi,detected\n100,8,.5,1.5,yes\n300,5,.5,.5,yes\n2000,2,,,no\n",
    "two ends": "time,flux,flux_lo,flux_hi,flux_ul\n100,8,7.5,9.5,\n300,5,4.5,5.5,\n2000,,,,2\n",
    "limits beside all": (
        "time,flux,flux_err,flux_ul,is_ul\n100,8,1,10,False\n300,5,.5,6,False\n2000,.1,1,2,True\n"
    ),
    "the CDS": "Time,l_Flux,Flux,E_Flux,e_Flux\n100,,8,1.5,.5\n300,,5,.5,.5\n2000,<,2,,\n",
    "plus and minus": "time,flux,err+,err-,note\n100,8,1.5,.5,\n300,5,.5,.5,good\n2000,2,,,UL\n",
    "units": "time [ks],flux [Jy],error [mJy]\n0.1,8,1000\n0.3,5,500\n2,< 2,\n5,-99,-99\n",
    "edges": (
        "tstart,tstop,counts,counts_err,exposure\n"
        "90,110,80,10,10\n200,400,500,50,100\n1000,3000,<2000,,1000\n"
    ),
    "a missing side": "time,flux,err_lo,err_hi\n100,8,,1\n300,5,.4,.6\n2000,<2,,\n",
    "one side": "time,flux,flux_err_hi\n100,8,1\n300,5,.5\n2000,<2,\n",
    "dates": "time,flux,error\n1858-11-17T00:01:40,8,1\n1858-11-17T00:05:00,5,.5\n1858-11-17T00:33:20,<2,\n",
    "no header": "100 8 1\n300 5 0.5\n2000 <2 0\n",
    "QDP": (
        "READ TERR 1 2\n! WT\n100 5 -5 8 1 -1\nNO NO NO NO NO NO\n! PC\n300 9 -9 5 .5 -.5\n2000 9 -9 2 0 0\n"
    ),
}


def written(folder, text):
    path = folder / "curve.txt"
    path.write_text(text)
    return path


def assert_is_the_curve(curve):
    np.testing.assert_allclose(curve.times, [100, 300, 2000])
    np.testing.assert_allclose(curve.values, [8, 5, 2])
    np.testing.assert_allclose(curve.errors, [1, 0.5, np.nan])
    np.testing.assert_array_equal(curve.is_limit, [False, False, True])


@pytest.mark.parametrize("text", SAME_CURVE.values(), ids=SAME_CURVE)
def test_each_way_to_write_errors_and_limits_gives_the_same_curve(text, tmp_path):
    assert_is_the_curve(read_uneven_curve(written(tmp_path, text)).curve)


@pytest.mark.parametrize("name", ["curve.fits", "curve.ecsv", "curve.vot"])
def test_formats_with_units(name, tmp_path):
    columns = {"time": np.array([100, 300, 2000]) / 60, "flux": [8, 5, 2], "flux_err": [1, 0.5, np.nan]}
    table = Table(columns | {"upper_limit": [False, False, True]}, units={"time": "min"})
    table.write(tmp_path / name, format="votable" if name.endswith("vot") else None)
    assert_is_the_curve(read_uneven_curve(tmp_path / name).curve)


def test_an_ogip_curve_with_bins_of_many_widths_bands_and_a_trigger(tmp_path):
    widths = np.array([10.0, 100, 1000, 1000])
    shares = np.array([1, 0.2, 0.5, 0])
    counts = (np.array([8, 5, 2, 0]) * widths * shares)[:, None] * [0.25, 0.75]
    errors = (np.array([1, 0.5, 0.2, 0]) * widths * shares)[:, None] * [0.6, 0.8]
    columns = {"TIME": [95.0, 250, 1500, 5000], "TIMEDEL": widths, "FRACEXP": shares}
    hdu = fits.table_to_hdu(Table(columns | {"COUNTS": counts, "ERROR": errors}))
    hdu.header.update(TIMEZERO=7e8, TRIGTIME=7e8, TIMEPIXR=0)
    hdu.writeto(tmp_path / "grb.lc")
    (curve,) = afterglows.read(tmp_path / "grb.lc", {}).inputs
    np.testing.assert_allclose(curve.times, [100, 300, 2000])
    np.testing.assert_allclose(curve.values, [8, 5, 2])
    np.testing.assert_allclose(curve.errors, [1, 0.5, 0.2])


@pytest.mark.parametrize(
    ("text", "message", "answer"),
    [
        (
            "time,rate,error,flag\n100,8,1,0\n300,5,.5,0\n2000,2,,1\n",
            "limit_column=flag",
            {"limit_column": "flag"},
        ),
        (
            "100 0 8 1.5 .5 0\n300 0 5 .5 .5 0\n2000 0 2 0 0 1\n",
            "6 columns and no header",
            {"rate_column": "3", "error_column": "4,5", "limit_column": "6"},
        ),
        ("dt,rate,error\n100,8,1\n300,5,.5\n2000,<2,\n", "time_column=NAME", {"time_column": "dt"}),
    ],
)
def test_an_unclear_file_is_asked_about_and_the_answer_is_taken(text, message, answer, tmp_path):
    with pytest.raises(InputError, match=message):
        read_uneven_curve(written(tmp_path, text))
    assert_is_the_curve(read_uneven_curve(written(tmp_path, text), CurveLayout(**answer)).curve)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,flux,band\n1,8,V\n3,5,B\n", "mixes several bands"),
        ("time,flux,upper_limit\n1,8,maybe\n3,5,no\n", "'maybe' in column 'upper_limit'"),
        ("time,flux\n1,8\n3,>5\n", "'>5' in column 'flux', line 3"),
        ("time,flux\n55000.1,8\n55003,5\n", "MJD or seconds"),
    ],
)
def test_refusals_name_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_uneven_curve(written(tmp_path, text))


def saved(folder, columns):
    return written(folder, pd.DataFrame(columns).to_csv(index=False))


def test_the_afterglow_model_converts_or_refuses_other_units(tmp_path):
    times = np.geomspace(100, 1e5, 20)
    rates = 1e3 / times
    for name, given, options in (
        ("time", times, {}),
        ("time (d)", times / DAY, {}),
        ("time", times / 3600, {"time_unit": "h"}),
        ("mjd", 58000 + times / DAY, {"trigger": 58000}),
        ("met", 6e8 + times, {"trigger": 6e8}),
    ):
        read = afterglows.read(saved(tmp_path, {name: given, "rate [counts/s]": rates}), {}, **options)
        np.testing.assert_allclose(read.inputs.times, times)
        np.testing.assert_allclose(read.inputs.values, rates)
    for columns, message in (
        ({"time": times / DAY, "rate": rates}, "time_unit=d"),
        ({"time": times / 60, "rate": rates}, "time_unit=d"),
        ({"mjd": 58000 + times / DAY, "rate": rates}, "trigger=MJD"),
        ({"met": 6e8 + times, "rate": rates}, "trigger=TIME"),
        ({"time": times, "flux": 4e-11 * rates}, "units must differ"),
        ({"time": times, "flux [mJy]": rates}, "are in 'mJy'"),
    ):
        with pytest.raises(InputError, match=message):
            afterglows.read(saved(tmp_path, columns), {})


def test_the_blazar_model_converts_or_refuses_other_units(tmp_path):
    days = 7.0 * np.arange(20)
    fluxes = np.linspace(1e-8, 1e-7, 20)
    read = blazars.read(saved(tmp_path, {"JD": 2455000.5 + days, "flux [m-2 s-1]": 1e4 * fluxes}), {})
    np.testing.assert_allclose(np.diff(read.inputs.times), 7 * DAY)
    np.testing.assert_allclose(read.inputs.values, fluxes)
    with pytest.raises(InputError, match="usual step is 7 s"):
        blazars.read(saved(tmp_path, {"time": days, "flux": fluxes}), {})
    daily = blazars.read(saved(tmp_path, {"mjd": 55000 + days / 7, "flux": fluxes}), {})
    assert "with care" in daily.notes[-1]
