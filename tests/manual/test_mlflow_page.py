"""The MLflow views, through a real server and a real browser."""

import re
import shlex
import signal
from urllib.parse import urlsplit

import mlflow
import pandas as pd
import psutil
import requests
from helpers import start, survivors
from playwright.sync_api import expect, sync_playwright

import kevbench

PAGE = "docs/mlflow.md"
SMALL = "--set sources=200 --trials 0"
WAIT_MS = 90_000
CUT_CELLS = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth).map(cell => cell.innerText)"


def column(tab, name, rows):
    """The texts of a column of the table of runs, from the top, once it has this many `rows`."""
    cells = tab.locator(f'.ag-cell[col-id="{name}"]')
    expect(cells).to_have_count(rows, timeout=WAIT_MS)
    return sorted(cells.all(), key=lambda cell: cell.bounding_box()["y"])


def texts(tab, name, rows=3):
    # A name comes after the hidden code of its colour.
    return [cell.inner_text().strip().rpartition("\n")[2] for cell in column(tab, name, rows)]


def check_table(tab, scores):
    f1 = scores.query("metric == 'f1'").set_index("method")["value"].sort_values(ascending=False)
    best = scores.query("metric == 'in_best_set'").set_index("method")["value"]
    assert texts(tab, "metrics.`method_rank`") == ["1", "2", "3"]
    assert texts(tab, "attributes.`Run Name`") == [f"[simulated] {method}" for method in f1.index]
    assert texts(tab, "tags.`ranked_by`") == ["f1"] * 3
    assert texts(tab, "tags.`in_best_set`") == [str(bool(best[method])).lower() for method in f1.index]
    assert texts(tab, "metrics.`f1`") == [f"{value:.5g}" for value in f1]
    for name in ("metrics.`accuracy`", "metrics.`precision`", "metrics.`fit_s`", "duration"):
        assert all(texts(tab, name))
    assert tab.locator(".ag-cell[col-id^=metrics], .ag-cell[col-id^=tags]").evaluate_all(CUT_CELLS) == []


def test_the_printed_links_show_each_board_truly(page, chromium, tmp_path, request):
    page.run("kevbench run", SMALL)
    scores = pd.read_csv("results/scores.csv")
    leaking = {"sources": 200, "split": "random"}
    kevbench.run(tasks="sources-sim", methods="majority", settings=leaking, trials=0)
    server = start(*shlex.split(page.take("kevbench ui"))[1:], stderr=None)
    try:
        grouped, leaked, everything = [server.stdout.readline().strip() for _ in range(6)][1::2]
        family = psutil.Process(server.pid).children(recursive=True)
        listening = {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        assert requests.get(grouped, headers={"Host": "example.org"}, timeout=60).status_code == 403
        # This replaces a run after its link was printed.
        kevbench.run(tasks="sources-sim", methods="majority", settings=leaking, trials=0, force=True)
        with sync_playwright() as playwright:
            offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox", offline])
            tab = browser.new_page(viewport={"width": 2200, "height": 700})
            tab.set_default_timeout(WAIT_MS)
            hosts = set()
            tab.on("request", lambda sent: hosts.add(urlsplit(sent.url).hostname))

            tab.goto(grouped)
            check_table(tab, scores)
            tab.screenshot(path=tmp_path / "table.png")
            tab.get_by_role("link", name="[simulated] knn").click()
            tab.get_by_text("Run ID").wait_for()
            tab.go_back()
            check_table(tab, scores)

            tab.goto(everything)
            tab.get_by_role("link", name=re.compile(r"^\[leaks, simulated\] sources-sim")).wait_for()

            tab.set_viewport_size({"width": 390, "height": 800})
            tab.goto(leaked)
            (name,) = column(tab, "attributes.`Run Name`", rows=1)
            assert name.get_by_role("link").inner_text() == "[leaks, simulated] majority"
            box = name.get_by_role("link").bounding_box()
            assert box["x"] + box["width"] < 390
            tab.screenshot(path=tmp_path / "phone.png")
            assert hosts <= {"127.0.0.1", None}
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate(timeout=60)
    assert not survivors(family)

    request.addfinalizer(lambda: mlflow.set_tracking_uri(None))
    best = page.execute(0)["best"]
    assert set(best["tags.method"]) == set(scores.query("metric == 'in_best_set' and value == 1")["method"])
