import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Table
from helpers import task_data
from hypothesis import given, settings
from hypothesis import strategies as st

import kevbench
from kevbench import InputError

CENTRES = [(0, 0), (359.999, 45), (10, 90), (200, -90), (123, 89.99)]


def around(centre, count, reach_arcsec, random):
    middle = SkyCoord(*centre, unit="deg")
    angle, reach = (
        random.uniform(0, 360, count) * middle.ra.unit,
        np.sqrt(random.random(count)) * reach_arcsec,
    )
    points = middle.directional_offset_by(angle, reach / 3600 * middle.ra.unit)
    return pd.DataFrame({"ra": points.ra.deg, "dec": points.dec.deg, "mag": random.uniform(10, 20, count)})


def haversine_arcsec(sources, catalogue):
    (ra1, dec1), (ra2, dec2) = (
        np.radians(table[["ra", "dec"]].to_numpy()).T for table in (sources, catalogue)
    )
    dec1, ra1 = dec1[:, None], ra1[:, None]
    half = np.sin((dec2 - dec1) / 2) ** 2 + np.cos(dec1) * np.cos(dec2) * np.sin((ra2 - ra1) / 2) ** 2
    return np.degrees(2 * np.arcsin(np.sqrt(half))) * 3600


@settings(max_examples=30)
@given(
    st.sampled_from(CENTRES),
    st.sampled_from([0.5, 30, 1000]),
    st.sampled_from(["nearest", "brightest"]),
    st.integers(0, 99),
)
def test_it_equals_brute_force_across_ra_zero_and_at_the_poles(centre, radius, strategy, seed):
    random = np.random.default_rng(seed)
    sources, catalogue = around(centre, 60, 8 * radius, random), around(centre, 100, 8 * radius, random)
    found = kevbench.match(sources, catalogue, radius_arcsec=radius, counterpart=strategy, magnitude="mag")
    separations = haversine_arcsec(sources, catalogue)
    inside = separations <= radius
    ranks = np.where(inside, separations if strategy == "nearest" else catalogue["mag"].to_numpy(), np.inf)
    expected = np.where(inside.any(axis=1), ranks.argmin(axis=1), -1)
    assert list(found["match_row"].fillna(-1)) == list(expected)
    assert list(found["match_candidates"]) == list(inside.sum(axis=1))
    matched = expected >= 0
    np.testing.assert_allclose(
        found["match_separation_arcsec"][matched], separations[matched, expected[matched]], atol=1e-6
    )
    assert list(found["mag_counterpart"][matched]) == list(catalogue["mag"][expected[matched]])


def test_the_likelihood_ratio_is_more_often_right_and_its_reliability_is_honest():
    random = np.random.default_rng(0)
    true = around((50, 20), 2000, 5000, random).assign(mag=random.normal(15, 1.2, 2000))
    stars = around((50, 20), 60000, 5200, random).assign(mag=21 - random.exponential(1.5, 60000))
    catalogue = pd.concat([true[:1400], stars], ignore_index=True)
    sources = true[["ra", "dec"]] + random.normal(0, 8 / 3600, (2000, 2)) / [np.cos(np.radians(20)), 1]
    expected = np.where(true.index < 1400, true.index, -1)
    options = {"radius_arcsec": 30, "magnitude": "mag", "error_arcsec": 8}
    found = {
        how: kevbench.match(sources, catalogue, counterpart=how, **options)
        for how in ("nearest", "brightest", "likelihood-ratio")
    }
    is_right = {how: table["match_row"].fillna(-1) == expected for how, table in found.items()}
    assert (
        is_right["likelihood-ratio"].mean()
        > max(is_right["nearest"].mean(), is_right["brightest"].mean()) + 0.1
    )
    reliability = found["likelihood-ratio"]["match_reliability"].dropna()
    assert reliability.mean() == pytest.approx(
        is_right["likelihood-ratio"][reliability.index].mean(), abs=0.04
    )


def test_files_tables_sexagesimal_text_gaps_and_long_identifiers(tmp_path):
    (tmp_path / "x.csv").write_text(
        "name;RAJ2000;DEJ2000\n007;00 00 00.1;-00d30m00s\n008;;\n009;12:00:00;+10:00:00\n"
    )
    optical = Table(
        {"source_id": [2**62 + 1], "ra": [np.radians(359.9999)], "dec": [-0.5]}, units={"ra": "rad"}
    )
    found = kevbench.match(tmp_path / "x.csv", optical, radius_arcsec=3)
    assert list(found["name"]) == ["007", "008", "009"]
    assert list(found["source_id"].fillna(0)) == [2**62 + 1, 0, 0]
    assert found["match_separation_arcsec"][0] == pytest.approx(1.86, abs=0.01)


