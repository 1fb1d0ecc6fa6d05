"""Writes the tables and figures of a run into a folder."""

import json
from pathlib import Path

import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg

from kevbench.evaluation.scorer import Artifacts
from kevbench.io.tables.files import write_table
from kevbench.io.tables.passthrough import rename_collisions
from kevbench.reporting.boards import Result, stored_entry
from kevbench.store.results import Store
from kevbench.tracking.figures import explanation_artifacts, training_figure, tuning_figure
from kevbench.tracking.garbage import collecting_afterwards
from kevbench.tracking.values import tuning_metric

MOST_ROWS_AS_TEXT = 100_000


@collecting_afterwards()
def write_task(folder: Path, result: Result, title: str) -> None:
    """Write into `folder` the artifacts that all results on the task of `result` share, under `title`."""
    _write(folder, result.scorer.task_artifacts(title))


@collecting_afterwards()
def write_result(folder: Path, store: Store, result: Result, title: str, names: pd.DataFrame) -> None:
    """Write the artifacts of this `result` of `store` into `folder`, with that `title` on the figures.

    `names` has the user's own names for the samples, row for row. It may have no columns.
    """
    scorer = result.scorer
    known = scorer.truth[["id", "group", "fold", "label"]].rename(columns={"label": "truth"})
    listed = known.join(scorer.predictions)
    artifacts = scorer.artifacts(title)
    if len(listed) <= MOST_ROWS_AS_TEXT:
        artifacts["predictions.csv"] = listed
    else:
        listed = listed[listed["cluster"] >= 0] if "cluster" in listed else listed
        listed.to_parquet(folder / "predictions.parquet", index=False)
    for name, table in artifacts.items():
        if names.shape[1] and isinstance(table, pd.DataFrame) and "id" in table:
            artifacts[name] = _with_names(table, names.set_axis(pd.Index(known["id"])))
    if result.entry.trials:
        artifacts |= _tuning_artifacts(result, title)
    if any(cell.curves for cell in result.cells):
        artifacts["training.png"] = training_figure(result.cells, title)
    if explanations := [cell.explanation for cell in result.cells if cell.explanation]:
        artifacts |= explanation_artifacts(explanations, title)
    _write(folder, artifacts)
    folds = [
        cell.model_dump(exclude={"trials", "explanation", "seal"}) | {"packages": store.code(name).packages}
        for name, cell in zip(stored_entry(result).cells, result.cells, strict=True)
    ]
    (folder / "folds.json").write_text(json.dumps(folds, indent=1, default=str))


def _write(folder: Path, artifacts: Artifacts) -> None:
    for name, artifact in artifacts.items():
        if isinstance(artifact, pd.DataFrame):
            write_table(artifact, folder / name)
        elif name.endswith(".png"):
            # `savefig` would draw it twice, once only to lay it out.
            FigureCanvasAgg(artifact).print_png(folder / name)  # type: ignore[no-untyped-call]
        else:
            artifact.savefig(folder / name)


def _with_names(table: pd.DataFrame, names_by_id: pd.DataFrame) -> pd.DataFrame:
    theirs = rename_collisions(names_by_id, list(table), "input_{}".format)
    named = table[["id"]].join(theirs, on="id")
    return pd.concat([named, table.drop(columns="id")], axis=1)


def _tuning_artifacts(result: Result, title: str) -> Artifacts:
    metric = tuning_metric(result)
    trials = [
        {"fold": fold, "trial": number, **trial.model_dump(exclude={"asked", "steps", "is_loss"})}
        for fold, cell in enumerate(result.cells)
        for number, trial in enumerate(cell.trials)
    ]
    return {
        "trials.csv": pd.json_normalize(trials),
        "tuning.png": tuning_figure(result.cells, metric, result.scorer.is_loss(metric), title),
    }
