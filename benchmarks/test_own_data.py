"""Everything but the fitting, on a CSV file of 100,000 rows by 50 columns."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from measuring import cpu_seconds

from kevbench.api.own_data import own_task
from kevbench.auditing.run import audit_of
from kevbench.evaluation.classification import PooledClassification
from kevbench.evaluation.intervals import Uncertainty
from kevbench.protocol.task_data import TaskData
from kevbench.specs.catalogue import find
from kevbench.specs.task import TaskSpec


def test_a_large_table(one_thread, report, tmp_path):
    rows = 100_000
    random, objects = np.random.default_rng(0), np.arange(rows) // 10
    values = random.normal(size=(rows, 50)) + 0.1 * (objects % 4)[:, None]
    table = pd.DataFrame(values.round(5)).add_prefix("x").assign(label=np.array([*"abcd"])[objects % 4])
    table["object"] = pd.Series(objects).astype("str").radd("J")
    pyarrow.csv.write_csv(pa.Table.from_pandas(table), tmp_path / "big.csv")
    laps = [("", cpu_seconds())]
    task = find(TaskSpec, own_task(tmp_path / "big.csv", "label", "object", (), (), {}, tmp_path))
    data = TaskData(task, task.resolve({}))
    assert len(data.folds[0].test_rows) == pytest.approx(rows / 5, rel=0.01)
    laps.append(("read and split", cpu_seconds()))
    assert not audit_of(data, with_probes=True).leaks
    laps.append(("audit", cpu_seconds()))
    guesses = pd.DataFrame(random.dirichlet(np.ones(4), rows), columns=[f"p_{name}" for name in "abcd"])
    scorer = PooledClassification(guesses.assign(label=guesses.idxmax(axis=1).str[2:]), data.samples)
    assert Uncertainty(scorer).estimates()["accuracy"].value == pytest.approx(0.25, abs=0.01)
    laps.append(("score", cpu_seconds()))
    report(", ".join(f"{name} {now - then:.1f} s" for (_, then), (name, now) in pairwise(laps)))
