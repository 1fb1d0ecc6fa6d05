from helpers import skip_mlflow

PAGE = "docs/rivals.md"


def test_a_rival_is_a_method_like_any_other(page, monkeypatch):
    skip_mlflow(monkeypatch)
    page.leave_out("pip install", because="it installs packages")
    card, board = page.follow(1, "--set sources=200")
    assert "num_leaves=31" in card
    assert "lightgbm leads by" in board
