"""Tasks that are a TOML and a table: the form itself, one fixed split, and the built-in catalogues."""

import hashlib
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import run_entries, task_data
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import PredefinedSplit

import kevbench
from kevbench.auditing.probes import probes
from kevbench.errors import InputError
from kevbench.evaluation.label_checks import suspect_labels
from kevbench.execution.plan import make_plan
from kevbench.io.tables.files import read_table, write_table
from kevbench.protocol.pinned import local_paths
from kevbench.signal.sky import link_neighbours
from kevbench.specs.catalogue import find
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.task import TaskSpec

STARS = pd.DataFrame(
    [
        ("a", "GX 339-4", "BHC", 1, 0.5, 5.0, "XMM"),
        ("b", "gx339-4", "bhc", 1, 1.5, -99.9, "XMM"),
        ("c", "V821 Ara", "BH", 1, 10.0, 7.0, "Swift"),
        ("d", "Her X-1", "NS", 1, 19.5, -99.0, "Swift"),
        ("e", "Cen X-3", "NS", 1, 20.0, 9.0, "XMM"),
        ("f", "Sco X-1", "NS", -1, 30.0, 1.0, "XMM"),
        ("g", "SS Cyg", "CV", 1, 40.0, 2.0, "XMM"),
        ("h", None, None, 1, 50.0, 3.0, "XMM"),
    ],
    columns=["row", "star", "type", "flag", "day", "flux", "mission"],
)
KEYS = {"label": '"type"', "features": '["flux", "mission"]', "group": '"star"', "id": '"row"'}
CARD = 'card = { source = "", citation = "", licence = "", labelled_by = "", split = "" }'


def write_task(folder, table=STARS, ending=".csv", **keys):
    """A task file with its table beside it. `keys` are those of [table], as TOML."""
    data = folder / f"stars{ending}"
    write_table(table, data)
    digest = hashlib.sha256(data.read_bytes()).hexdigest()
    lines = [
        'track = "stars"',
        CARD,
        f'files.data = {{ path = "{data.name}", sha256 = "{digest}" }}',
        "[table]",
    ]
    lines += [f"{key} = {value}" for key, value in (KEYS | keys).items() if value]
    (folder / "stars.toml").write_text("\n".join(lines))
    return folder / "stars.toml"


@pytest.mark.parametrize("ending", [".csv", ".fits", ".parquet"])
def test_a_table_beside_its_toml_is_mapped_filtered_and_grouped(tmp_path, ending):
    table = STARS.fillna("").astype({"flux": "float32"} if ending == ".fits" else {})
    path = write_task(
        tmp_path,
        table,
        ending,
        classes='{ BHC = "hole", BH = "hole", NS = "star" }',
        where="{ flag = 1.0, day = { high = 45 } }",
        missing="{ flux = -99.9 }",
        aliases='{ "v821 ara" = "GX 339-4" }',
    )
    data = task_data(path)
    assert data.samples["id"].tolist() == list("abcde")
    assert data.samples["label"].tolist() == ["hole"] * 3 + ["star"] * 2
    assert data.samples["group"].tolist() == ["GX 339-4"] * 3 + ["Her X-1", "Cen X-3"]
    # -99 was not named, so it is a value.
    np.testing.assert_array_equal(data.features["flux"], [5, np.nan, 7, -99, 9])
    assert data.features["mission=XMM"].tolist() == [1, 1, 0, 0, 1]


