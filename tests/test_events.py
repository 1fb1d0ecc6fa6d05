"""Event files: real ones against published figures, and small ones against plain histograms."""

import gzip

import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from helpers import write_events
from hypothesis import given
from hypothesis import strategies as st

import kevbench
from kevbench import InputError
from kevbench.io.astro import ogip
from kevbench.io.astro.events import read_events
from kevbench.signal.events import Events, count_inside, merged

REAL = {
    "dummy_evt.evt": (937, 190, 41072.576, 937),
    "nustar_test.evt.gz": (100000, 34, 9458.751, 100000),
    "*keV_A01.evt": (4936, 136, 20523.024, 4936),
    "*A06_cl.evt": (5557, 141, 5114.976, 5557),
    "xte_test.evt.gz": (1000, 1, 1226.000, 999),
    "sgr1830kgfilt.evt": (9369, 2, 984.449, 9369),
    "nicer_test.evt": (99699, 361, 2071.188, 99699),
    "*xpcw3po_cl.evt.gz": (2105, 1, 621.810, 2105),
    "chandra_test.fits": (4612, 1, 945.336, 4612),
    "astrosat_test.fits": (71493, 4, 7071.032, 71493),
}


def events_of(path, with_energies=False):
    with ogip.opened(path) as hdus:
        return read_events(hdus, None, with_energies)


@pytest.mark.parametrize("pattern", REAL)
def test_real_files_give_the_published_figures(mirror, pattern):
    rows, intervals, good_s, inside = REAL[pattern]
    path = next(mirror.rglob(pattern))
    events, _ = events_of(path)
    assert (len(events.times), len(events.good_times), count_inside(events.good_times, events.times)) == (
        rows,
        intervals,
        inside,
    )
    assert np.diff(events.good_times).sum() == pytest.approx(good_s, abs=1e-3)
    if "xte" in pattern:
        with pytest.raises(InputError, match="no rule is known for XTE PCA"):
            kevbench.bin_events(path, weight="energy")
    else:
        assert 0.5 < np.nanmedian(events_of(path, True)[0].energies) < 30


def test_a_real_file_without_good_times_takes_them_from_its_events(mirror):
    events, notes = events_of(next(mirror.rglob("laxpc_file_read.fits")), True)
    assert len(events.times) == count_inside(events.good_times, events.times) == 1000
    assert "no table of good times" in notes[0]


def test_chandras_rule_agrees_with_its_own_energy_column(mirror, tmp_path):
    with fits.open(path := next(mirror.rglob("chandra_test.fits"))) as hdus:
        hdus[1].columns.change_name("energy", "other")
        hdus.writeto(tmp_path / "pi.fits")
    stated, by_rule = (events_of(each, True)[0].energies for each in (path, tmp_path / "pi.fits"))
    np.testing.assert_allclose(by_rule[stated < 14], stated[stated < 14], atol=0.015)


@pytest.mark.parametrize("pattern", ["*keV_A01.evt", "chandra_test.fits", "*xpcw3po_cl.evt.gz"])
def test_a_region_selects_what_astropys_separations_select(mirror, pattern):
    with fits.open(path := next(mirror.rglob(pattern))) as hdus:
        table = hdus[1]
        places = [[name.upper() for name in table.columns.names].index(axis) + 1 for axis in "XY"]
        sky = WCS(naxis=2)
        for name, key in (("ctype", "TCTYP"), ("crpix", "TCRPX"), ("crval", "TCRVL"), ("cdelt", "TCDLT")):
            setattr(sky.wcs, name, [table.header[f"{key}{place}"] for place in places])
        photons = SkyCoord(*sky.wcs_pix2world(table.data["X"], table.data["Y"], 1), unit="deg")
    centre = photons[0].directional_offset_by(0, photons[0].separation(photons[1]) / 1000)
    expected = (photons.separation(centre).arcsec <= 61).sum()
    curve = kevbench.bin_events(path, 10, radius_arcsec=61, ra=centre.ra.deg, dec=centre.dec.deg)
    assert curve.attrs["notes"][0].startswith(f"{expected} of {len(photons)} events")
    assert "whole field" in kevbench.bin_events(path, 10).attrs["notes"][0]


