import shlex
import tomllib
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from kevbench.cli.app import app

PAGE = "docs/own-data.md"


def test_a_table_is_audited_scored_fitted_and_applied(page, capsys):
    names = page.execute(0)
    leak, summary, board = page.blocks("text")

    audit = CliRunner().invoke(app, shlex.split(page.take("kevbench audit"))[1:])
    assert audit.exit_code == 1
    assert leak in audit.stdout

    run = CliRunner().invoke(app, [*shlex.split(page.take("kevbench run"))[1:], "--method", "logistic"])
    assert run.exit_code == 0, run.output
    assert summary in run.output
    (row,) = (line for line in board.splitlines() if line.startswith("logistic *"))
    assert " ".join(row.split()) in " ".join(run.stdout.split())
    task = tomllib.loads(Path("results/tasks/sources-class-by-object.toml").read_text())
    assert task["methods"] == ["auto", "logistic", "random-forest", "xgboost"]
    assert all(f"`{key}`" in page.text for key in task["data"])

    page.follow(2)
    assert list(pd.read_csv("classified.csv")["label"]) == ["AGN", "star", "unknown"]

    page.execute(1, names)
    printed = capsys.readouterr().out
    assert "GaussianNB leads by" in printed
    assert "no single column gives the label away" in printed