def test_times_are_grouped_in_bins(tmp_path):
    path = write_task(tmp_path, group='"day"', group_width="10", where='{ type = ["BHC", "BH", "NS"] }')
    assert task_data(path).samples["group"].tolist() == ["0", "0", "1", "1", "2", "3"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label": '"typ"'}, "no column 'typ'. Did you mean 'type'"),
        ({"group": None}, "add the key 'table.group'"),
        ({"feature": '["flux"]'}, "unknown key 'feature'. Did you mean 'features'"),
        ({"features": '"flux"'}, "'table.features' cannot be 'flux'"),
        ({"features": '["flux", "TYPE"]'}, "'TYPE' is already the label"),
        ({"features": '["flux", "star"]'}, "'star' is already the group"),
        ({"features": '["flux", "Flux"]'}, "'Flux' is already a feature"),
        ({"classes": '{ BHCC = "hole", NS = "star" }'}, "no row has 'BHCC' in 'type'. Did you mean 'BHC'"),
        ({"classes": '{ BHC = "hole", bhc = "star" }'}, "'bhc' in 'type' two meanings"),
        ({"classes": '{ BHC = "hole", BH = "hole" }'}, "fewer than two classes"),
        (
            {"where": '{ mission = ["XMM", "Swfit"] }'},
            "no row has 'Swfit' in 'mission'. Did you mean 'Swift'",
        ),
        ({"where": "{ day = { low = 9, high = 1 } }"}, "'low' must not be above 'high'"),
        ({"where": "{ day = { min = 9 } }"}, "unknown key 'min'"),
        ({"where": "{ mission = { low = 1 } }"}, "in column 'mission', line 2, is not a"),
        ({"missing": "{ flx = [0] }"}, "'flx', which is no feature. Did you mean 'flux'"),
        ({"aliases": '{ "Her X1b" = "HZ Her" }'}, "no row has 'Her X1b' in 'star'"),
        ({"aliases": '{ a = "b", b = "c" }'}, "itself an alias"),
        ({"group": '"none"', "group_width": "1"}, "need a column as 'group'"),
        ({"label": '"mission"', "features": '["flux"]'}, "'star' is empty in line 9"),
        ({"id": '"flag"'}, "ids must be unique"),
    ],
)
def test_a_faulty_table_section_is_explained(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        task_data(write_task(tmp_path, **keys))


def test_a_table_that_has_changed_is_refused(tmp_path):
    path = write_task(tmp_path)
    write_table(STARS[1:], tmp_path / "stars.csv")
    with pytest.raises(InputError, match="but its TOML pins"):
        task_data(path)


def test_the_audits_forest_is_scored_on_the_test_side_of_a_fixed_split_alone():
    # The classes can be told apart only on the test side, and only by what was learnt on the other.
    labels = np.arange(400) % 2
    is_tested = np.arange(400) >= 300
    table = pd.DataFrame({"x": np.where(np.arange(400) < 200, 0.5, labels)})
    samples = pd.DataFrame({"label": labels, "group": np.arange(400), "fold": np.where(is_tested, 0, -1)})
    assert "1.000 grouped" in next(probes(table, samples)).text


def test_labels_are_judged_on_a_fixed_split_if_the_model_knows_their_class():
    truth = pd.DataFrame({"id": ["right", "wrong", "new"], "label": ["a", "b", "c"], "fold": 0})
    predictions = pd.DataFrame({"p_a": [0.9, 0.9, 0.9], "p_b": [0.1, 0.1, 0.1]})
    verdicts = suspect_labels(predictions, truth).set_index("id")["verdict"].to_dict()
    assert verdicts == {"right": "fine", "wrong": "probably wrong", "new": "untested"}


# The groups, some classes' tested rows, and the accuracy by row of a forest that was measured independently.
CATALOGUES = {
    "sources-bat": (1328, {"Seyfert": 827, "beamed-AGN": 158, "LMXB": 109, "HMXB": 108, "CV": 75}, 0.699),
    "states-qpo": (14, {"C": 429, "B": 135}, 0.94),
    "bursts-glitches": (126, {"Blip": 1763, "Wandering_Line": 21}, 0.843),
    "sources-fermi": (4095, {"AGN": 3499, "pulsar": 271, "other": 346}, 0.933),
    "sources-fermi-forward": (2353, {"AGN": 258, "pulsar": 45, "other": 37}, 0.850),
    "sources-blazars": (2051, {"BL-Lac": 1308, "FSRQ": 743}, 0.889),
    "sources-pulsars": (247, {"young": 124, "millisecond": 123}, 0.858),
    "compact-straycats": (70, {"LMXB-NS": 351, "black-hole": 113, "HMXB-NS": 92}, 0.765),
}
built = cache(task_data)


@pytest.mark.parametrize("task", CATALOGUES)
def test_a_catalogue_has_its_counts_and_meets_its_baseline(mirror, task):
    groups, counts, baseline = CATALOGUES[task]
    data = built(task)
    labels = data.samples["label"]
    assert data.samples["group"].nunique() == groups
    assert f"{len(data.tested_samples):,} " in data.task.description
    assert counts.items() <= data.tested_samples["label"].value_counts().to_dict().items()
    is_right = []
    for train, test in PredefinedSplit(data.samples["fold"]).split():
        forest = RandomForestClassifier(15, random_state=0).fit(data.features.iloc[train], labels[train])
        is_right.extend(forest.predict(data.features.iloc[test]) == labels[test])
    # Twice the binomial error, and a little more for so small a forest.
    noise = 2 * np.sqrt(baseline * (1 - baseline) / len(is_right)) + 0.01
    assert np.mean(is_right) == pytest.approx(baseline, abs=noise)


def test_no_two_straycats_objects_share_a_position(mirror):
    data = built("compact-straycats")
    table = read_table(local_paths(data.task)["data"]).set_index("StrayID").loc[data.samples["id"]]
    places = table[["RA_SL", "DEC_SL"]].groupby(data.samples["group"].to_numpy()).median()
    assert len(set(link_neighbours(places["RA_SL"], places["DEC_SL"], 0.05))) == len(places)


def test_methods_that_need_other_columns_are_not_offered_and_are_skipped_if_named():
    usual = make_plan([ExperimentSpec(name="test", tasks=list(CATALOGUES))])
    assert all(job.method.takes_features for job in usual.jobs)
    methods = ["source-ensemble", "whole-record", "knn"]
    named = make_plan([ExperimentSpec(name="test", tasks=list(CATALOGUES), methods=methods)])
    assert {job.method.name for job in named.jobs} == {"knn", "majority"}
    assert "source-ensemble on sources-bat: it needs the sources track's usual columns" in str(named.skipped)


def test_the_forward_split_is_run_submitted_and_verified(mirror, tmp_path):
    task = "sources-fermi-forward"
    run_entries(tmp_path / "results", [task], ["random-forest"], jobs=1)
    scores = kevbench.leaderboard(tmp_path / "results").scores.set_index(["method", "metric"])["value"]
    accuracy = scores["random-forest", "accuracy"]
    assert accuracy == pytest.approx(0.850, abs=0.02)
    assert scores["majority", "accuracy"] == pytest.approx(258 / 340)
    assert not kevbench.verify(kevbench.submit(tmp_path / "results", "mine", into=tmp_path)).rejected

    exported = kevbench.export(task)
    assert exported["fold"].value_counts().to_dict() == {-1: 2013, 0: 340}
    exported.assign(predicted="AGN").to_csv(tmp_path / "all.csv")
    with pytest.raises(InputError, match="2,013 ids are only for training"):
        kevbench.submit(tmp_path / "all.csv", "all", tasks=task, into=tmp_path)


def test_a_model_labels_the_bat_catalogue_with_its_unidentified_rows(mirror, tmp_path):
    task = "sources-bat"
    kevbench.fit(task, tmp_path / "model", method="logistic", trials=0)
    table = kevbench.predict(tmp_path / "model", local_paths(find(TaskSpec, task))["data"]).table
    assert table["label"].count() == 1632
    known = built(task).samples.set_index("id")["label"]
    predicted = table.set_index(built(task).task.table.id)["label"][known.index]
    assert (predicted == known).mean() > known.value_counts(normalize=True).max() + 0.03
