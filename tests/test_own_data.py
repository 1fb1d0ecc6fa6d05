"""A user's own table or list of files, from the file as saved to a leaderboard and predictions."""

import json
import tomllib
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, Table
from astropy.time import Time
from helpers import mlflow_runs, task_data, write_events
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.tree import DecisionTreeClassifier

import kevbench
from kevbench import InputError
from kevbench.api.own_data import own_task, plain_table
from kevbench.auditing.run import audit_of
from kevbench.dtypes import with_text_dtype
from kevbench.io.tables.files import read_table
from kevbench.io.tables.names import one_spelling
from kevbench.signal.sky import chord, link_neighbours, unit_vectors
from kevbench.userdata import listing


@pytest.fixture
def table():
    random, star = np.random.default_rng(0), np.arange(120) // 3
    return pd.DataFrame(
        {
            "ObsID": [f"{number:06}" for number in range(120)],
            "Object": [f"GX {number}-4" for number in star],
            "flux": (star % 2 + random.normal(size=120)).round(3),
            "colour": np.where(random.random(120) < 0.1, np.nan, random.normal(size=120).round(3)),
            "mission": random.choice(["XMM", "Swift"], 120),
            "remark": [f"seen on night {number}" for number in range(120)],
            "Type": np.where(star % 2, "pulsar", "black hole"),
        }
    )


def built(data, folder, label="Type", group="Object", **more):
    return task_data(own_task(data, label, group, more.get("drop", ()), more.get("keep", ()), {}, folder))


def untidy(table):
    labels = table["Type"].mask(table.index % 7 == 3, table["Type"].str.upper() + " ")
    objects = table["Object"].mask(table.index % 3 == 1, table["Object"].str.lower().str.replace(" ", ""))
    return table.assign(Type=labels, Object=objects).rename(columns={"Type": " TYPE "})


def as_fits(table, path):
    saved = Table.from_pandas(table)
    saved["colour"] = MaskedColumn(table["colour"].fillna(9), mask=table["colour"].isna())
    saved.convert_unicode_to_bytestring()
    saved.write(path)


