"""How many planted label errors on sources-chandra come out in the top tenth of the suspects."""

import numpy as np
import pandas as pd

from kevbench.evaluation.label_checks import suspect_labels
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.folds import Part
from kevbench.protocol.task_data import TaskData
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec


def flipped(labels, random):
    """5% of the labels become another class, drawn by class frequency."""
    result = labels.copy()
    for row in random.choice(len(labels), round(0.05 * len(labels)), replace=False):
        result[row] = random.choice(labels[labels != labels[row]])
    return result


def test_flipped_labels_are_found(one_thread, report):
    task, method = find(TaskSpec, "sources-chandra"), find(MethodSpec, "xgboost")
    data, factory = TaskData(task, task.resolve({})), EstimatorFactory(method, task.track, 0, "cpu")
    found = []
    for seed in range(2):
        samples = data.samples.assign(label=flipped(data.samples["label"], np.random.default_rng(seed)))
        whole, tables = Part(data.features, samples), []
        for fold in data.folds:
            learner = factory.learner(factory.defaults)
            learner.fit(whole.subset(fold.train_rows))
            tables.append(learner.predict(whole.subset(fold.test_rows).unlabelled()).set_axis(fold.test_rows))
        top = suspect_labels(pd.concat(tables).sort_index(), samples)["id"][: len(samples) // 10]
        found.append(samples["id"][samples["label"] != data.samples["label"]].isin(top).mean())
    report(f"share of the flips in the top 10%: {np.mean(found):.3f} {np.round(found, 3)}")
    assert np.mean(found) >= 0.85
