"""The public leaderboard: each track's boards, standings and published figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kevbench.errors import InputError
from kevbench.reporting.across_tasks import standing_sections
from kevbench.reporting.boards import Board
from kevbench.reporting.leaderboard import Leaderboard
from kevbench.reporting.sections import Section, Table, best_list_sections, section
from kevbench.submissions.format import submissions_in
from kevbench.submissions.official import official_tasks, variants_of
from kevbench.submissions.verifying import verified

_PREFACE = (
    "Generated from the submissions by kevbench verify. Do not edit it.",
    "'rescored' means that the scores were computed again from the submitted predictions. That cannot prove "
    "honest training, since the labels are public. 'rerun' means that the entry was also trained again.",
    "'paper's' marks a method of the track's paper. 'developed on this task' marks one whose design has seen "
    "this data, so its score may be optimistic. Times are as submitted.",
    "Under 'seeds', 'any' marks a method that gives the same result with every seed. docs/protocol.md "
    "explains the best set and the tests against chance and the control.",
)


def submitted_leaderboard(folder: Path, tasks: Sequence[str] = ()) -> Leaderboard:
    """Return the leaderboard of the submissions in `folder`, on all tasks or only on `tasks`."""
    outcome = verified(submissions_in(folder), tasks=tasks)
    if outcome.rejected:
        raise InputError(f"{outcome.rejected[0]} To see all faults: kevbench verify {folder}")
    return public_leaderboard(outcome.boards)


def public_leaderboard(boards: list[Board]) -> Leaderboard:
    """Return these `boards` laid out by track, as `leaderboard.md` shows them."""
    boards = sorted(
        boards,
        key=lambda board: (board.task.track, board.task.simulated, str(board.variant)),
    )
    main = [b for b in boards if not b.variant.changed or b.variant in variants_of("standard")]
    layout = [Section("How to read it", [], list(_PREFACE))]
    layout += standing_sections([board for board in main if not board.task.simulated])
    for track in dict.fromkeys(board.task.track for board in main):
        layout += _track_sections(track, [board for board in main if board.task.track == track])
    if others := [board for board in boards if board not in main]:
        note = (
            "These change a task's settings, and a random split leaks. Do not compare them with the "
            "boards above."
        )
        parts = [*map(section, others), *best_list_sections(others)]
        layout += [
            Section("The papers' own protocols", [], [note]),
            *(replace(part, level=3) for part in parts),
        ]
    return Leaderboard(boards, layout=layout)


def _track_sections(track: str, boards: list[Board]) -> Iterator[Section]:
    yield Section(f"Track: {track}", [], [])
    yield from (replace(section(board), level=3) for board in boards if not board.task.simulated)
    published = [each for task in official_tasks().values() if task.track == track for each in task.published]
    if published:
        table = Table(
            ["source", "figure", "data", "split"],
            [[p.source, p.figure, p.data, p.split] for p in published],
            is_prose=True,
        )
        yield Section(
            f"Published figures in {track}",
            [table],
            ["As their authors report them, and not ranked."],
            level=3,
        )
    yield from (replace(section(board), level=3) for board in boards if board.task.simulated)