SAVES = {
    "semicolons.csv": lambda t, p: t.to_csv(
        p, sep=";", decimal=",", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "titled.csv": lambda t, p: p.write_text(
        "My table,,,,,,\n# a note\n\n" + t.to_csv(index=False).replace("\n", "\n,,,,,,\n", 5) + "# end\n"
    ),
    "index.tsv.gz": lambda t, p: t.to_csv(p, sep="\t", na_rep="N/A"),
    "spaces.txt": lambda t, p: t.to_csv(p, sep=" ", index=False, na_rep="nan"),
    "untidy.csv": lambda t, p: untidy(t).to_csv(p, index=False),
    "a.fits": as_fits,
    "a.ecsv": lambda t, p: Table.from_pandas(t).write(p),
    "a.vot": lambda t, p: Table.from_pandas(t).write(p, format="votable"),
    "a.parquet": lambda t, p: t.to_parquet(p),
}


@pytest.mark.parametrize("name", SAVES)
def test_every_way_of_saving_gives_the_same_task(name, table, tmp_path):
    SAVES[name](table, tmp_path / name)
    data = built(tmp_path / name, tmp_path)
    pd.testing.assert_frame_equal(
        data.inputs, with_text_dtype(table)[["flux", "colour", "mission"]].astype({"mission": "category"})
    )
    assert (
        data.samples[["label", "group"]].to_numpy().tolist() == table[["Type", "Object"]].to_numpy().tolist()
    )
    assert any(note.startswith("Left out, as an identifier") and "ObsID" in note for note in data.notes)


def test_an_index_of_names_is_kept_and_one_of_numbers_is_not():
    table = pd.DataFrame({"flux": [1.0, 2.0]}, ["Crab", "Vela"])
    assert list(plain_table(table)["source_name"]) == ["Crab", "Vela"]
    assert list(plain_table(table.set_axis([7, 3]))) == ["flux"]


def test_a_value_that_equals_a_columns_name_is_not_the_header(tmp_path):
    rows = [f"{number}.5,{number},{'t' if number == 40 else 'x'}" for number in range(60)]
    (tmp_path / "a.csv").write_text("\n".join(["a,b,c", *rows]))
    assert kevbench.inspect(tmp_path / "a.csv")["rows"] == 60


def test_spellings_merge_into_the_commonest_and_distinct_names_stay_apart():
    given = ["b", "J1+2", "Cyg X-1", "J1-2", "cygx1.", "Cyg X-1", "007", "7.0", "007", "n/a"]
    expected = ["b", "J1+2", "Cyg X-1", "J1-2", "Cyg X-1", "Cyg X-1", "007", "007", "007", ""]
    assert one_spelling(pd.Series(given)).fillna("").tolist() == expected


def test_dates_are_not_taken_for_faulty_numbers(table, tmp_path):
    dates = pd.date_range("2020-01-13", periods=120).strftime("%d.%m.%Y")
    assert "Left out, as free text: remark, date." in built(table.assign(date=dates), tmp_path).notes


def test_what_is_set_aside_is_counted_and_named(table, tmp_path):
    table.loc[:2, "Type"], table.loc[3:5, "Type"], table.loc[6:11, "Type"], table.loc[12, "Object"] = (
        "?",
        "CV",
        "AGN",
        None,
    )
    data = built(table.assign(counter=np.arange(120)[::-1], same=1), tmp_path, drop="colour")
    notes = " ".join(data.notes)
    for part in (
        "3 rows with no label (?)",
        "1 rows with no group",
        "tested: CV",
        "rough: AGN",
        "identifier: ObsID, counter",
        "text: remark",
        "constant: same",
    ):
        assert part in notes
    assert (len(data.samples), list(data.inputs)) == (113, ["flux", "mission"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"group": None}, "Try --group 'Object'.*--group none"),
        ({}, {"group": "Objekt"}, "Did you mean 'Object'"),
        ({}, {"group": "sky"}, "no column 'ra'"),
        ({"ra": 1.0, "dec": 1.0}, {"group": "sky"}, "sky:0.01"),
        ({}, {"group": "Type"}, "both the label and the group"),
        ({}, {"label": "flux"}, "two classes"),
        ({}, {"drop": ["flux", "colour", "mission"]}, "no column is left"),
        ({"flux": ["<0.1", *"1" * 119]}, {}, "'<0.1' in column 'flux'.*--drop"),
        ({"flux": [f"{n}%" for n in range(120)]}, {}, "'0%' in column 'flux'"),
        ({"flux": [f"1 {n:03},5" for n in range(120)]}, {}, "'1 000,5' in column 'flux'"),
        ({}, {"drop": "flux", "keep": "FLUX"}, "both --keep and --drop"),
        ({}, {"keep": "flx"}, "Did you mean 'flux'"),
        ({"path": "nowhere.evt"}, {}, "is no file"),
    ],
)
def test_a_wrong_call_names_its_cause(change, options, message, table, tmp_path):
    with pytest.raises(InputError, match=message):
        built(table.assign(**change), tmp_path, **options)


def test_a_table_past_the_limit_is_refused(tmp_path):
    (tmp_path / "wide.csv").write_text("\n".join(",".join(f"{row}{n}" for n in range(5001)) for row in "ab"))
    with pytest.raises(InputError, match="over the limit"):
        built(tmp_path / "wide.csv", tmp_path, "a0", "none")


@pytest.mark.parametrize(("spread", "radius"), [(180, 1.5), (0.5, 0.006)])
def test_many_positions_are_linked_as_by_all_pairs(spread, radius):
    ra, dec = np.random.default_rng(0).uniform(-spread, spread, (2, 6000)) / [[1], [2]]
    ra[:50], dec[:50] = ra[50], dec[50]
    tree = KDTree(unit_vectors(ra, dec))
    expected = connected_components(
        tree.sparse_distance_matrix(tree, chord(radius), output_type="coo_matrix")
    )[1]
    assert 100 < len(set(expected)) < 5000
    assert adjusted_rand_score(link_neighbours(ra, dec, radius), expected) == 1


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_estimators_run_on_a_frame_whose_odd_names_stay_text(table, tmp_path, capsys):
    class Local(DecisionTreeClassifier):
        """Cannot be imported, as in a notebook."""

    odd, method = "=α|<script>[x]/../$y", "=β|<script>[z](u)/.."  # noqa: RUF001
    frame = table.assign(
        **{odd: table["Type"].replace("pulsar", odd), "again": table["Type"].replace("pulsar", odd)}
    )
    fitted = Local(max_depth=1).fit([[0], [1]], [0, 1])
    board = kevbench.run(
        data=Table.from_pandas(frame.drop(columns="Type")),
        label=odd,
        group="Object",
        keep="again",
        methods={method: fitted},
        out=tmp_path,
    )
    assert "120 rows in 40 groups" in capsys.readouterr().err
    assert board.scores.query("method == @method and metric == 'accuracy'")["value"].item() == 1
    (task,) = tmp_path.glob("tasks/*.toml")
    assert tomllib.loads(task.read_text())["data"]["label"] == odd
    assert not set(task.stem) & set("|<>[/=$")
    markdown, scores = (tmp_path / "leaderboard.md").read_text(), pd.read_csv(tmp_path / "scores.csv")
    assert r"=β\|\<script\>\[z\](u)/.." in markdown
    assert set(scores["method"]) == {f"'{method}", "majority"}
    page = Page(kevbench.report(tmp_path).read_text())
    assert (page.tags.count("script"), method in page.text, odd in page.text) == (1, True, True)
    assert r"=$\beta$$|$$<$script$>${[}z{]}" in (tmp_path / "report.tex").read_text()
    runs = mlflow_runs(tmp_path)[1]
    assert {run.data.tags["method"] for run in runs} == {method, "majority"}


