"""The manual's examples run as they are written."""

import pkgutil
import re
import shlex

import typer
from conftest import ROOT

from kevbench.cli.app import app


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)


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
