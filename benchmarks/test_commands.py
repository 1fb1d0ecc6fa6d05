"""Every command and function on a small and a large input, and `predict` beside the first release."""

import compileall
import io
import subprocess
import tarfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from measuring import CHECKOUT, PACKAGE_FOLDERS, command, print_table, started, timed
from test_readers import write_events

import kevbench
from kevbench.cli.app import app

FIRST_RELEASE = "d9b572e"
UI = "`ui`, until it listens"
TASK = "known-kind-by-none"
KNOWN = {"data": "known.csv", "label": "kind", "group": "none"}
KNOWN_OPTIONS = " ".join(f"--{name} {value}" for name, value in KNOWN.items())
# The rows of the table, the events, and the built-in task for the commands that need one.
SIZES = {"small": (1000, 1000, "sources-sim"), "large": (100_000, 5_000_000, "compact-sim")}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A copy of the first release, compiled as installing would."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, *PACKAGE_FOLDERS], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    compileall.compile_dir(folder / "src", quiet=1)
    return folder


def labelled_table(rows):
    random = np.random.default_rng(0)
    classes = random.integers(0, 4, rows)
    table = pd.DataFrame(random.normal(size=(rows, 10)) + classes[:, None] / 2).add_prefix("x")
    return table.assign(kind=np.array([*"abcd"])[classes])


@pytest.mark.parametrize("method", ["auto", "xgboost", "random-forest", "logistic"])
def test_predict(one_thread, side_by_side, installed, released, method, tmp_path, monkeypatch):
    """Each version fits its own model to 1,000 rows of 10 columns, and labels 100 rows with it."""
    monkeypatch.chdir(tmp_path)
    table = labelled_table(1100)
    table[100:].to_csv("known.csv", index=False)
    table[:100].drop(columns="kind").to_csv("new.csv", index=False)
    options = KNOWN | {"method": method, "trials": 0}
    kevbench.fit(**options, out=installed.name)
    # The first release had no auto, and its default was xgboost.
    options["method"] = method.replace("auto", "xgboost")
    command(released, "fit", *(f"--{name}={value}" for name, value in options.items()), "-o", released.name)

    def labels(version):
        command(version, "predict", version.name, "new.csv", "-o", "labelled.csv")
        return pd.read_csv("labelled.csv")["label"]

    now, before = side_by_side(
        lambda: labels(installed), lambda: labels(released), "the first release", rounds=3
    )
    assert (now == before).mean() >= (0.7 if method == "auto" else 0.95)


def write_inputs(rows, events):
    table = labelled_table(rows)
    table.to_csv("known.csv", index=False)
    table.drop(columns="kind").to_csv("new.csv", index=False)
    positions = np.random.default_rng(0).uniform(0, 60, (rows, 2))
    pd.DataFrame(positions, columns=["ra", "dec"]).to_csv("positions.csv", index=False)
    write_events("events.fits", events)


