"""The audit finds each planted leak, and passes honest data."""

import numpy as np
import pandas as pd
import pytest
from helpers import task_data, write_events
from sklearn.datasets import load_iris, load_wine

import kevbench
from kevbench.api.own_data import own_task
from kevbench.auditing.fold_overlap import names
from kevbench.auditing.run import audit_of


def cheap_audit(table, folder, group="none", label="label"):
    return audit_of(task_data(own_task(table, label, group, (), {}, folder)), with_probes=False)


def leaking(audit):
    return " ".join(finding.text for finding in audit.findings if finding.level == "leak")


@pytest.fixture
def table():
    random, codes = np.random.default_rng(0), np.arange(400) % 4
    values = random.normal(size=(400, 3)) + 0.4 * codes[:, None]
    return pd.DataFrame(values, columns=[*"abc"]).assign(
        label=np.array([*"WXYZ"])[codes], coarse=random.integers(3, size=400)
    )


PLANTED = {
    "duplicates": lambda t, r: pd.concat([t, t[:20]]),
    "same Source name": lambda t, r: t.assign(
        **{"Source name": [f"{('GX ', 'gx')[n // 200]}{n % 200}-4" for n in t.index]}
    ),
    "sky neighbours": lambda t, r: t.assign(ra=t.index % 40 * 9 + r.random(400) / 2, dec=r.random(400) / 2),
    "giveaway column": lambda t, r: t.assign(z=t.index % 4 + r.normal(0, 0.3, 400)),
    "giveaway column/missing": lambda t, r: t.assign(z=t["a"].where(t["label"] == "X")),
    "giveaway column/flag": lambda t, r: t.assign(z=(t["label"] == "X") * 1),
    "giveaway column/pair": lambda t, r: t.assign(z=(z := t.index % 4 + r.normal(0, 0.3, 400)), y=np.exp(z)),
    "giveaway column/text": lambda t, r: t.assign(z=t["label"].str.lower().where(r.random(400) < 0.6, "w")),
}


@pytest.mark.parametrize("check", PLANTED)
def test_a_planted_leak_is_found_and_nothing_else(check, table, tmp_path):
    audit = cheap_audit(PLANTED[check](table, np.random.default_rng(1)), tmp_path)
    assert audit.leaks == [check.partition("/")[0]]


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_strong_honest_predictors_are_a_note(load, tmp_path):
    audit = cheap_audit(load(as_frame=True).frame.drop_duplicates(), tmp_path, label="target")
    assert not audit.leaks
    assert "strong predictor" in repr(audit)


def test_rows_that_are_equal_by_chance_and_harmless_positions_pass(table, tmp_path):
    ra, dec = np.random.default_rng(0).random((2, 400)) * 5
    assert not cheap_audit(
        table.round().assign(ra=ra, dec=dec, source=np.where(ra > 2, "SDSS", "LAMOST")), tmp_path
    ).leaks


def test_two_spellings_of_a_group_in_two_folds_are_a_leak():
    samples = pd.DataFrame(
        {"group": ["GX 339-4", "gx339-4", "Cyg X-1"], "label": ["BH", "bh", "BH"], "fold": [0, 1, 1]}
    )
    note, leak = names(samples)
    assert (note.level, leak.level) == ("note", "leak")
    assert "'GX 339-4' or 'gx339-4'" in leak.text


def test_a_copied_event_file_is_a_leak(tmp_path):
    for number in range(9):
        write_events(
            tmp_path / f"{number}.evt", np.random.default_rng(number % 8).uniform(0, 99, 900), [(0, 99)]
        )
    listed = pd.DataFrame({"path": sorted(map(str, tmp_path.glob("*.evt"))), "label": np.arange(9) % 2})
    assert not cheap_audit(listed[:8], tmp_path).leaks
    assert cheap_audit(listed, tmp_path).leaks == ["duplicates"]


def test_the_newer_chandra_set_passes_until_a_copy_of_its_label_is_planted(mirror, cli, tmp_path):
    path = next(mirror.rglob("CSC_TD_*.csv"))
    printed = cli("audit", "--data", path, "--label", "Class", "--group", "sky").stdout
    assert "missing values predict NS" in printed
    assert printed.splitlines()[-1].startswith("PASSED")
    table = pd.read_csv(path).eval("bp_rp = BPmag - RPmag\nw1_w2 = W1mag - W2mag")
    table["planted"] = pd.factorize(table["Class"])[0] + np.random.default_rng(0).normal(0, 0.5, len(table))
    assert leaking(cheap_audit(table, tmp_path, "sky", "Class")).split("'")[1::2] == ["planted"]


@pytest.mark.parametrize("columns", [slice(None), ["Class", "ra", "dec", "Gmag", "var_intra_prob"]])
def test_two_well_separated_real_classes_pass(columns, mirror, tmp_path):
    table = (
        pd.read_csv(next(mirror.rglob("CSC_TD_*.csv"))).query("Class in ['AGN', 'LM-STAR']").loc[:, columns]
    )
    assert leaking(cheap_audit(table, tmp_path, "sky", "Class")) == ""


def test_the_raw_training_set_fails(mirror, cli):
    done = cli(
        "audit", "--data", next(mirror.rglob("TD.csv")), "--label", "True_Class", "--group", "sky", expect=1
    )
    named = {line.split("'")[1] for line in done.stdout.splitlines() if line.startswith("LEAK")}
    assert {"Class", "P_AGN", "P_YSO"} <= named
    assert all(name == "Class" or "P_" in name for name in named)


@pytest.mark.parametrize(
    "task",
    [
        task.name
        for task in kevbench.catalogue()["task"]
        if task.name.split("-")[-1] not in ("full", "nustar", "ligo")
    ],
)
def test_built_in_splits_pass_but_for_the_known_limit(mirror, task):
    data = task_data(task, **({"injections": 10, "background_s": 280} if task == "bursts-sim" else {}))
    assert audit_of(data, with_probes=False).leaks == (
        ["same observation"] if task == "variability-grs1915" else []
    )


def test_random_windows_fail_even_with_shuffled_labels(mirror):
    settings = {"stride_rows": 10}
    assert not kevbench.audit("compact-maxi-windows", settings=settings).leaks
    leaks = kevbench.audit("compact-maxi-windows", settings=settings | {"split": "random"}).leaks
    assert leaks == ["same group", "overlapping windows", "shuffled labels"]
