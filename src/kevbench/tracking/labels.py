"""The names and tags of experiments and runs. Making them needs no MLflow."""

import re
from collections.abc import Mapping

from kevbench.reporting.boards import Board, Result, Row, stored_entry
from kevbench.reporting.sections import with_interval
from kevbench.reporting.verdicts import outcome
from kevbench.store.digests import digest_of
from kevbench.store.results import Store

BOARD_TAG = "kevbench.board"
"""Tells one board of one results folder from all others, also on a server that many folders share."""
STANDING_TAGS = ("ranked_by", "method_score", "in_best_set", "board_verdict")
"""Tags that compare a method with the others. An outdated run loses them."""
RANK = "method_rank"
_LONGEST_NAME = 250
_LONGEST_WARNING = 20


def board_id(store: Store, board: Board) -> str:
    """Return the value of `BOARD_TAG` for this `board` of `store`."""
    return digest_of([store.id, board.variant.task, board.variant.settings_text])[:12]


def board_tags(store: Store, board: Board) -> dict[str, str]:
    """Return the tags that all the runs of this `board` of `store` share."""
    return _as_text(
        {
            "task": board.variant.task,
            "track": board.task.track,
            "settings": board.variant.settings_text,
            "simulated": board.task.simulated,
            "leaks": board.leaks,
            "caveat": board.task.caveat,
            "store": store.id,
            BOARD_TAG: board_id(store, board),
        }
    )


def result_tags(result: Result) -> dict[str, str]:
    """Return the tags that say what `result` is, and how it was made."""
    entry = stored_entry(result)
    alone = Row(entry.method, [result])
    return _as_text(
        {
            "method": entry.method,
            "seed": entry.seed,
            "control": alone.is_control,
            "k_given": alone.is_count_given,
            "supervised": alone.is_supervised,
            "device": alone.device,
            "hardware": alone.hardware,
            "data_digest": entry.data,
            "entry": entry.row_id,
            "result": entry.result_id,
        }
    )


def standing_tags(board: Board, row: Row) -> dict[str, str]:
    """Return how the method of `row` stands on `board`, with its seeds averaged."""
    metric = board.task.primary_metric
    return _as_text(
        {
            "current": True,
            "ranked_by": metric + (" (lower is better)" if row.scorer.is_loss(metric) else ""),
            "method_score": with_interval(row.estimates[metric]),
            "in_best_set": row in board.starred,
            "board_verdict": outcome(board),
        }
    )


def method_rank(board: Board, row: Row) -> int:
    """Return the place of `row` on `board`, from 1. Methods with equal scores share a place."""
    return 1 + sum(other.merit > row.merit for other in board.rows)


def board_name(tags: Mapping[str, str]) -> str:
    """Return the name of the experiment for a board with these `tags`, like `[simulated] states-sim`."""
    return _with_warnings(_task_and_settings(tags), tags)


def run_name(tags: Mapping[str, str], with_task: bool) -> str:
    """Return the name of a run with these `tags`, like `[leaks] knn, seed 1`.

    `with_task` adds the task, for an experiment that holds several.
    """
    task = f" on {_task_and_settings(tags)}" if with_task else ""
    return _with_warnings(tags.get("method", "") + task + _seed_suffix(tags), tags)


def is_named_by_kevbench(name: str, tags: Mapping[str, str]) -> bool:
    """Return whether this or an earlier kevbench gave that `name` to a run with these `tags`."""
    notes = [tags.get("settings"), "simulated" if tags.get("simulated") == "true" else "", tags.get("caveat")]
    title = tags.get("task", "") + "".join(f" ({note})" for note in notes if note)
    earlier = f"{tags.get('method')} on {title}{_seed_suffix(tags)}"[:_LONGEST_NAME]
    return name in (earlier, run_name(tags, with_task=True), run_name(tags, with_task=False))


def _task_and_settings(tags: Mapping[str, str]) -> str:
    settings = tags.get("settings")
    return tags.get("task", "") + (f" ({settings})" if settings else "")


def _seed_suffix(tags: Mapping[str, str]) -> str:
    seed = tags.get("seed", "0")
    return "" if seed == "0" else f", seed {seed}"


def _with_warnings(name: str, tags: Mapping[str, str]) -> str:
    """The warnings come first, since MLflow cuts off the end of a long name."""
    warnings = [
        "leaks" if tags.get("leaks") == "true" else "",
        "simulated" if tags.get("simulated") == "true" else "",
        re.split(r"[;,]", tags.get("caveat", ""))[0][:_LONGEST_WARNING].strip(),
        "outdated" if tags.get("current") == "false" else "",
    ]
    listed = ", ".join(filter(None, warnings))
    return (f"[{listed}] {name}" if listed else name)[:_LONGEST_NAME]


def _as_text(tags: Mapping[str, object]) -> dict[str, str]:
    return {name: str(tag).lower() if isinstance(tag, bool) else str(tag) for name, tag in tags.items()}
