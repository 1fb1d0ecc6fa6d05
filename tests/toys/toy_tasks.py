"""Small tasks with the shapes of the five tracks: rows of objects, and episodes with ranked clusters."""

import numpy as np
import pandas as pd

import kevbench

CLASSES = np.array(["1", "10", "2"])


def objects(settings, files):
    """One row says little of its object's class, but its `fingerprint` tells which object it is from."""
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(36), 12)
    classes = np.arange(36) % 3
    inputs = pd.DataFrame(
        {"signal": classes[group] + random.normal(size=len(group)), "fingerprint": random.random(36)[group]}
    )
    fold = (group // 3) % 3
    if settings["shuffle"]:
        classes = np.random.default_rng(settings["shuffle"]).permutation(classes)
    labels = np.where(fold == settings["relabel_fold"], (classes[group] + 1) % 3, classes[group])
    metadata = pd.DataFrame({"id": np.arange(len(group)), "group": group, "fold": fold})
    return kevbench.Dataset(inputs, pd.DataFrame({"label": CLASSES[labels]}), metadata)


def stretches(settings, files):
    """Files of three stretches each. The first holds a loud clump; all hold a quiet one."""
    random = np.random.default_rng(0)
    tables = [
        pd.DataFrame(
            {
                "time": np.r_[random.normal(2, 0.05, 6), random.normal(7, 0.05, 6)],
                "energy": np.r_[np.full(6, 1.0), np.full(6, 9.0 if stretch == 0 else 2.0)],
                "label": "signal" if stretch == 0 else "noise",
                "group": f"file-{file}",
                "episode": f"{file}/{stretch}",
            }
        )
        for file in range(4)
        for stretch in range(3)
    ]
    table = pd.concat(tables, ignore_index=True).reset_index(names="id")
    return kevbench.Dataset(table[["time", "energy"]], table[["label"]], table[["id", "group", "episode"]])


class Efficiency(kevbench.Scorer):
    """The share of signal stretches whose best cluster tops every noise stretch of the pooled groups."""

    def weighted(self, weights):
        rows = self.truth.assign(statistic=self.predictions["statistic"], code=self.group_codes)
        episodes = (
            rows.groupby("episode").agg({"statistic": "max", "label": "first", "code": "first"}).fillna(0)
        )
        signal, noise = (episodes[episodes["label"] == label] for label in ("signal", "noise"))
        threshold = np.where(weights[:, noise["code"]] > 0, noise["statistic"], 0).max(axis=1, keepdims=True)
        found = signal["statistic"].to_numpy() > threshold
        return {"efficiency": np.average(found, axis=1, weights=weights[:, signal["code"]])}
