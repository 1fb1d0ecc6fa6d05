PAGE = "docs/installing.md"


def test_the_check_lists_what_is_built_in_and_shows_a_card(page):
    for command in ("make run", "source", "pip install .", "pip install git+", "pip install dist/", "brew"):
        page.leave_out(command, because="It installs packages. test_packaging.py tries a wheel and a URL.")
    listing, card = page.follow(2)
    assert {"tasks", "methods", "experiments", "sources-chandra", "auto", "quick"} <= set(listing.split())
    assert "Yang et al. 2022" in card
