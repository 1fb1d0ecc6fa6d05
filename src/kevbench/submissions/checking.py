"""Rescores an entry from its predictions. Nothing in a submission is imported or run."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.errors import InputError
from kevbench.evaluation.scorer import Scorer, load_scorer
from kevbench.protocol.task_data import TaskData
from kevbench.reporting.standings import Result
from kevbench.specs.catalogue import validated
from kevbench.specs.method import MethodSpec
from kevbench.store.digests import digest_of_bytes
from kevbench.store.records import CellRecord, Entry, TaskFacts
from kevbench.submissions.format import Submitted, unpacked
from kevbench.submissions.official import official, place_of

_SCORE_TOLERANCE, _SUM_TOLERANCE = 1e-6, 2e-3


def rescored(folder: Path, submitted: Submitted) -> Result:
    place = place_of(submitted.task, submitted.settings)
    data, fingerprint = official(place)
    if submitted.fingerprint != fingerprint:
        raise InputError("it was made for another version of the task, or with other settings. Run it again.")
    if not (file := folder / submitted.predictions).is_file():
        raise InputError(f"{submitted.predictions} is missing.")
    predictions = aligned(unpacked(content := file.read_bytes()), data)
    cells = [CellRecord(**fold.model_dump(), trials=[], warnings=[]) for fold in submitted.folds]
    result = Result(_entry(submitted, data, place[1]), cells, predictions, data.samples)
    if data.task.primary_metric not in submitted.scores:
        raise InputError(f"it claims no {data.task.primary_metric}.")
    for metric, claimed in submitted.scores.items():
        if not abs(claimed - (true := result.scorer.overall.get(metric, np.nan))) <= _SCORE_TOLERANCE:
            raise InputError(f"it claims {metric} {claimed:.6g}, but its predictions score {true:.6g}.")
    if digest_of_bytes(content) != submitted.predictions_digest:
        raise InputError("its predictions were changed after they were submitted.")
    return result


def scorer_for(predictions: pd.DataFrame, data: TaskData) -> Scorer:
    return load_scorer(data.task.scorer, None)(predictions, data.samples)


def aligned(table: pd.DataFrame, data: TaskData) -> pd.DataFrame:
    """The predictions in the order of the task's samples, if they are whole and well formed."""
    needed = ("id", "label" if data.task.kind == "classify" else "cluster")
    if table.columns.has_duplicates or not set(needed) <= set(table):
        raise InputError(f"its predictions need the columns {' and '.join(needed)}, each once.")
    ids = table["id"].astype("str")
    rows = pd.Index(data.samples["id"]).get_indexer(ids)
    _refuse(ids[ids.duplicated()], "ids are repeated")
    _refuse(ids[rows < 0], "ids are extra, and not the task's")
    # Tiles are so many that the unclustered ones may be left out.
    if data.task.inputs != "tiles":
        _refuse(data.samples["id"].drop(index=rows), "ids are missing")
    table = table.drop(columns="id").set_axis(rows)
    whole = _classes(table, ids, data) if data.task.kind == "classify" else _clusters(table, ids)
    whole = whole.reindex(data.samples.index)
    return whole.fillna({"cluster": -1}).astype({"cluster": int}) if "cluster" in whole else whole


def _classes(table: pd.DataFrame, ids: pd.Series, data: TaskData) -> pd.DataFrame:
    classes, labels = sorted(data.samples["label"].unique()), table["label"].astype("str")
    columns = [f"p_{name}" for name in classes]
    _refuse(pd.Series(table.columns.difference(["label", *columns])), "columns name no class of the task")
    _refuse(labels[~labels.isin(classes)], "labels are not classes of the task")
    if table.shape[1] == 1:
        return labels.to_frame()
    _refuse(pd.Series(pd.Index(columns).difference(table.columns)), "columns of probabilities are missing")
    values = table[columns].apply(pd.to_numeric, errors="coerce").astype(float)
    is_sound = (values >= 0).all(axis=1) & ((values.sum(axis=1) - 1).abs() <= _SUM_TOLERANCE)
    _refuse(ids[~is_sound.to_numpy()], "rows have probabilities that are negative, NaN or do not add up to 1")
    of_label = values.to_numpy()[np.arange(len(table)), pd.Index(classes).get_indexer(labels)]
    _refuse(
        ids[of_label < values.to_numpy().max(axis=1)],
        "rows have a label that is not their most probable class",
    )
    return pd.concat([labels, values], axis=1)


def _clusters(table: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    _refuse(pd.Series(table.columns.difference(["cluster", "label", "statistic"])), "columns are unknown")
    clusters = pd.to_numeric(table["cluster"], errors="coerce").astype(float)
    _refuse(
        ids[~(clusters.between(-1, 2**31) & (clusters % 1 == 0)).to_numpy()],
        "clusters are not whole numbers from -1",
    )
    if "statistic" in table:
        table = table.assign(statistic=pd.to_numeric(table["statistic"], errors="coerce").astype(float))
        _refuse(
            ids[((clusters >= 0) & ~np.isfinite(table["statistic"])).to_numpy()],
            "clustered rows have no statistic",
        )
    return table.assign(cluster=clusters)


def _refuse(faulty: pd.Series, fault: str) -> None:
    if len(faulty):
        raise InputError(f"{len(faulty):,} {fault}, such as '{faulty.iloc[0]}'.")


def _entry(submitted: Submitted, data: TaskData, settings_text: str) -> Entry:
    spec = None if submitted.spec is None else validated(MethodSpec, submitted.spec, "Its method")
    return Entry(
        task=TaskFacts(**data.task.model_dump()),
        settings=data.settings,
        settings_text=settings_text,
        method=submitted.method,
        estimator=spec.estimator if spec else "",
        spec=submitted.spec or {},
        is_control=submitted.method in data.task.controls,
        count_given="cluster_count" in data.samples and (not spec or bool(spec.cluster_count_parameter)),
        trials=submitted.trials,
        seed=submitted.seed,
        data=submitted.fingerprint,
        cells=[],
        failures=[],
        finished=datetime.fromtimestamp(0, UTC),
    )
