"""What the built site must show in a browser. `make docs` runs these after the build."""

import re

import pytest
from conftest import ROOT
from playwright.sync_api import expect, sync_playwright

import kevbench

SITE = ROOT / "build/site"
WIDE = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox"])


@pytest.fixture
def visit(browser):
    tab = browser.new_page()

    def open_page(name, size=WIDE):
        tab.set_viewport_size(size)
        tab.goto((SITE / f"{name}.html").as_uri())
        return tab

    yield open_page
    tab.close()


def test_the_root_leads_to_the_index_whose_sidebar_has_every_part(visit):
    page = visit("index")
    page.wait_for_url("**/docs/index.html")
    parts = [text.removesuffix("¶") for text in page.locator("article h2").all_text_contents()]
    assert parts[0] == "Getting started"
    assert page.locator(".sidebar-tree .caption").all_text_contents() == parts


def test_no_page_loads_anything_from_another_host():
    loads = re.compile(r"""(?:\bsrc=|<link [^>]*href=|url\(|@import )["']?(?:https?:)?//""")
    files = [*SITE.rglob("*.html"), *SITE.rglob("*.css")]
    assert files
    assert [file for file in files if loads.search(file.read_text())] == []


@pytest.mark.parametrize(
    "name",
    ["docs/index", "docs/tutorial", "docs/reference/api", "docs/reference/methods/auto", "leaderboard"],
)
def test_a_page_fits_a_phone_and_has_its_images(visit, name):
    page = visit(name, PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_catalogue_leads_to_a_card_and_on_to_a_board_that_keeps_its_methods_in_view(visit):
    page = visit("docs/reference/tasks", PHONE)
    expect(page.locator("article tbody tr")).to_have_count(len(kevbench.catalogue()["task"]))
    page.locator("article").get_by_role("link", name="sources-chandra").click()
    expect(page.locator("article")).to_contain_text(dict(kevbench.show("sources-chandra"))["citation"])
    page.get_by_role("link", name="the leaderboard", exact=True).click()
    expect(page.get_by_role("heading", name="sources-chandra").first).to_be_in_viewport()
    cells = page.locator("#sources-chandra tbody tr").first.locator("td")
    cells.last.scroll_into_view_if_needed()
    expect(cells.first).to_be_in_viewport(ratio=0.9)


def test_a_methods_card_says_how_it_was_developed(visit):
    page = visit("docs/reference/methods/auto")
    expect(page.locator("article")).to_contain_text(dict(kevbench.show("auto"))["development"])


def test_the_api_has_every_public_name_and_the_commands_their_options(visit):
    page = visit("docs/reference/api")
    documented = page.locator("dt.sig").evaluate_all("terms => terms.map(term => term.id)")
    assert {f"kevbench.{name}" for name in kevbench.__all__} <= set(documented)
    expect(page.locator("strong").get_by_text("classes_", exact=True).first).to_be_visible()
    expect(visit("docs/reference/estimators").locator("article")).to_contain_text("AutoClassifier")
    expect(visit("docs/reference/commands").locator("#kevbench-run")).to_contain_text("--trials")


def test_the_glossary_has_the_terms_of_a_board(visit):
    terms = visit("docs/glossary").locator("article dt").all_text_contents()
    assert {"K given", "beats chance", "f1", "efficiency"} <= set(terms)
