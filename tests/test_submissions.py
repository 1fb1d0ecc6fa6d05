"""Submitting, verifying and publishing, and every kind of tampering."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import run_entries, task_data, write_method

import kevbench
from kevbench import InputError
from kevbench.store.digests import digest_of_file
from kevbench.submissions.checking import aligned

OWN = """
from pathlib import Path
from sklearn.tree import DecisionTreeClassifier

Path("imported").touch()

def tree(random_state):
    return DecisionTreeClassifier(max_depth=4, random_state=random_state)
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "own.py").write_text(OWN)
    (folder / "tree.toml").write_text('estimator = "own:tree"')
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_entries("results", ["sources-sim"], ["tree.toml"])
        run_entries("results", ["sources-sim"], ["knn"], settings={"sources": 200})
        kevbench.submit("results", "mine")
    return folder


@pytest.fixture
def mine(original, tmp_path, monkeypatch):
    shutil.copytree(original / "submissions", tmp_path / "submissions")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "submissions/mine"


def edit(folder, table=lambda table: table, entry=lambda entry: {}):
    """As a careful forger would, it mends the file's digest too."""
    manifest = json.loads((folder / "submission.json").read_text())
    tree = next(each for each in manifest["entries"] if each["method"] == "tree")
    table(pd.read_parquet(file := folder / tree["predictions"])).to_parquet(file, index=False)
    tree |= {"predictions_digest": digest_of_file(file)} | entry(tree)
    (folder / "submission.json").write_text(json.dumps(manifest))


def test_verify_runs_no_code_and_writes_the_same_leaderboard_again(mine, original, cli):
    assert cli("verify").stdout.endswith("2 passed, 0 rejected.\n")
    page = (mine.parents[1] / "leaderboard.md").read_text()
    assert not (mine.parents[1] / "imported").exists()
    assert page.partition("\n## ")[2] == kevbench.leaderboard("submissions").markdown().partition("\n## ")[2]
    assert "cannot prove honest training" in page
    ran, packed = (
        kevbench.leaderboard(each)
        .scores.query("method == 'tree' and metric == 'f1'")[["value", "low"]]
        .to_numpy()
        for each in (original / "results", "submissions")
    )
    np.testing.assert_allclose(packed, ran)
    assert not kevbench.verify(check=True).rejected
    (mine.parents[1] / "leaderboard.md").write_text(page.replace("0.", "1.", 1))
    assert "stale" in cli("verify", "--check", expect=1).stdout


def relabelled(table):
    return table.assign(label=np.roll(table["label"], 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"table": lambda t: t[1:]}, "1 ids are missing"),
        ({"table": lambda t: pd.concat([t, t[:1]])}, "1 ids are repeated"),
        ({"table": lambda t: pd.concat([t, t[:1].assign(id="new")])}, "1 ids are extra"),
        ({"table": lambda t: t.assign(p_AGN=t["p_AGN"] + 0.1)}, "do not add up"),
        ({"table": lambda t: t.assign(p_AGN=np.nan)}, "NaN"),
        ({"table": lambda t: t.assign(p_AGN=t["p_AGN"] + 2, p_NS=t["p_NS"] - 2)}, "negative"),
        ({"table": lambda t: t.rename(columns={"p_NS": "p_0"})}, "name no class"),
        ({"table": relabelled}, "but its predictions score"),
        ({"table": lambda t: relabelled(t)[["id", "label"]]}, "but its predictions score"),
        ({"entry": lambda e: {"scores": e["scores"] | {"f1": 0.99}}}, "claims f1 0.99"),
        ({"entry": lambda e: {"scores": {}}}, "claims no f1"),
        ({"entry": lambda e: {"fingerprint": "0"}}, "another version"),
        ({"entry": lambda e: {"settings": e["settings"] | {"split": "random"}}}, "settings are changed"),
        ({"entry": lambda e: {"task": "../own.toml"}}, "not a built-in"),
        ({"entry": lambda e: {"predictions": "../x.parquet"}}, "not valid"),
        ({"entry": lambda e: {"method": "majority"}}, "listed twice"),
        *(
            ({"entry": lambda e, name=name: {"method": name}}, message)
            for name, message in {
                "mynet *": "marks",
                "mynet \u22c6": "marks",
                "mynet (control)": "marks",
                "standard/mynet": "marks",
                "logistic ": "stray space",
                "logi\u200bstic": "character that hides",
                "logistic": "built-in 'logistic'",
                "Random_Forest": "built-in 'random-forest'",
                "l\u043egistic": "built-in 'logistic'",
            }.items()
        ),
    ],
)
def test_tampering_is_rejected(change, message, mine):
    edit(mine, **change)
    (fault,) = kevbench.verify().rejected
    assert message in fault
    assert not (mine.parents[1] / "leaderboard.md").exists()


def test_a_submissions_folder_cannot_pass_for_a_mark_either(mine):
    mine.rename(mine.with_name("mine *"))
    (fault,) = kevbench.verify().rejected
    assert "marks" in fault


