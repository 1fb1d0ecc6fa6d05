"""The states track: its simulator, its scores and `predict` on a user's outburst."""

import numpy as np
import pandas as pd
import pytest
from helpers import task_data

import kevbench
from kevbench import InputError
from kevbench.tracks.states.diagnostics import elbow_curve, suggested_count, variance_ratios
from kevbench.tracks.states.scorer import StateScores

STATES = ["hard-rise"] * 20 + ["intermediate-rise"] * 8 + ["soft"] * 30 + ["hard-decay"] * 12


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folders = {method: tmp_path_factory.mktemp(method) for method in ("state-sequence", "kmeans", "dbscan")}
    for method, folder in folders.items():
        kevbench.fit("states-sim", folder, method=method, settings={"outbursts": 3}, trials=0)
    return folders


@pytest.fixture
def table():
    hardness = pd.Series(STATES).str.partition("-")[0].map({"hard": 1.0, "intermediate": 0.45, "soft": 0.1})
    wobble = np.random.default_rng(0).normal(0, 0.01, len(STATES))
    return pd.DataFrame(
        {"mjd": 58000.0 + hardness.index, "flux": np.hanning(70) + 0.2, "hardness": hardness + wobble}
    )


@pytest.fixture
def predict(models, tmp_path):
    def call(table, method="state-sequence", header=True, **settings):
        table.to_csv(tmp_path / "in.dat", index=False, header=header, sep="," if header else " ")
        return kevbench.predict(models[method], tmp_path / "in.dat", settings=settings)

    return call


def maxi_curve(table, starts, absorption=1):
    """The outburst in MAXI's layout, repeated among days of noise."""
    days = pd.DataFrame({"mjd": np.arange(57900, 58600) + 0.5})
    bands = np.random.default_rng(1).normal(0, 0.004, (len(days), 3))
    for start in starts:
        soft = table["flux"] / (1 + table["hardness"])
        medium = soft * table["hardness"]
        hard = medium * 0.45 * table["hardness"]
        bands[start - 57900 :][: len(table)] += 5 * np.column_stack([soft / absorption, medium, hard])
    for number, flux in enumerate([bands.sum(axis=1), *bands.T]):
        days[f"flux{number}"], days[f"error{number}"] = flux, 0.004 if number else 0.007
    return days


def test_states_dates_and_figures_are_written(models, table, tmp_path):
    table.assign(obsid="00123").to_csv(tmp_path / "in.csv", index=False)
    found = kevbench.predict(models["state-sequence"], tmp_path / "in.csv", tmp_path / "out.csv")
    printed = "\n".join(found.notes)
    assert "MJD 58019.5 +- 0.5 (2017-09-23): hard-rise -> intermediate-rise" in printed
    assert printed.count("->") == 3
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert list(written)[:6] == ["mjd", "flux", "hardness", "obsid", "cluster", "label"]
    assert list(written.filter(regex="^p_").astype(float).idxmax(axis=1)) == [f"p_{name}" for name in STATES]
    assert (list(written["label"]), set(written["obsid"])) == (STATES, {"00123"})
    assert {path.name for path in tmp_path.glob("*.png")} == {"out-states.png", "out-elbow.png"}


def test_a_maxi_file_of_many_outbursts_gets_their_ranges(predict, table):
    with pytest.raises(
        InputError, match=r"(?s)2 outbursts.*mjd_start=58000 --set mjd_stop=58070.*mjd_start=58400"
    ):
        predict(maxi_curve(table, [58000, 58400]), header=False)
    chosen = predict(maxi_curve(table, [58000, 58400]), header=False, mjd_start="58400", mjd_stop="58470")
    assert list(chosen.table["label"]) == STATES
    assert list(predict(maxi_curve(table, [58000]), header=False).table["label"].dropna()) == STATES
    with pytest.raises(InputError, match="no outburst stands out"):
        predict(maxi_curve(table, []), header=False)


def test_a_stretch_without_both_ends_of_the_hardness_scale(predict, table):
    only_soft = predict(maxi_curve(table, [58000]), header=False, mjd_start=58030, mjd_stop=58055)
    assert set(only_soft.table["label"].dropna()) == {"soft"}
    absorbed = predict(maxi_curve(table[28:58], [58000], absorption=10), header=False)
    assert absorbed.table["label"].value_counts().to_dict() == {"soft": 30}
    for method in ("state-sequence", "kmeans"):
        only_hard = predict(table[:20], method)
        assert only_hard.table["label"].isna().all()
        assert any("20 observations have a cluster but no name" in note for note in only_hard.notes)
    in_percent = predict(table[:20].assign(RMS=30))
    assert set(in_percent.table["label"].str[:4]) == {"hard"}


