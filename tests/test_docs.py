"""The manual's examples run as they are written."""

import re
import shlex
import subprocess
import sys

import pytest
from conftest import ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)


@pytest.mark.parametrize(
    ("page", "files"),
    [
        ("methods.md", {"extra-trees.toml": "toml"}),
        ("tasks.md", {"rings.py": "python", "rings.toml": "toml"}),
    ],
)
def test_a_guide_leads_to_a_leaderboard(page, files, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, language in files.items():
        (tmp_path / name).write_text(blocks(page, language)[0])
    assert "majority (control)" in cli(*shlex.split(blocks(page, "sh")[0])[1:]).stdout


def test_the_experiment_and_a_script_with_no_main_guard_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(blocks("running.md", "toml")[0])
    assert "sources-sim (sources=300,split=random) (simulated)" in cli("run", "mine.toml").stdout
    (tmp_path / "script.py").write_text(blocks("running.md", "python")[0])
    subprocess.run([sys.executable, "script.py"], check=True)
    assert cli("leaderboard", "--format", "csv").stdout == (tmp_path / "results/scores.csv").read_text()


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\(([^)#]+)(?:#([^)]+))?\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
            if anchor:
                assert f"# {anchor.replace('-', ' ')}\n" in (page.parent / target).read_text().lower()