@given(
    st.lists(st.integers(0, 400), min_size=1, max_size=80),
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), min_size=1, max_size=5),
    st.sampled_from([0.5, 1.0, 1.5]),
)
def test_binning_equals_a_histogram_of_each_interval(ticks, intervals, bin_s):
    times, good = np.array(ticks) / 20, merged(np.array(intervals, float))
    energies = (np.arange(len(times)) % 7 + 1).astype(np.float32)
    found = Events(times, energies, good).binned(bin_s, True, [(1, 4), (4, 7)])
    whole = [(start, stop) for start, stop in good if stop - start >= bin_s]
    for stretch, (start, stop) in zip(found, whole, strict=True):
        edges = np.arange(start, stop + 1e-9, bin_s)
        weights = [energies * ((low <= energies) & (energies < low + 3)) for low in (1, 4)]
        assert stretch.start_s == start
        np.testing.assert_allclose(
            stretch.rates * bin_s, [np.histogram(times, edges, weights=w)[0] for w in weights]
        )


def test_a_short_gap_is_corrected_for_and_its_events_are_left_out(tmp_path):
    path = write_events(tmp_path / "a.evt", np.arange(0.05, 30, 0.1), [(0, 12), (16, 30)])
    assert kevbench.bin_events(path, 10)["rate"].tolist() == pytest.approx([10, 10, 10])


@pytest.mark.parametrize(
    ("header", "kev"),
    [
        ({"TELESCOP": "NuSTAR"}, 13.6),
        ({"TELESCOP": "NICER"}, 3.0),
        ({"TELESCOP": "SWIFT", "INSTRUME": "XRT"}, 3.0),
        ({"TELESCOP": "XMM", "INSTRUME": "EPN"}, 0.3),
        ({"TELESCOP": "IXPE", "INSTRUME": "GPD"}, 12.0),
        ({"TELESCOP": "XRISM", "INSTRUME": "RESOLVE"}, 0.15),
        ({"TELESCOP": "XRISM", "INSTRUME": "XTEND"}, 1.8),
        ({"TELESCOP": "eROSITA", "INSTRUME": "merged"}, 0.3),
        ({"TELESCOP": "HXMT", "INSTRUME": "LE"}, 2.6390625),
        ({"TELESCOP": "HXMT", "INSTRUME": "ME"}, 20.578125),
        ({"TELESCOP": "HXMT", "INSTRUME": "HE"}, 448.59375),
    ],
)
def test_each_missions_rule(header, kev, tmp_path):
    path = write_events(tmp_path / "a.evt", [0.5, 0.6], [(0, 1)], channels=[300, -1], **header)
    curve = kevbench.bin_events(path, weight="energy", bands_kev=[(0, kev), (kev, 999)])
    assert curve.iloc[0, 1:].tolist() == pytest.approx([0, kev])
    assert "Left out 1 events" in curve.attrs["notes"][0]


def test_order_overlaps_time_units_and_gzip_change_nothing(cli, tmp_path):
    times = np.sort(np.random.default_rng(0).uniform(1000, 1100, 500))
    clean = kevbench.bin_events(write_events(tmp_path / "a.evt", times, [(1000, 1040), (1060, 1100)]))
    untidy = [(60, 100), (0, 30), (50, 50), (20, 40), (58, 55)]
    write_events(tmp_path / "b", times[::-1] - 1000, untidy, TIMEZERI=999, TIMEZERF=1.0)
    (tmp_path / "c").write_bytes(gzip.compress((tmp_path / "b").read_bytes()))
    assert "whole field" in cli("bin", tmp_path / "c", "-o", tmp_path / "c.csv").stdout
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "c.csv"), clean)
    assert clean["rate"].sum() == ((times < 1040) | (times > 1060)).sum()