def test_a_persistent_source_is_refused_and_a_long_outburst_is_not(predict, table):
    slow = table.assign(mjd=58000 + 20 * table.index)
    with pytest.raises(InputError, match=r"persistent source, and no outburst.*3\.8 years"):
        predict(slow.assign(flux=slow["flux"] + 1))
    assert list(predict(slow.assign(flux=slow["flux"] - 0.19)).table["label"]) == STATES


def test_rows_keep_their_order_and_a_blank_one_its_place(predict, table):
    given = table.reindex([*range(69, 9, -1), -1, *range(10)])
    found = predict(given).table
    assert list(found["label"].fillna("")) == [*STATES[:9:-1], "", *STATES[:10]]


def test_a_method_without_names_gets_them_by_vote(predict, table):
    found = predict(table, "kmeans", states=6).table
    assert found["cluster"].nunique() == 6
    assert (found["label"] == STATES).mean() > 0.9


def dates(spelling):
    return lambda table: table.assign(mjd=pd.date_range("2017-09-04", periods=70).strftime(spelling))


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.rename(columns={"mjd": "Time (MJD)", "flux": "RATE", "hardness": "HR"}),
        lambda table: table.assign(mjd=table["mjd"] + 2400000.5),
        lambda table: table.assign(photon_index=np.nan, disk_temperature=1.0, qpo="-", instrument="PCA"),
        lambda table: table.assign(flux=table["flux"] * 1e-30),
        *map(dates, ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"]),
    ],
)
def test_other_spellings_give_the_same_result(change, predict, table):
    found = predict(change(table)).table
    assert (list(found["mjd"]), list(found["label"])) == (list(table["mjd"]), STATES)


def test_repeated_dates_and_unusable_rows_are_all_kept(predict, table):
    table.loc[5, "flux"], table.loc[40, "hardness"] = -0.1, -99
    found = predict(pd.concat([table, table[-1:]]))
    expected = [*STATES, STATES[-1]]
    expected[5] = expected[40] = ""
    assert list(found.table["label"].fillna("")) == expected
    assert list(found.table["cluster"][[5, 40]]) == [-1, -1]
    assert found.notes[0].startswith("Gave no state to 2 rows")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table[:3], {}, "3 usable observations"),
        (lambda table: table.assign(hardness=0.5), {}, "'hardness' is constant"),
        (lambda table: table.assign(mjd=58000), {}, "'mjd' is constant"),
        (lambda table: table.assign(hardness=np.nan), {}, "'hardness' has no values"),
        (lambda table: table.assign(flux=-table["flux"]), {}, "no flux is above zero"),
        (lambda table: table.drop(columns="flux"), {}, "no column 'flux'"),
        (lambda table: table.assign(rms=450), {}, "'rms' must be a fraction or a percentage.*450"),
        (lambda table: table.assign(gamma=-1.7), {}, "'gamma' must be a positive index"),
        (lambda table: table.assign(kT_in=800), {}, "'kT_in' must be in keV"),
        (lambda table: table.assign(qpo="maybe"), {}, "'maybe' in column 'qpo'"),
        (lambda table: table.assign(mjd=table["mjd"] * 1e4), {}, "is not an MJD"),
        (lambda table: dates("%d/%m/%Y")(table)[:8], {}, "day/month or month/day"),
        (lambda table: table.rename(columns={"mjd": "Date"}), {}, "spreadsheet's day numbers"),
        (dates("%y-%m-%d"), {}, "no year of four digits"),
        (lambda table: table, {"header": False}, "3 columns and no header"),
        (lambda table: table, {"mjd_start": 59000}, "runs from MJD 58000 to 58069"),
        (lambda table: table, {"mjd_begin": 1}, "no setting 'mjd_begin'"),
        (lambda table: table, {"states": 0}, "'states' cannot be '0'"),
        (lambda table: table, {"method": "dbscan", "states": 3}, "finds the number of clusters itself"),
    ],
)
def test_bad_input_is_refused_by_name(change, options, message, predict, table):
    with pytest.raises(InputError, match=message):
        predict(change(table), **options)


