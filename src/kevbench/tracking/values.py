"""The metrics and parameters of a run, in a form that MLflow's narrow columns show truly."""

import math
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from kevbench.reporting.boards import Result, Row
from kevbench.reporting.leaderboard import score_rows

_LONGEST_PARAMETER = 6000
_LONGEST_KEY = 250
_COST_DECIMALS = 4


class Point(NamedTuple):
    """One value of a metric."""

    key: str
    value: float
    step: int = 0


def metric_key(name: str) -> str:
    """Return `name` as a key. MLflow allows few characters in one, and treats it as a path."""
    safe = re.sub(
        r"[^\w\-. /]|\.\.|//|/\.(?=/|$)|^[./]|/$", lambda found: f"_{found[0].encode().hex()}_", name
    )
    return safe[:_LONGEST_KEY]


def rounded(value: float) -> float:
    """Return `value` with so few digits that a column shows all of it, exponent included."""
    if abs(value) >= 1e10 or abs(value) < 1e-3:
        return float(f"{value:.3g}")
    return round(value, 0) if abs(value) >= 1e4 else float(f"{value:.5g}")


def duration_ms(result: Result) -> int:
    """Return the time that `result` took to tune, fit and predict, summed over its folds."""
    steps = ("tune_s", "fit_s", "predict_s")
    return math.ceil(1000 * sum(cell.costs.get(step, 0) for cell in result.cells for step in steps))


def tuning_metric(result: Result) -> str:
    """Return the name of the metric by which the trials of `result` were judged."""
    return result.task.tuning_metric or result.task.primary_metric


def metrics(result: Result) -> list[Point]:
    """Return the scores, costs, training curves and tuning curves of `result`, each in order of step."""
    points = [*_scores(result), *_curves(result)]
    return [Point(metric_key(name), rounded(value), step) for name, value, step in points]


def parameters(result: Result) -> dict[str, str]:
    """Return the estimator, budget, settings and chosen parameters of `result`."""
    entry = result.entry
    values = {
        "estimator": (entry.spec or {}).get("estimator"),
        "tuning.trials": entry.trials,
        "tuning.seed": entry.seed,
    }
    values |= {f"setting.{name}": value for name, value in entry.settings.items()}
    values |= given_count(result)
    for name in {name for cell in result.cells for name in cell.parameters}:
        by_fold = [_as_text(cell.parameters.get(name)) for cell in result.cells]
        values.setdefault(name, by_fold[0] if len(set(by_fold)) == 1 else " | ".join(by_fold))
    return {metric_key(name): str(value)[:_LONGEST_PARAMETER] for name, value in values.items()}


def given_count(result: Result) -> dict[str, str]:
    """Return the parameter that the task set to each episode's number of clusters, if any, and its range.

    The cells record the method's default for it, which was never used.
    """
    name = (result.entry.spec or {}).get("cluster_count_parameter")
    if not name or "cluster_count" not in result.scorer.truth:
        return {}
    counts = result.scorer.truth["cluster_count"]
    ends = sorted({int(counts.min()), int(counts.max())})
    return {name: "given: " + " to ".join(map(str, ends))}


def _as_text(parameter: object) -> str:
    """Without an exponent, which would be the first part to be cut off."""
    if isinstance(parameter, float):
        return np.format_float_positional(parameter, precision=4, fractional=False, trim="-")
    return str(parameter)


def _scores(result: Result) -> Iterator[Point]:
    row = Row(result.entry.method, [result])
    primary = result.task.primary_metric
    # Only the primary metric is given in detail, so that the comparison page stays readable.
    for name, value, low, high in score_rows(row):
        if name in row.costs:
            yield Point(name, round(value, _COST_DECIMALS))
        elif "/" not in name or name == primary or name.startswith(f"{primary}/"):
            yield Point(name, value)
        if name == primary and low is not None and high is not None:
            yield Point(f"{name}_low", low)
            yield Point(f"{name}_high", high)


def _curves(result: Result) -> Iterator[Point]:
    for fold, cell in enumerate(result.cells):
        for name, values in cell.curves.items():
            for epoch, value in enumerate(values, 1):
                yield Point(f"training/{name}/fold_{fold}", value, epoch)
        scores = {
            number: trial.score
            for number, trial in enumerate(cell.trials)
            if trial.state == "complete" and trial.score is not None
        }
        if scores:
            # MLflow shows a metric's last step. That of the best so far is the chosen trial's score.
            better = min if result.scorer.is_loss(tuning_metric(result)) else max
            for number, best in zip(scores, accumulate(scores.values(), better), strict=True):
                yield Point(f"tuning/fold_{fold}", best, number)
