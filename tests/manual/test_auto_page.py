PAGE = "docs/auto.md"


def test_the_example_tells_its_classes_apart(page):
    names = page.execute(0)
    assert (names["labels"] == names["y"][1::2]).mean() > 0.9
    assert names["probabilities"].shape == (89, len(names["model"].classes_))
