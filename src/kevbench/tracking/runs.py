"""Writes each result as one MLflow run."""

import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run

from kevbench.evaluation.scorer import Artifacts
from kevbench.io.tables.files import write_table
from kevbench.reporting.boards import Board, Result, Row, stored_entry
from kevbench.reporting.leaderboard import score_rows
from kevbench.store.results import Store
from kevbench.tracking.figures import explanation_artifacts, training_figure, tuning_figure

_LONGEST_PARAMETER = 6000
_LONGEST_KEY = 250
_MOST_ROWS_AS_TEXT = 100_000


def log_results(
    client: MlflowClient,
    experiment_id: str,
    store: Store,
    board: Board,
    results: list[Result],
    unfinished: Mapping[str, Run],
) -> None:
    """Log each of `results` as a run. One that is `unfinished` is completed, so it keeps the user's notes."""
    with tempfile.TemporaryDirectory() as shared:
        _write(Path(shared), results[0].scorer.task_artifacts(board.title))
        for result in results:
            entry = stored_entry(result)
            title = f"{entry.method} on {board.title}" + (f", seed {entry.seed}" if entry.seed else "")
            with tempfile.TemporaryDirectory() as folder:
                _write_artifacts(Path(folder), store, result, title)
                run = unfinished.get(entry.result_id) or client.create_run(
                    experiment_id, tags=_tags(store, result), run_name=title[:_LONGEST_KEY]
                )
                for source in (folder, shared):
                    client.log_artifacts(run.info.run_id, source)
            # With the run's own time, a value that is logged twice is stored once.
            client.log_batch(
                run.info.run_id, list(_metrics(result, run.info.start_time)), list(_parameters(result))
            )
            dataset = Dataset(
                board.title[:_LONGEST_KEY],
                entry.data,
                "code",
                json.dumps({"tags": {"task": board.task.name}}),
            )
            client.log_inputs(run.info.run_id, [DatasetInput(dataset)])
            client.set_terminated(run.info.run_id)


def _tags(store: Store, result: Result) -> dict[str, str]:
    entry = stored_entry(result)
    row = Row(entry.method, [result])
    tags = {
        "task": entry.task,
        "track": result.task.track,
        "settings": entry.variant.settings_text,
        "method": entry.method,
        "seed": entry.seed,
        "simulated": result.task.simulated,
        "caveat": result.task.caveat,
        "control": row.is_control,
        "k_given": row.is_count_given,
        "supervised": row.is_supervised,
        "device": row.device,
        "hardware": row.hardware,
        "data_digest": entry.data,
        "store": store.id,
        "entry": entry.row_id,
        "result": entry.result_id,
        "current": True,
    }
    return {name: str(tag).lower() if isinstance(tag, bool) else str(tag) for name, tag in tags.items()}


def _key(name: str) -> str:
    """MLflow allows few characters in a key, and treats it as a path."""
    safe = re.sub(
        r"[^\w\-. /]|\.\.|//|/\.(?=/|$)|^[./]|/$", lambda found: f"_{found[0].encode().hex()}_", name
    )
    return safe[:_LONGEST_KEY]


def _metrics(result: Result, now: int) -> Iterator[Metric]:
    primary = result.task.primary_metric
    # Only the primary metric is given in detail, so that the comparison page stays readable.
    for name, value, low, high in score_rows(Row(result.entry.method, [result])):
        if "/" not in name or name.startswith(f"{primary}/"):
            yield Metric(_key(name), value, now, 0)
        if name == primary and low is not None and high is not None:
            yield from (
                Metric(_key(f"{name}_{end}"), at, now, 0) for end, at in (("low", low), ("high", high))
            )
    # The UI shows a metric's last step, so trials have keys of their own.
    for fold, cell in enumerate(result.cells):
        for name, values in cell.curves.items():
            yield from (
                Metric(_key(f"training/{name}/fold_{fold}"), v, now, epoch)
                for epoch, v in enumerate(values, 1)
            )
        for number, trial in enumerate(cell.trials):
            if trial.state == "complete" and trial.score is not None:
                yield Metric(_key(f"tuning/fold_{fold}"), trial.score, now, number)


def _parameters(result: Result) -> Iterator[Param]:
    entry = result.entry
    values = {
        "estimator": (entry.spec or {}).get("estimator"),
        "tuning.trials": entry.trials,
        "tuning.seed": entry.seed,
    }
    values |= {f"setting.{name}": value for name, value in entry.settings.items()}
    for name in {name for cell in result.cells for name in cell.parameters}:
        chosen = [cell.parameters.get(name) for cell in result.cells]
        by_fold = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in chosen]
        values.setdefault(name, by_fold[0] if len(set(by_fold)) == 1 else " | ".join(by_fold))
    return (Param(_key(name), str(value)[:_LONGEST_PARAMETER]) for name, value in values.items())


def _write(folder: Path, artifacts: Artifacts) -> None:
    for name, artifact in artifacts.items():
        if isinstance(artifact, pd.DataFrame):
            write_table(artifact, folder / name)
        else:
            artifact.savefig(folder / name)


def _write_artifacts(folder: Path, store: Store, result: Result, title: str) -> None:
    scorer = result.scorer
    metric = result.task.tuning_metric or result.task.primary_metric
    known = scorer.truth[["id", "group", "fold", "label"]].rename(columns={"label": "truth"})
    listed = known.join(scorer.predictions)
    artifacts = scorer.artifacts(title)
    if len(listed) <= _MOST_ROWS_AS_TEXT:
        artifacts["predictions.csv"] = listed
    else:
        listed = listed[listed["cluster"] >= 0] if "cluster" in listed else listed
        listed.to_parquet(folder / "predictions.parquet", index=False)
    if result.entry.trials:
        artifacts["trials.csv"] = pd.json_normalize(
            [
                {"fold": fold, "trial": number, **trial.model_dump(exclude={"asked", "steps", "is_loss"})}
                for fold, cell in enumerate(result.cells)
                for number, trial in enumerate(cell.trials)
            ]
        )
        artifacts["tuning.png"] = tuning_figure(result.cells, metric, scorer.is_loss(metric), title)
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