def steps(task):
    """Each row's title, command and function, in an order in which each finds its input.

    The method is a cheap one with no tuning, so that the figures are those of the commands.
    """
    cheap = {"trials": 0, **KNOWN}
    cheap_options = f"{KNOWN_OPTIONS} --method logistic --trials 0"
    run = (f"run {cheap_options} --jobs 1", lambda: kevbench.run(methods="logistic", jobs=1, **cheap))
    return [
        ("`--help`", "--help", None),
        ("`list`", "list", kevbench.catalogue),
        ("`show`", f"show {task}", lambda: kevbench.show(task)),
        ("`inspect`", "inspect known.csv", lambda: kevbench.inspect("known.csv")),
        ("`audit --data`", f"audit {KNOWN_OPTIONS}", lambda: kevbench.audit(**KNOWN)),
        ("`run --data`", *run),
        ("The same again, with every cell reused", *run),
        ("`leaderboard`", "leaderboard", lambda: str(kevbench.leaderboard())),
        ("`compare`", "compare logistic majority", lambda: kevbench.compare("logistic", "majority")),
        ("`report`", "report", kevbench.report),
        (
            "`diagnose`",
            "diagnose logistic -o figures",
            lambda: kevbench.diagnose("logistic", out="figures"),
        ),
        ("`suspects`", f"suspects {TASK}", lambda: kevbench.suspects(TASK)),
        (
            "`fit --data`",
            f"fit {cheap_options} -o model",
            lambda: kevbench.fit(out="model", method="logistic", **cheap),
        ),
        (
            "`predict`, to CSV",
            "predict model new.csv -o out.csv",
            lambda: kevbench.predict("model", "new.csv", "out.csv"),
        ),
        (
            "`load`, and `predict` on what pandas reads",
            None,
            lambda: kevbench.load("model").predict(pd.read_csv("new.csv")),
        ),
        ("`cluster`", "cluster new.csv -o clusters.csv", lambda: kevbench.cluster("new.csv", "clusters.csv")),
        ("`bin`", "bin events.fits -o curve.csv", lambda: kevbench.bin_events("events.fits")),
        ("`match`", None, lambda: kevbench.match("positions.csv", "positions.csv", radius_arcsec=2)),
        ("`export`", f"export {task} -o folds.csv", lambda: kevbench.export(task, "folds.csv")),
        (
            "`submit`",
            f"submit guesses.csv --task {task} --name guesses",
            lambda: kevbench.submit("guesses.csv", "guesses", tasks=task),
        ),
        ("`verify`", "verify submissions/guesses", lambda: kevbench.verify("submissions/guesses")),
    ]


def live_cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def ui_from_the_shell(version):
    """The CPU time of all its processes by the time that it prints its links."""
    with started(version, "ui") as process:
        try:
            assert process.stdout.readline().startswith(("All runs", "Compare on"))
            return live_cpu_seconds([process, *process.children(recursive=True)])
        finally:
            process.terminate()


def ui_from_python():
    earlier = set(psutil.Process().children(recursive=True))
    start = time.process_time()
    with kevbench.ui():
        servers = set(psutil.Process().children(recursive=True)) - earlier
        return time.process_time() - start + live_cpu_seconds(servers)


def seconds_of_each_step(size, version):
    """In the working folder, from the command line of `version` or, if that is None, from Python."""
    rows, events, task = SIZES[size]
    write_inputs(rows, events)
    # This also builds the task, which is then cached.
    folds = kevbench.export(task)
    folds[["id"]].assign(predicted=folds["label"].iloc[0]).to_csv("guesses.csv", index=False)
    seconds = {}
    for title, text, call in steps(task):
        if version and text:
            seconds[title] = timed(command, version, *text.split()).cpu_s
        elif call and not version:
            seconds[title] = timed(call).cpu_s
    assert len(pd.read_csv("out.csv")) == rows
    assert Path("results/report.html").exists()
    return seconds


def test_every_command_is_measured():
    measured = {text.split()[0] for _, text, _ in steps("") if text}
    assert measured - {"--help"} | {"ui"} == {each.name for each in app.registered_commands}


@pytest.fixture(scope="module")
def columns():
    found = {}
    yield found
    titles = [*(title for title, _, _ in steps("")), UI]
    table = pd.DataFrame(found).reindex(titles).map("{:.2f}".format, na_action="ignore").fillna("")
    print_table(["", *table], table.itertuples())


@pytest.mark.parametrize("size", SIZES)
def test_from_the_shell(one_thread, installed, columns, size, tmp_path):
    with chdir(tmp_path):
        seconds = seconds_of_each_step(size, installed)
        columns[f"command, {size}"] = seconds | {UI: ui_from_the_shell(installed)}


def test_from_python(one_thread, columns, tmp_path_factory):
    # A session pays for its imports once, so the first pass is not shown.
    with chdir(tmp_path_factory.mktemp("first")):
        seconds_of_each_step("small", None)
    for size in SIZES:
        with chdir(tmp_path_factory.mktemp(size)):
            columns[f"Python, {size}"] = seconds_of_each_step(size, None) | {UI: ui_from_python()}
