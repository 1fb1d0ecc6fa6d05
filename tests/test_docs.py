"""What holds for every page of the manual.

tests/manual runs each page's examples. `make docs` checks the links and anchors between the site's pages.
"""

import pkgutil
import re
import shlex

import pytest
import typer
from conftest import ROOT
from manual_pages import Page

from kevbench.cli.app import app

MANUAL = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/*.md"))
PAGES = ["README.md", "CONTRIBUTING.md", *MANUAL]


def links_of(path):
    prose = re.sub(r"^```.*?^```", "", Page(path).text, flags=re.S | re.M)
    return re.findall(r"\]\(([^)]+)\)", prose)


@pytest.mark.parametrize("path", [path for path in MANUAL if Page(path).not_run])
def test_a_page_with_examples_has_a_test_that_runs_them(path):
    module = ROOT / "tests/manual" / f"test_{(ROOT / path).stem.replace('-', '_')}_page.py"
    source = module.read_text()
    assert f'PAGE = "{path}"' in source
    # It is the fixture `page` that fails if an example is left.
    assert re.search(r"^def test_\w+\([^)]*\bpage\b", source, re.M)


def test_every_import_path_that_the_manual_shows_leads_somewhere():
    text = "".join(Page(path).text for path in MANUAL)
    for path in set(re.findall(r"\bkevbench(?:\.\w+)+(?::\w+)?", text)):
        assert pkgutil.resolve_name(path), path


def test_every_documented_command_has_only_real_options():
    commands = typer.main.get_command(app).commands
    for path in PAGES:
        for line in Page(path).not_run:
            if re.match(r"kevbench [a-z]", line):
                _, name, *arguments = shlex.split(line.partition(" > ")[0])
                assert commands[name].make_context(name, arguments), line


def test_a_link_is_https_or_works_on_github():
    for path in PAGES:
        for link in links_of(path):
            # The pages under reference/ are generated, so only the built site has them.
            assert not re.match(r"(?!https:)\w+:|/|(docs/)?reference/", link), f"{path}: {link}"


def test_the_links_of_the_readme_lead_somewhere():
    """The README is no part of the site, so the build does not check it."""
    links = [link for link in links_of("README.md") if not link.startswith("https://")]
    assert links
    for link in links:
        file, _, anchor = link.partition("#")
        target = ROOT / (file or "README.md")
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], link