@pytest.mark.parametrize("strategy", ["nearest", "brightest", "likelihood-ratio"])
def test_nothing_to_match_is_no_error(strategy):
    sources, far = (
        pd.DataFrame({"ra": [1.0], "dec": [1.0]}),
        pd.DataFrame({"ra": [9.0], "dec": [9.0], "g": [1.0]}),
    )
    for catalogue in (far, far[:0]):
        found = kevbench.match(
            sources, catalogue, radius_arcsec=5, counterpart=strategy, magnitude="g", error_arcsec=1
        )
        assert found["match_row"].isna().all()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": [1], "y": [1]}, {}, "The sources: no column 'ra'"),
        ({"ra": [10], "dec": [200]}, {}, "'200' in column 'dec' is not on the sky"),
        ({"ra": [1], "dec": [1]}, {"counterpart": "brightest"}, "give 'magnitude'"),
        ({"ra": [1], "dec": [1]}, {"counterpart": "likelihood-ratio"}, "position errors"),
        ({"ra": [1], "dec": [1]}, {"counterpart": "nerest"}, "Did you mean 'nearest'"),
        ({"ra": [1], "dec": [1]}, {"radius_arcsec": 1e5}, "at most 3600"),
    ],
)
def test_bad_input_is_refused_by_name(columns, options, message):
    with pytest.raises(InputError, match=message):
        kevbench.match(
            pd.DataFrame(columns), pd.DataFrame({"ra": [1], "dec": [1]}), **{"radius_arcsec": 1} | options
        )


def test_the_real_chandra_gaia_matches(mirror):
    chandra, gaia = (next(mirror.glob(f"samuelperezdi/*/*/data/{name}_cdfs.vot")) for name in ("csc", "gaia"))
    found = kevbench.match(chandra, gaia, radius_arcsec=1)
    assert (len(found), found["match_candidates"].sum(), found["source_id"].nunique()) == (978, 72, 72)


def test_the_simulated_search_changes_only_the_optical_side():
    true = task_data("sources-sim").inputs

    def share_right(counterpart, radius):
        found = task_data("sources-sim", counterpart=counterpart, radius_arcsec=radius).inputs
        assert found["Fb"].equals(true["Fb"])
        return (found["Gmag"] == true["Gmag"])[true["Gmag"].notna()].mean()

    assert 1 > share_right("brightest", 30) > share_right("brightest", 60) > 0.2


def test_quantities_hours_and_a_chain_of_matches():
    found = pd.DataFrame({"RA (h)": [1.0], "dec": [0.0]})
    for _ in range(3):
        found = kevbench.match(
            found, pd.DataFrame({"RAJ2000": [15.01], "dec": [0.0]}), radius_arcsec=1 * units.arcmin
        )
    assert found["match_separation_arcsec"][0] == pytest.approx(36)
    assert found.columns.is_unique


def test_a_placeholder_is_not_the_brightest():
    catalogue = pd.DataFrame({"ra": [1.0, 1.0], "dec": [1.0, 1.0001], "g": np.array([-99, 15], ">f4")})
    found = kevbench.match(catalogue[:1], catalogue, radius_arcsec=5, counterpart="brightest", magnitude="g")
    assert list(found["match_row"]) == [1]


def test_a_cone_search_that_stops_at_the_radius_cannot_give_a_likelihood_ratio():
    random = np.random.default_rng(0)
    sources = around((50, 20), 200, 5000, random)
    stars = around((50, 20), 40000, 5200, random)
    distance = kevbench.match(stars, sources, radius_arcsec=60)["match_separation_arcsec"]
    options = {"radius_arcsec": 30, "counterpart": "likelihood-ratio", "error_arcsec": 8}
    assert len(kevbench.match(sources, stars[distance <= 60], **options)) == 200
    for reach in (30, 45):
        with pytest.raises(InputError, match="thins out short of 60 arcsec"):
            kevbench.match(sources, stars[distance <= reach], **options)


def test_positions_in_the_parts_of_a_cds_table():
    parts = {"RAh": 5, "RAm": 30, "RAs": 36.0, "DE-": ["-", "+"], "DEd": 0, "DEm": 15, "DEs": 36.0}
    catalogue = pd.DataFrame({"ra": 82.65, "dec": [0.26, -0.26]})
    assert list(kevbench.match(pd.DataFrame(parts), catalogue, radius_arcsec=0.01)["match_row"]) == [1, 0]
