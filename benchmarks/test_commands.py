"""Whole commands on a user's table, and `predict` beside the first release."""

import compileall
import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from measuring import timed

import kevbench

CHECKOUT = Path(__file__).parents[1]
FIRST_RELEASE = "d9b572e"
FOLDERS = ("src", "datasets", "experiments", "methods")


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Copies of this checkout and of the first release, both compiled as installing would."""
    ours = tmp_path_factory.mktemp("ours")
    for name in FOLDERS:
        shutil.copytree(CHECKOUT / name, ours / name)
    released = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, *FOLDERS], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(released, filter="data")
    for folder in (ours, released):
        compileall.compile_dir(folder / "src", quiet=1)
    return ours, released


def labelled_table(rows):
    random = np.random.default_rng(0)
    classes = random.integers(0, 4, rows)
    table = pd.DataFrame(random.normal(size=(rows, 10)) + classes[:, None] / 2).add_prefix("x")
    return table.assign(kind=np.array([*"abcd"])[classes])


def command(version, *arguments):
    environment = os.environ | {"PYTHONPATH": str(version / "src")}
    subprocess.run(
        [sys.executable, "-m", "kevbench", *arguments], env=environment, check=True, capture_output=True
    )


@pytest.mark.parametrize("method", ["xgboost", "random-forest", "logistic"])
def test_predict(one_thread, side_by_side, versions, method, tmp_path, monkeypatch):
    """Each version fits its own model to 1,000 rows of 10 columns, and labels 100 rows with it."""
    monkeypatch.chdir(tmp_path)
    table = labelled_table(1100)
    table[100:].to_csv("known.csv", index=False)
    table[:100].drop(columns="kind").to_csv("new.csv", index=False)
    ours, released = versions
    options = {"data": "known.csv", "label": "kind", "group": "none", "method": method, "trials": 0}
    kevbench.fit(**options, out=ours.name)
    command(released, "fit", *(f"--{name}={value}" for name, value in options.items()), "-o", released.name)

    def labels(version):
        command(version, "predict", version.name, "new.csv", "-o", "labelled.csv")
        return pd.read_csv("labelled.csv")["label"]

    now, before = side_by_side(lambda: labels(ours), lambda: labels(released), "the first release", rounds=3)
    assert (now == before).mean() >= 0.95


def test_commands(one_thread, report, versions, tmp_path, monkeypatch):
    """Each command on 1,000 and on 100,000 rows of 10 columns, and the large one again from Python."""
    monkeypatch.chdir(tmp_path)
    labelled_table(1000).to_csv("small.csv", index=False)
    labelled_table(100_000).to_csv("large.csv", index=False)
    known = {"label": "kind", "group": "none", "method": "logistic", "trials": 0}
    known_options = " ".join(f"--{name} {value}" for name, value in known.items())
    calls = {
        "inspect {}.csv": lambda: kevbench.inspect("large.csv"),
        f"fit --data {{}}.csv {known_options} -o model": lambda: kevbench.fit(
            data="large.csv", out="model", **known
        ),
        "predict model {}.csv -o out.csv": lambda: kevbench.predict("model", "large.csv", "out.csv"),
    }
    figures = [f"{name} {timed(command, versions[0], name).cpu_s:.2f} s" for name in ("--help", "list")]
    for text, call in calls.items():
        seconds = [
            timed(command, versions[0], *text.format(size).split()).cpu_s for size in ("small", "large")
        ]
        # The first call pays for imports.
        call()
        figures.append("{} {:.1f}, {:.1f} and {:.2f} s".format(text.split()[0], *seconds, timed(call).cpu_s))
    report("; ".join(figures))
    assert len(pd.read_csv("out.csv")) == 100_000