def test_names_are_scored_without_matching():
    def scores(names, has_intermediate_labels=True):
        truth = pd.DataFrame(
            {"label": ["hard-rise", "sims-rise", "soft", "hard-decay"], "group": 0, "episode": 0}
        )
        truth["has_intermediate_labels"] = has_intermediate_labels
        overall = StateScores(pd.DataFrame({"cluster": range(4), "label": names}), truth).overall
        return overall["accuracy"], overall["named_accuracy"]

    assert scores(["hard-rise", "intermediate-rise", "soft", "hard-decay"]) == (1, 1)
    assert scores(["hard-decay", "intermediate-rise", "soft", "hard-rise"]) == (1, 0.5)
    assert scores(["intermediate-rise"] * 4) == (1, 0.25)
    assert scores(["intermediate-rise"] * 4, has_intermediate_labels=False) == (1, 0.75)


def test_a_label_without_a_phase_takes_either_and_an_unnamed_day_is_wrong():
    truth = pd.DataFrame({"label": ["hard", "hard", "intermediate", "soft"], "group": 0, "episode": 0})
    names = ["hard-rise", "hard-decay", "hard-decay", None]
    predictions = pd.DataFrame({"cluster": [0, 1, 1, 2], "label": names})
    scores = StateScores(predictions, truth.assign(has_intermediate_labels=True))
    assert scores.overall["named_accuracy"] == 0.5


def test_the_elbow_and_the_variance_ratios():
    points = np.repeat(np.eye(4), 10, axis=0) + np.random.default_rng(0).normal(0, 0.01, (40, 4))
    assert suggested_count(elbow_curve(pd.DataFrame(points))) == 4
    features = pd.DataFrame(
        {"half": [0, 0, 50, 50], "quarter": [7, 7, 7, 8], "constant": 1, "absent": np.nan}
    )
    assert variance_ratios(features).to_dict() == pytest.approx({"half": 4 / 7, "quarter": 3 / 7})


def test_the_simulator_keeps_to_the_papers_picture():
    data = task_data("states-sim")
    days = data.inputs.join(data.samples[["label", "group"]])
    by_state = days.groupby("label")
    assert (
        1.4
        < by_state["photon_index"].median()["hard-rise"]
        < 1.7
        < 2.4
        < by_state["photon_index"].median()["soft"]
        < 3
    )
    assert by_state["disk_temperature"].median()["sims-rise"] > 1
    assert by_state["disk_temperature"].count()["hard-decay"] == 0
    assert set(days.query("qpo == 'C'")["label"]) == {"hard-rise", "hims-rise", "hims-decay", "hard-decay"}
    assert set(days.query("qpo == 'B'")["label"]) == {"sims-rise", "sims-decay"}
    courses = days.groupby("group")["label"].agg(lambda labels: list(labels[labels != labels.shift()]))
    assert len(courses["sim-04-canonical"]) == 7
    assert "sims-decay" not in courses["sim-01-no-sims-decay"]
    assert courses["sim-03-hims-return"].count("hims-rise") == 2
    assert "soft" not in courses["sim-05-failed"]


def test_the_settings_drop_the_date_and_k():
    data = task_data("states-sim", outbursts=3, features="no-mjd", k="free")
    assert {"qpo_C", "instrument_monitor", "photon_index"} < set(data.features)
    assert "mjd" not in data.features
    assert "cluster_count" not in data.folds[0].test_samples


def test_real_files_of_an_absorbed_and_of_a_persistent_source(mirror, models):
    folder = next(mirror.glob("tenoto/*/*/project/maxi/lc/data"))
    dates = {"mjd_start": 57640, "mjd_stop": 57760}
    absorbed = kevbench.predict(models["state-sequence"], next(folder.glob("J1634-473*")), settings=dates)
    assert absorbed.table["label"].dropna().eq("soft").mean() > 0.9
    with pytest.raises(InputError, match="persistent source"):
        kevbench.predict(models["state-sequence"], next(folder.glob("J1619-156*")))


def test_the_ten_outbursts_include_the_five_unchanged(mirror):
    five = task_data("states-maxi")
    ten = task_data("states-outbursts")
    pd.testing.assert_frame_equal(ten.inputs.loc[five.inputs.index, five.inputs.columns], five.inputs)
    assert (len(ten.folds), ten.samples["label"].count()) == (10, 1670)
    assert set(ten.features) - set(five.features) == {"soft_colour", "high_energy_colour", "rms"}
