"""A rerun does what changed, and nothing else."""

import re

import pytest
from helpers import predictions, run_entries, write_method

CONSTANT = """
from pathlib import Path
import numpy as np

class Constant:
    def fit(self, X, y):
        return self

    def predict(self, X):
        {answer}
"""


@pytest.fixture
def cells_run(capsys):
    def count():
        return int(re.findall(r"(\d+) cells to run", capsys.readouterr().err)[-1])

    return count


def test_editing_a_helper_reruns_its_methods_cells_and_no_others(toys, cells_run):
    (toys / "mine.py").write_text(
        CONSTANT.format(answer="import helper; return np.full(len(X), helper.CODE)")
    )
    (toys / "helper.py").write_text("CODE = 0")
    (toys / "other.py").write_text(
        CONSTANT.format(
            answer="return np.full(len(X), int(Path(__file__).with_name('weights.txt').read_text()))"
        )
    )
    (toys / "weights.txt").write_text("0")
    methods = [
        write_method(toys, "mine", "mine:Constant"),
        write_method(toys, "other", "other:Constant"),
        "knn",
    ]

    def rerun(before):
        store, after = run_entries("out", ["objects.toml"], methods)
        changed = {name for name in before if before[name].cells != after[name].cells}
        return after, changed, {name: set(predictions(store, after[name])["label"]) for name in changed}

    entries, _, _ = rerun({})
    assert cells_run() == 12
    (toys / "unrelated.py").write_text("x = 1")
    methods.reverse()
    assert rerun(entries)[1] == set()
    assert cells_run() == 0

    (toys / "helper.py").write_text("CODE = 2  # edited")
    entries, _, labels = rerun(entries)
    assert (labels, cells_run()) == ({"mine": {"2"}}, 3)

    (toys / "weights.txt").write_text("1")
    assert (rerun(entries)[2], cells_run()) == ({"other": {"10"}}, 3)


def test_seed_budget_spec_and_versions_are_part_of_a_cell(toys, cells_run):
    rest = "search = { C = { low = 0.1, high = 1.0 } }\n"
    method = write_method(toys, "own", "sklearn.linear_model.LogisticRegression", rest)

    def run(**options):
        run_entries("out", ["objects.toml"], [method], **options)
        return cells_run()

    assert run() == 6
    assert run(trials=1) == 3, "the control has nothing to tune"
    assert run(seed=1) == 3, "the control is deterministic"
    write_method(toys, "own", "sklearn.linear_model.LogisticRegression", f'{rest}description = "new words"')
    assert run() == 0
    write_method(toys, "own", "sklearn.linear_model.LogisticRegression", f"{rest}defaults = {{ C = 0.5 }}")
    assert run() == 3
    for code in (toys / "out/store/code").iterdir():
        code.write_text(re.sub(r'"scikit-learn": "[^"]+"', '"scikit-learn": "0.1"', code.read_text()))
    assert run() == 6
