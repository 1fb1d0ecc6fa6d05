"""The saved views that give an experiment's table its columns, its filter and its order."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from kevbench.reporting.boards import Board
from kevbench.reporting.sections import shown_metrics
from kevbench.store.results import Store
from kevbench.tracking import labels
from kevbench.tracking.values import metric_key

if TYPE_CHECKING:
    from mlflow import MlflowClient

_TAG_PREFIX = "mlflow.sharedViewState."
_KEY = "kevbench"
DEFAULT_VIEW_TAG = _TAG_PREFIX + _KEY
"""The experiment's tag that holds its view of all boards."""
EXPERIMENTS_PATH = "/#/experiments?workflowType=machine_learning"
_CURRENT = "tags.current = 'true'"
_COSTS = ("tune_s", "fit_s", "predict_s", "gpu_fit_s")
_NAME_COLUMN = "attributes.`Run Name`"
_RANK_COLUMN = f"metrics.`{labels.RANK}`"
_PIXELS_A_LETTER = 7.5
_WIDEST_NAME = 420


def save_views(client: "MlflowClient", experiment_id: str, store: Store, boards: Sequence[Board]) -> None:
    """Save a view of each of these `boards` of `store` in their experiment, and one of them all."""
    views = {_view_key(store, board): _view(store, [board], _filter(store, board)) for board in boards}
    views[_KEY] = _view(store, boards, _CURRENT)
    saved = client.get_experiment(experiment_id).tags
    for key, view in views.items():
        if saved.get(_TAG_PREFIX + key) != json.dumps(view):
            client.set_experiment_tag(experiment_id, _TAG_PREFIX + key, json.dumps(view))


def table_path(experiment_id: str, store: Store, board: Board, is_own_server: bool) -> str:
    """Return the path of the table of `board`. It names no run, so it shows whichever are current.

    kevbench's own server gives the columns as the page loads. On any other, the saved view does.
    """
    key = _view_key(store, board)
    table = f"#/experiments/{experiment_id}/runs"
    if is_own_server:
        # With a query of its own, the page loads anew even in a tab that is already open.
        query = {"searchFilter": _filter(store, board), "orderByKey": _RANK_COLUMN, "orderByAsc": "true"}
        return f"/?{key}{table}?{urlencode(query)}"
    return f"/{table}?{urlencode({'workflowType': 'machine_learning', 'viewStateShareKey': key})}"


def _view_key(store: Store, board: Board) -> str:
    return f"{_KEY}-{labels.board_id(store, board)}"


def _filter(store: Store, board: Board) -> str:
    return f"{_CURRENT} and tags.`{labels.BOARD_TAG}` = '{labels.board_id(store, board)}'"


def _view(store: Store, boards: Sequence[Board], search_filter: str) -> dict[str, Any]:
    rows = [row for board in boards for row in board.rows]
    scores = [metric for board in boards for metric in shown_metrics(board)]
    costs = [cost for cost in _COSTS if any(cost in row.costs for row in rows)]
    name_widths = [_name_width(store, board, with_task=len(boards) > 1) for board in boards]
    widths = {
        _NAME_COLUMN: min(_WIDEST_NAME, max(name_widths)),
        _RANK_COLUMN: 130,
    }
    standings = [labels.standing_tags(board, row) for board in boards for row in board.rows]
    for tag in ("in_best_set", "method_score", "ranked_by"):
        widths[f"tags.`{tag}`"] = max(_width(standing[tag]) for standing in standings)
    for metric in map(metric_key, [*scores, *costs]):
        widths.setdefault(f"metrics.`{metric}`", _width(metric))
    widths |= {"duration": 90, "tags.`board_verdict`": 160, "tags.`device`": 90}
    return {
        "selectedColumns": [name for name in widths if name.startswith(("metrics.", "tags."))],
        "columnOrder": list(widths),
        "columnWidths": widths,
        "searchFilter": search_filter,
        "orderByKey": _RANK_COLUMN,
        "orderByAsc": True,
    }


def _name_width(store: Store, board: Board, with_task: bool) -> int:
    tags = labels.board_tags(store, board)
    names = [labels.run_name(tags | labels.result_tags(result), with_task) for result in board.results]
    return max(map(_width, names), default=0)


def _width(text: str) -> int:
    """A cell also holds its padding and an icon. The narrowest fits any rounded number."""
    return max(100, round(50 + _PIXELS_A_LETTER * len(text)))