def test_gaps_are_found_without_a_table_of_good_times(tmp_path):
    times = np.r_[np.arange(0, 100.1, 0.25), np.arange(3000, 3100.1, 0.25)]
    curve = kevbench.bin_events(write_events(tmp_path / "a.evt", times, None))
    assert len(curve) == 200
    assert curve["rate"].min() == 4


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_cut_anywhere_is_refused(pack, tmp_path):
    times = np.random.default_rng(0).uniform(0, 100, 2000)
    whole = pack(write_events(tmp_path / "a.evt", times, [(0, 50)]).read_bytes())
    for size in (100, *range(1001, len(whole) - 10, 1493)):
        (tmp_path / "cut.evt").write_bytes(whole[:size])
        with pytest.raises(InputError, match="cut short"):
            kevbench.bin_events(tmp_path / "cut.evt")


@pytest.mark.parametrize(
    ("times", "good", "header", "options", "message"),
    [
        ([], [(0, 9)], {}, {}, "no events"),
        ([1], [], {}, {}, "no good time"),
        ([1], [(5, 5)], {}, {}, "no good time"),
        ([1], [(500, 600)], {}, {}, "none of its events lies in its good times"),
        ([1], [(0, 1e5)], {}, {"bin_s": 1e-9}, "over the limit"),
        ([1], [(0, 9)], {}, {"bin_s": 10}, "as long as a bin"),
        ([1], [(0, 9)], {}, {"bin_s": 0}, "above 0"),
        ([1], [(0, 9)], {"TIMEDEL": 2.5}, {}, "steps of 2.5 s"),
        ([1], [(0, 9)], {"TELESCOP": "CHANDRA", "INSTRUME": "HRC"}, {"weight": "energy"}, "no rule"),
        ([1], [(0, 9)], {}, {"radius_arcsec": 30}, "no sky positions"),
        ([1], [(0, 9)], {}, {"bands_kev": [(3000, 9000)]}, "Energies are in keV"),
        ([1], [(0, 9)], {"TIMEDEL": "INDEF"}, {}, "malformed"),
        ([1], [(0, 9)], {}, {"ra": 30}, "needs radius_arcsec"),
    ],
)
def test_bad_input_is_refused_by_name(times, good, header, options, message, tmp_path):
    path = write_events(tmp_path / "a.evt", times, good, **header)
    with pytest.raises(InputError, match=message):
        kevbench.bin_events(path, **options)


def write_tables(path, events, header=(), good_times=()):
    """`good_times` has each table's name, keywords and intervals."""
    hdus = [fits.PrimaryHDU(), fits.table_to_hdu(events)]
    hdus[1].header.update({"EXTNAME": "EVENTS", **dict(header)})
    for name, keywords, rows in good_times:
        hdus.append(fits.BinTableHDU(Table(rows=rows, names=["START", "STOP"]), fits.Header(keywords), name))
    fits.HDUList(hdus).writeto(path)
    return path


@pytest.mark.parametrize(
    ("stamp", "header", "start"),
    [(0.5, {"TIMEDEL": 3.24}, 0), (0, {"TIMEDEL": 3.24, "TIMEPIXR": 0}, 0.5), (0.5, {}, 0)],
)
def test_a_steady_source_seen_in_frames_has_poisson_scatter(stamp, header, start, tmp_path):
    frames = 3.24 * (np.arange(600) + stamp)
    times = frames.repeat(np.random.default_rng(0).poisson(50 * 3.24, len(frames)))
    path = write_events(tmp_path / "a.evt", times[times >= start], [(start, 1944)], **header)
    rates = kevbench.bin_events(path, 4)["rate"]
    assert rates.mean() == pytest.approx(50, rel=0.01)
    assert rates.std() / 50 == pytest.approx(200**-0.5, rel=0.1)
    assert rates.min() > 35
    backwards = write_events(tmp_path / "b.evt", times[times >= start][::-1], [(start, 1944)], **header)
    np.testing.assert_allclose(kevbench.bin_events(backwards, 4)["rate"], rates)