def test_a_rerun_marks_an_honest_entry_and_catches_a_false_one(mine):
    (sampled,) = kevbench.verify(tasks="sources-sim", methods="tree", rerun=True).passed
    assert "rerun, giving" in sampled
    assert not (mine.parents[1] / "leaderboard.md").exists(), "a sample must not replace the whole page"
    assert not kevbench.verify().rejected
    assert (mine.parents[1] / "leaderboard.md").read_text().count("| rerun |") == 1
    with pytest.raises(InputError, match=r"no method 'tre'.*tree"):
        kevbench.verify(methods="tre")
    code = (mine / "code/own.py").read_text()
    (mine / "code/own.py").write_text(code.replace("max_depth=4", "max_depth=1"))
    assert "| rerun |" not in kevbench.leaderboard("submissions").markdown()
    (mine / "code/own.py").write_text(code)
    edit(mine, entry=lambda entry: {"spec": {"name": "tree", "estimator": "sklearn.dummy.DummyClassifier"}})
    assert kevbench.leaderboard("submissions").markdown().count("| rerun |") == 0
    edit(mine, entry=lambda entry: {"versions": entry["versions"] | {"optuna": "0.1"}})
    (fault,) = kevbench.verify(mine, methods="tree", rerun=True).rejected
    assert re.search(r"the rerun gave .* It ran with optuna 0\.1, so", fault)


def test_predictions_made_outside_are_ranked_with_the_rest(mine):
    kevbench.export("sources-sim", "folds.csv")
    folds = pd.read_csv("folds.csv")
    folds.assign(predicted=folds["label"].str.lower())[::-1].to_csv("oracle.csv", sep=";")
    kevbench.submit("oracle.csv", "oracle", tasks="sources-sim")
    (board,) = kevbench.verify().boards
    assert [result.entry.method for result in board.results] == ["oracle", "tree", "majority"]
    assert board.results[0].scorer.overall["f1"] == 1
    assert kevbench.compare("oracle", "mine/tree", "submissions").loc[0, "low"] > 0
    with pytest.raises(InputError, match="built-in 'majority'"):
        kevbench.submit("oracle.csv", "sly", tasks="sources-sim", methods="majority")
    with pytest.raises(InputError, match="--replace"):
        kevbench.submit("oracle.csv", "oracle", tasks="sources-sim")
    with pytest.raises(InputError, match="cannot name"):
        kevbench.submit("oracle.csv", "../up", tasks="sources-sim")


def test_a_methods_seeds_are_submitted_and_ranked_together(toys):
    run_entries("results", ["sources-sim"], [write_method(toys, "dice", "toy_methods:Dice")], seeds=2)
    kevbench.submit("results", "mine")
    ran, packed = (
        kevbench.leaderboard(each).scores.query(
            "method == 'dice' and metric in ('f1', 'seeds', 'seed_spread')"
        )
        for each in ("results", "submissions")
    )
    assert packed.set_index("metric").loc["seeds", "value"] == 2
    np.testing.assert_allclose(packed[["value", "low"]], ran[["value", "low"]])


def test_a_label_that_was_chosen_for_the_metric_is_kept():
    data = task_data("sources-sim", sources=200)
    shares = data.samples["label"].value_counts(normalize=True)
    rarest = shares.idxmin()
    table = data.samples[["id"]].assign(label=rarest, **shares.add_prefix("p_"))
    assert set(aligned(table, data)["label"]) == {rarest}


def test_only_tiles_may_be_left_out():
    tiles, days = (
        task_data("bursts-sim", injections=10, background_s=280),
        task_data("states-sim", outbursts=3),
    )
    clusters = aligned(pd.DataFrame({"id": ["5"], "cluster": [3]}), tiles)["cluster"]
    assert (clusters[5], (clusters == -1).sum()) == (3, len(clusters) - 1)
    with pytest.raises(InputError, match="missing"):
        aligned(days.samples[["id"]][1:].assign(cluster=0), days)


@pytest.mark.parametrize("version", [1, 2])
def test_each_submission_format_still_verifies(version):
    outcome = kevbench.verify(ROOT / f"tests/formats/submission-{version}")
    assert (len(outcome.passed), outcome.rejected) == (2, [])


def test_the_summary_between_the_readmes_markers_is_kept_current(mine):
    readme = mine.parents[1] / "README.md"
    before = b"# Caf\xe9\r\n<!-- leaderboard:start -->\r\n"
    after = b"<!-- leaderboard:end -->\r\nThe rest."
    readme.write_bytes(before + b"An old table\r\n" + after)
    assert [fault.split()[0] for fault in kevbench.verify(check=True).rejected] == [
        "leaderboard.md",
        "README.md",
    ]
    assert b"An old table" in readme.read_bytes()

    (board,) = kevbench.verify().boards
    summary = readme.read_bytes().removeprefix(before).removesuffix(after).decode()
    assert summary.count("\n") == summary.count("\r\n") == 5
    link = "[sources-sim (simulated)](leaderboard.md#sources-sim-simulated)"
    assert f"| {link} | macro F1 | tree: {board.rows[0].scorer.overall['f1']:.3f} (" in summary
    assert not kevbench.verify(check=True).rejected
