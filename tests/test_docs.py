"""The manual's examples run as they are written."""

import pkgutil
import re
import shlex
import subprocess
import sys

import pandas as pd
import typer
from conftest import ROOT
from helpers import task_data

from kevbench.cli.app import app


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)


def test_a_new_task_leads_to_a_leaderboard(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rings.py").write_text(blocks("tasks.md", "python")[0])
    (tmp_path / "rings.toml").write_text(blocks("tasks.md", "toml")[1])
    assert "majority (control)" in follow(cli, "tasks.md", 1)[0]


def test_the_experiment_and_a_script_with_no_main_guard_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(blocks("running.md", "toml")[0])
    assert "sources-sim (sources=300,split=random) (simulated)" in cli("run", "mine.toml").stdout
    (tmp_path / "script.py").write_text(
        blocks("running.md", "python")[0] + blocks("own-data.md", "python")[0]
    )
    subprocess.run([sys.executable, "script.py"], check=True)
    assert cli("leaderboard", "--format", "csv").stdout == (tmp_path / "results/scores.csv").read_text()


def follow(cli, page, block):
    return [cli(*shlex.split(line)[1:]).stdout for line in blocks(page, "sh")[block].splitlines()]


def test_a_new_method_reaches_the_leaderboard(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "extra-trees.toml").write_text(blocks("methods.md", "toml")[0])
    assert blocks("submitting.md", "sh")[0].startswith(blocks("methods.md", "sh")[0])
    follow(cli, "submitting.md", 0)
    assert re.search(r"extra-trees \\\* .* my-trees \| rescored", (tmp_path / "leaderboard.md").read_text())


def test_a_pytorch_network_is_tuned_saved_opened_and_applied(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "network.py").write_text(blocks("methods.md", "python")[0])
    (tmp_path / "network.toml").write_text(blocks("methods.md", "toml")[1])
    new = task_data("sources-sim", sources=300)
    new.inputs.to_csv("my-sources.csv", index=False)
    assert "network leads by" in follow(cli, "methods.md", 1)[0]
    assert (pd.read_csv("classified.csv")["label"] == new.samples["label"]).mean() > 0.75


def test_a_supervised_states_method_is_marked_so(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "state-forest.toml").write_text(blocks("methods.md", "toml")[2])
    (scores,) = follow(cli, "methods.md", 2)
    assert "state-forest (supervised) *" in scores
    assert "state-forest leads by" in scores


def test_every_import_path_that_the_manual_shows_leads_somewhere():
    text = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    for path in set(re.findall(r"\bkevbench(?:\.\w+)+(?::\w+)?", text)):
        assert pkgutil.resolve_name(path), path


def test_every_documented_command_has_only_real_options():
    commands = typer.main.get_command(app).commands
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for line in re.findall(
            r"^kevbench ([a-z]+\b.*?)(?:  #.*| > .*)?$", "".join(blocks(page, "sh")), re.M
        ):
            name, *arguments = shlex.split(line)
            assert commands[name].make_context(name, arguments), line


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\(([^)#]*)(?:#([^)]+))?\)", page.read_text()):
            target = target or page.name
            assert (page.parent / target).exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
