"""Boards with known outcomes, made from drawn predictions and without a run."""

import numpy as np
import pandas as pd

from kevbench.evaluation.classification import PooledClassification
from kevbench.reporting.boards import Board, Result, Row, ranked
from kevbench.specs.task import Variant
from kevbench.store.records import CellRecord, Entry, TaskFacts


def made_row(
    task, name, accuracy, /, *, settings=None, submission="", classes=("a", "b"), scorer=None, **spec
):
    """A method that is right with this `accuracy` on 200 groups, or with None always gives one answer."""
    labels = np.resize(classes, 200)
    truth = pd.DataFrame({"id": range(200), "group": range(200), "fold": 0, "label": labels})
    random = np.random.default_rng(list(name.encode()))
    if accuracy is None:
        guesses = np.full(200, classes[0])
    else:
        # Each class has the same share of errors, so that 0.5 is exactly chance.
        is_right = np.repeat(random.permutation(100) < 100 * accuracy, 2)
        guesses = np.where(is_right, labels, np.roll(labels, 1))
    entry = Entry(task=task.name, settings=settings or {}, method=name, spec=spec, trials=0, seed=0)
    costs = {"fit_s": 10 ** random.uniform(-1, 2), "predict_s": 0.01}
    cell = CellRecord(parameters={}, trials=[], costs=costs, device="cpu", hardware="A CPU", warnings=[])
    scored = (scorer or PooledClassification)(pd.DataFrame({"label": guesses}), truth)
    return Row(name, [Result(entry, task, [cell], scored, submission)])


def made_task(name, track="toy", **facts):
    usual = {"kind": "classify", "inputs": "rows", "simulated": False, "folder": None, "scorer": ""}
    controls = ("majority", "brightness")
    return TaskFacts(name=name, track=track, primary_metric="accuracy", controls=controls, **usual | facts)


def made_board(task, accuracies, changed=(), specs=None, **options):
    """A board of `task` with the methods in `accuracies`, and a constant guess."""
    rows = [
        made_row(task, name, accuracy, settings=dict(changed), **options, **(specs or {}).get(name, {}))
        for name, accuracy in (accuracies | {"majority": None}).items()
    ]
    return Board(Variant(task.name, tuple(changed)), task, ranked(rows))
