import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from helpers import free_port, survivors, wait_until
from manual_pages import Page
from psutil import Process

import kevbench

PAGE = "docs/models.md"


def test_a_model_is_fitted_applied_given_priors_and_served(page):
    sources = Page("docs/own-data.md").execute(0)["sources"]
    _, printed = page.follow(0)
    assert printed == page.blocks("text")[0]
    classified = pd.read_csv("classified.csv")
    assert list(classified["label"]) == ["AGN", "star", "unknown"]
    assert list(classified["p_AGN"]) == pytest.approx([0.94, 0.08, 0.94], abs=0.05)
    assert list(classified["novelty"]) == pytest.approx([0.02, 0.02, 0.94], abs=0.01)

    names = page.execute(0)
    assert list(names["model"].predict(names["new"])) == list(classified["label"])

    page.follow(1)
    assert pd.read_csv("few-agn.csv")["p_AGN"][0] == pytest.approx(0.78, abs=0.01)

    # Gaps and each type of column must survive the way to the server.
    random = np.random.default_rng(1)
    sources = sources.assign(
        mag=np.where(random.random(300) < 0.2, np.nan, random.normal(17, size=300)),
        detections=random.poisson(3, 300),
        variable=random.random(300) < 0.4,
        mission=random.choice(["XMM", "Swift"], 300),
    )
    sources.to_csv("sources.csv", index=False)
    page.run("kevbench fit")
    new = sources[:30].drop(columns=["object", "class", "redshift"])
    new.loc[0, "hardness"] = 45
    expected = kevbench.predict("registered", new).table.iloc[:, new.shape[1] :]
    assert list(expected["label"] == "unknown") == [True] + 29 * [False]
    found = ask_server(page.take("MLFLOW_TRACKING_URI="), new)
    pd.testing.assert_frame_equal(found.fillna(""), expected.fillna(""), check_dtype=False, atol=1e-12)


def ask_server(command, table):
    """Start the server of `command` on a free port, and return its predictions for `table`."""
    variable, *words = shlex.split(command)
    name, _, value = variable.partition("=")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    port = free_port()
    server = subprocess.Popen(
        [sys.executable, "-m", *words, "--port", str(port)],
        env=os.environ | {name: value, "PATH": path},
        start_new_session=True,
    )
    session = requests.Session()
    session.trust_env = False

    def is_up():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return session.get(f"http://127.0.0.1:{port}/ping").ok

    try:
        wait_until(is_up, 300)
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        reply = session.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": rows})
    finally:
        children = Process(server.pid).children(recursive=True)
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert not survivors(children)
    assert reply.ok, reply.text
    return pd.DataFrame(reply.json()["predictions"])