@pytest.mark.parametrize(("rate", "header"), [(0.5, {}), (20, {"TIMEDEL": 1e-5})])
def test_frames_are_found_for_a_faint_source_and_despite_a_finer_timedel(rate, header, tmp_path):
    frames = 2.6 * (np.arange(3000) + 0.5)
    times = frames.repeat(np.random.default_rng(0).poisson(rate * 2.6, len(frames)))
    curve = kevbench.bin_events(write_events(tmp_path / "a.evt", times, [(0, 7800)], **header), 4)
    assert curve["rate"].std() == pytest.approx((rate / 4) ** 0.5, rel=0.06)
    assert "frames of 2.6 s" in curve.attrs["notes"][-1]


@pytest.mark.parametrize("names", [("GTI", "STDGTI04"), ("GTI00003", "GTI00303")])
def test_a_gap_in_a_later_table_of_good_times_is_no_eclipse(names, tmp_path):
    events = Table({"TIME": np.r_[0.25:80:0.5, 110.25:200:0.5]})
    events["CCDNR"] = 4
    good_times = [(names[0], {}, [(0.0, 200.0)]), (names[1], {}, [(0.0, 80.0), (110.0, 200.0)])]
    path = write_tables(tmp_path / "a.evt", events, {}, good_times)
    assert kevbench.bin_events(path, 10)["rate"].tolist() == [2] * 17


SUBSPACE = {"DSTYP1": "CCDNR", "DSTYP2": "TIME", "DSVAL1": "1", "DSREF2": ":GTI00003"}
SUBSPACE |= {"2DSVAL1": "4", "2DSREF2": ":GTI00103"}


@pytest.mark.parametrize(
    ("column", "header", "tables"),
    [
        ("CCDNR", {}, [("STDGTI01", {}), ("STDGTI04", {})]),
        ("CCDNR", SUBSPACE, [("GTI00003", {}), ("GTI00103", {})]),
        ("ccd_id", {}, [("GTI", {"CCD_ID": 1}), ("GTI", {"CCD_ID": 4})]),
        ("TM_NR", {}, [("GTI1", {}), ("GTI4", {})]),
    ],
)
def test_good_times_are_those_of_the_ccds_in_the_region(column, header, tables, tmp_path):
    good = [[(0.0, 20.0), (40.0, 200.0)], [(0.0, 80.0), (110.0, 200.0)]]
    times = [np.concatenate([np.arange(start + 0.25, stop, 0.5) for start, stop in each]) for each in good]
    sizes = list(map(len, times))
    events = Table({"TIME": np.concatenate(times), column: np.repeat([1, 4], sizes)})
    events["RA"] = np.repeat([359.9, 359.999], sizes)
    events["DEC"] = 60.0
    good_times = [(*table, rows) for table, rows in zip(tables, good, strict=True)]
    path = write_tables(tmp_path / "a.evt", events, header, good_times)
    assert kevbench.bin_events(path, 10, radius_arcsec=4, ra=0.001, dec=60)["rate"].tolist() == [2] * 17
    assert kevbench.bin_events(path, 10)["rate"].tolist() == [4] * 15


def test_a_pi_in_ev_needs_no_rule(tmp_path):
    events = Table({"TIME": [0.0, 0.5, 1.0], "PI": [3000, 2999, 500]}, units={"PI": "eV"})
    curve = kevbench.bin_events(write_tables(tmp_path / "a.evt", events), bands_kev=[(0, 3), (3, 9)])
    assert curve.iloc[0, 1:].tolist() == [2, 1]
