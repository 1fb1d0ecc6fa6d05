import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from kevbench.cli.app import app

PAGE = "docs/tutorial.md"
HOST = "https://raw.githubusercontent.com/"
DECIMAL = re.compile(r"\d+\.\d+")


def assert_quoted(quote, printed):
    """Each quoted line starts a printed one, with the same words and nearly the same decimals."""

    def shape(line):
        return " ".join(DECIMAL.sub("#", line).split())

    for line in quote.splitlines():
        if start := line.removesuffix("...").strip():
            same = [each for each in printed.splitlines() if shape(each).startswith(shape(start))]
            assert same, f"{start}\nis not in\n{printed}"
            quoted = [float(number) for number in DECIMAL.findall(start)]
            found = [float(number) for number in DECIMAL.findall(same[0])]
            assert found[: len(quoted)] == pytest.approx(quoted, abs=0.015), start


def test_the_real_catalogue_gives_what_the_page_quotes(page, mirror, capsys):
    def call(start, status=0):
        done = CliRunner().invoke(app, shlex.split(page.take(start))[1:], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    for _ in range(2):
        shutil.copy(mirror / page.take("curl").partition(HOST)[2], ".")
    inspection, audit, reading, board, comparison, diagnosis, prediction, check = page.blocks("text")
    assert_quoted(inspection, call("kevbench inspect"))
    assert_quoted(audit, call("kevbench audit", status=1))
    names = page.execute(0)
    assert_quoted(reading + board, call("kevbench run"))
    assert_quoted(comparison, call("kevbench compare"))
    assert_quoted(diagnosis, call("kevbench diagnose"))

    assert all(Path("diagnosis", f"{name}.png").is_file() for name in ("confusion", "classes", "by-Fh"))
    confusion = pd.read_csv("diagnosis/confusion.csv", index_col=0)
    assert confusion.loc[["AGN", "CV", "LMXB"]].idxmax(axis=1).tolist() == ["AGN"] * 3
    assert pd.read_csv("diagnosis/by-Fh.csv")["accuracy"].argmin() == 0

    call("kevbench fit")
    page.execute(1, names)
    assert_quoted(prediction, call("kevbench predict"))
    page.execute(2, names)
    assert_quoted(check, capsys.readouterr().out)
    assert names["classified"][~names["is_right"]].value_counts(["Class", "label"]).idxmax() == (
        "LM-STAR",
        "YSO",
    )