def test_a_table_is_read_once_and_again_only_if_it_has_changed(table, tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(listing, "read_table", lambda *given: reads.append(1) or read_table(*given))
    table.to_csv(tmp_path / "a.csv", index=False)
    assert (len(built(tmp_path / "a.csv", tmp_path).samples), len(reads)) == (120, 1)
    task = own_task(tmp_path / "a.csv", "Type", "Object", (), (), {}, tmp_path)
    table[:90].to_csv(tmp_path / "a.csv", index=False)
    assert len(task_data(task).samples) == 90


def test_luminosities_and_photon_indices_are_features_and_running_numbers_are_not(table, tmp_path):
    random = np.random.default_rng(0)
    measured = {
        "Lx": 10 ** random.normal(42, 1, 120),
        "Index": random.normal(2, 0.3, 120),
        "counts": random.poisson(300, 120),
    }
    numbering = {"index": np.sort(random.choice(300, 120, replace=False)), "SRC_NUM": table.index // 3}
    data = built(table.assign(**measured, **numbering), tmp_path)
    assert list(data.inputs) == ["flux", "colour", "mission", *measured]
    np.testing.assert_array_equal(data.inputs["Lx"], measured["Lx"])


def test_keep_overrides_every_guess(table, tmp_path):
    table = table.assign(ra=table.index * 1.5, dec=table["flux"], v=table["colour"].fillna(-999), same=1)
    guessed = built(table, tmp_path).inputs
    assert list(guessed) == ["flux", "colour", "mission", "v"]
    assert guessed["v"].isna().any()
    assert guessed.attrs["placeholders"] == {"v": [-999]}
    kept = built(table, tmp_path, keep=["obsid", "remark", "ra", "dec", "v", "same"]).inputs
    assert list(kept) == list(table.columns.drop(["Object", "Type"]))
    assert kept["v"].tolist() == table["v"].tolist()


def test_the_gaps_of_a_kept_column_are_still_counted(table, tmp_path):
    table.loc[:2, "flux"] = -np.inf
    assert "Took '-inf' in 'flux' as missing, in 3 rows." in built(table, tmp_path, keep="flux").notes


def test_keep_holds_the_spellings_of_classes_and_groups_apart(table, tmp_path):
    table["Type"] = np.array(["Be", "BE", "O"])[table.index // 3 % 3]
    table["Object"] = [f"{'aA'[row // 3 % 2]}{row // 6}" for row in table.index]
    merged = built(table, tmp_path)
    assert merged.samples[["label", "group"]].nunique().tolist() == [2, 20]
    assert "--keep Type" in merged.notes[0]
    apart = built(table, tmp_path, keep=["Type", "Object"])
    assert apart.samples[["label", "group"]].nunique().tolist() == [3, 40]
    assert not audit_of(apart, with_probes=False).leaks


def test_true_and_false_are_the_same_feature_in_a_file_as_in_a_frame(table, tmp_path):
    table = table.assign(variable=table.index % 5 == 0)
    table.to_csv(tmp_path / "table.csv", index=False)
    for data in (table, tmp_path / "table.csv"):
        found = task_data(own_task(data, "Type", "object", (), (), {}, tmp_path)).inputs["variable"]
        assert list(found) == list(table["variable"] * 1.0)


def test_a_placeholder_among_numbered_classes_is_no_class(table, tmp_path):
    table["Type"] = np.where(table.index < 6, -99, pd.factorize(table["Type"])[0] - 1)
    data = task_data(own_task(table, "Type", "object", (), (), {}, tmp_path))
    assert data.samples["label"].nunique() == 2
    assert "Set aside 6 rows with no label (-99)." in data.notes


@pytest.mark.parametrize("form", ["VizieR", "SkyCoord", "SkyCoord in a file"])
def test_positions_are_no_features_however_they_are_stored(form, table, tmp_path):
    ra, dec = np.random.default_rng(1).random((2, 40)).repeat(3, axis=1) * 60
    data = Table.from_pandas(table[["Type", "flux"]])
    data["Type"] = data["Type"].astype("S")
    if form == "VizieR":
        data.update({"_RAJ2000": ra, "_DEJ2000": dec, "RAJ2000": ra, "DEJ2000": dec})
    else:
        data["pos"] = SkyCoord(ra, dec, unit="deg").galactic
        data["seen"] = Time(58000 + np.arange(120), format="mjd")
    if "file" in form:
        data.write(tmp_path / "table.ecsv")
        data = tmp_path / "table.ecsv"
    found = task_data(own_task(data, "Type", "sky:0.01", (), (), {}, tmp_path))
    assert list(found.inputs) == ["flux"]
    np.testing.assert_allclose(found.samples["ra"], ra)


def test_a_frame_of_big_endian_numbers_is_read(table, tmp_path):
    frame = table.assign(flux=table["flux"].to_numpy().astype(">f8"))
    assert built(frame, tmp_path).inputs["flux"].tolist() == table["flux"].tolist()


def test_an_edited_task_file_is_never_overwritten(table, tmp_path):
    first = own_task(table, "Type", "Object", (), (), {}, tmp_path)
    assert own_task(table, "Type", "Object", (), (), {}, tmp_path) == first
    first.write_text(edited := first.read_text().replace('"f1"', '"accuracy"'))
    assert own_task(table, "Type", "Object", (), (), {}, tmp_path) != first
    assert first.read_text() == edited


def test_a_model_of_a_table_reads_categories_in_any_spelling(table, tmp_path):
    table = table.drop(columns="colour").assign(flux=table["flux"] + 3 * (table["mission"] == "XMM"))
    kevbench.fit(
        data=table, label="Type", group="Object", method=LogisticRegression(), out=tmp_path / "model"
    )
    pd.DataFrame({"obsid": "007", "FLUX": 2, "mission": ["xmm", "Swift", "NICER"]}).to_csv(
        tmp_path / "new.csv"
    )
    found = kevbench.predict(tmp_path / "model", tmp_path / "new.csv")
    assert found.table[["obsid", "label"]][:2].to_numpy().tolist() == [
        ["007", "black hole"],
        ["007", "pulsar"],
    ]
    assert "'NICER'" in found.notes[0]


def test_a_model_converts_units_takes_nines_as_gaps_and_needs_each_of_its_columns(table, tmp_path):
    frame = table[["Type", "Object"]].assign(
        **{"f (mJy)": table["flux"], "r": table["colour"].fillna(-999), "R": table["flux"] ** 2}
    )
    kevbench.fit(
        data=frame, label="Type", group="Object", method="logistic", trials=0, out=tmp_path / "model"
    )

    def predicted(table):
        table.to_csv(tmp_path / "new.csv", index=False)
        return kevbench.predict(tmp_path / "model", tmp_path / "new.csv").table["p_pulsar"]

    in_jy = frame.drop(columns="f (mJy)").assign(**{"f [Jy]": table["flux"] / 1000, "r": table["colour"]})
    np.testing.assert_allclose(predicted(in_jy), predicted(frame))
    with pytest.raises(InputError, match="no column 'r'"):
        predicted(frame.drop(columns="r"))


def test_a_list_of_text_curves_sets_its_own_windows(tmp_path):
    for number in range(6):
        rates = np.random.default_rng(number).poisson(50, 10 if number == 5 else 300)
        pd.DataFrame({"time": 2.0 * np.arange(len(rates)), "rate": rates}).to_csv(
            tmp_path / f"{number}.csv", index=False
        )
    (tmp_path / "list.csv").write_text(
        "Path;class\n" + "".join(f".\\{n}.csv;{'ab'[n % 2]}\n" for n in range(6))
    )
    data = built(tmp_path / "list.csv", tmp_path, "class", "none")
    assert [data.settings[name] for name in ("bin_s", "window_s", "stride_s")] == [2, 256, 64]
    assert data.notes[-1].endswith("as a window: 5.csv.")
    kevbench.fit(
        data=tmp_path / "list.csv",
        label="class",
        group="none",
        method="logistic",
        trials=0,
        out=tmp_path / "model",
    )
    found = kevbench.predict(tmp_path / "model", tmp_path / "list.csv")
    assert found.table["file"].nunique() == 5
    assert found.notes[-1].startswith(f"Left out {tmp_path / '5.csv'}")


def test_a_model_cannot_choose_its_own_code(table, tmp_path):
    kevbench.fit(data=table, label="Type", group="Object", method="logistic", trials=0, out=tmp_path)
    card = json.loads((tmp_path / "model.json").read_text())
    for hook in ("os:remove", "kevbench.userdata.series:Path"):
        (tmp_path / "model.json").write_text(
            json.dumps(card | {"hooks": {"reader": hook}, "uses_task_code": True})
        )
        with pytest.raises(InputError, match="--trust"):
            kevbench.predict(tmp_path, tmp_path / "model.json")


def test_inspect_says_what_was_read_and_dropped(cli, table, tmp_path):
    SAVES["titled.csv"](table, tmp_path / "a.csv")
    facts = json.loads(cli("inspect", tmp_path / "a.csv", "--json").stdout)
    assert (facts["kind"], facts["rows"]) == ("table", 120)
    assert facts["dropped"] == {"lines above the header": 3, "comments": 1, "empty lines": 5}
    (tmp_path / "curve.txt").write_text(
        "time[d] rate\n" + "".join(f"{n / 86400} {n if n != 5 else 'nan'}\n" for n in range(50))
    )
    curve = kevbench.inspect(tmp_path / "curve.txt")
    assert (curve["kind"], curve["good_time_s"], curve["columns"][0]["unit"]) == (
        "lightcurve",
        pytest.approx(49),
        "d",
    )
    printed = cli("inspect", write_events(tmp_path / "a.evt", [1, 2, 9], [(0, 5)])).stdout
    assert "outside the good times: 1" in printed


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("PN_*raw.lc", ("lightcurve", 226, 10181.674, 99)),
        ("xte_test.evt.gz", ("events", 1000, 1226, 999)),
        ("H-H1*1126259446*", ("strain", 131072, 32, None)),
        ("CSC_TD_*.csv", ("table", 3126, None, None)),
    ],
)
def test_inspect_gives_the_published_figures(mirror, pattern, expected):
    facts = kevbench.inspect(next(mirror.rglob(pattern)))
    assert tuple(map(facts.get, ("kind", "rows", "good_time_s", "rows_in_good_time"))) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("word", ["unid", "UNID.", "Unknown", "not classified", "no_ID", "unassociated"])
def test_a_word_for_unidentified_is_no_class_unless_it_is_kept(word, table, tmp_path):
    table.loc[:29, "Type"] = word
    table.loc[30:59, "Type"] = "unknown AGN"
    data = built(table, tmp_path)
    assert set(data.samples["label"]) == {"pulsar", "black hole", "unknown AGN"}
    assert len(data.samples) == 90
    assert any(repr(word) in note and "--keep Type" in note for note in data.notes)
    assert word in set(built(table, tmp_path, keep=["Type"]).samples["label"])


def test_unidentified_is_a_class_if_there_is_only_one_other(table, tmp_path):
    table["Type"] = table["Type"].map({"pulsar": "identified", "black hole": "unidentified"})
    assert set(built(table, tmp_path).samples["label"]) == {"identified", "unidentified"}


@pytest.mark.parametrize("has_widths", [False, True])
def test_inspect_reads_an_uneven_fits_curve_of_rates(has_widths, tmp_path):
    times = np.geomspace(100, 1e5, 20)
    curve = Table({"TIME": times, "RATE": 1e3 / times, "ERROR": 1e2 / times})
    if has_widths:
        curve["TIMEDEL"] = times / 10
    curve.write(tmp_path / "curve.fits")
    facts = kevbench.inspect(tmp_path / "curve.fits")
    assert (facts["kind"], facts["rows"]) == ("lightcurve", 20)
    assert "As an uneven curve it has 20 points, 0 of them limits." in facts["notes"]
    curve[:0].write(tmp_path / "empty.fits")
    with pytest.raises(InputError, match="no rows"):
        kevbench.inspect(tmp_path / "empty.fits")
