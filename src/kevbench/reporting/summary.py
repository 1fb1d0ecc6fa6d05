"""What many boards come to: the parts that they fall into, and the few lines that open a page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from kevbench.evaluation.metric_names import metric_title
from kevbench.reporting.across_tasks import ScopeStanding, standings_of
from kevbench.reporting.boards import Board, Row
from kevbench.reporting.glossary import DEVELOPED, marks_of
from kevbench.reporting.sections import Table, marked_name, with_interval
from kevbench.reporting.verdicts import name_some, outcome, short_verdict

PartKind = Literal["real", "simulated", "leaking", "papers"]

_HEADINGS: dict[PartKind, tuple[str, str]] = {
    "real": ("Real data", "Each score is on groups that the method never trained on."),
    "simulated": (
        "Simulated data",
        "These boards check that a method works. They say nothing about real data.",
    ),
    "leaking": ("Random splits", "These boards leak on purpose, to show how much that adds to a score."),
    "papers": (
        "The papers' own protocols",
        "These runs follow a paper's settings, and some split at random, which leaks. "
        "Do not compare them with the main boards.",
    ),
}
_NAMED_IN_A_STANDING = 3
TALLY_NOTE = (
    "A board's best method is picked after seeing the scores, and its tests against chance and the control "
    "do not allow for that. Naming one winner does, and so does the test against the rival."
)
STANDING_NOTE = (
    "A standing is the share of the other methods that a method outscores, averaged over the tasks. "
    "It ranks only the methods that have every one of those tasks."
)


@dataclass(frozen=True)
class Part:
    """Boards that may be read side by side."""

    kind: PartKind
    boards: Sequence[Board]

    @property
    def title(self) -> str:
        """What the boards have in common."""
        return _HEADINGS[self.kind][0]

    @property
    def note(self) -> str:
        """What their scores are good for."""
        return _HEADINGS[self.kind][1]

    @property
    def tracks(self) -> dict[str, list[Board]]:
        """The boards of each track, in order of name."""
        tracks = defaultdict(list)
        for board in self.boards:
            tracks[board.task.track].append(board)
        return dict(sorted(tracks.items()))

    def without_known_leaks(self) -> "Part":
        """Return it without the boards of tasks whose every split leaks."""
        return Part(self.kind, [board for board in self.boards if not board.task.known_leak])

    @cached_property
    def standings(self) -> list[ScopeStanding]:
        """The standings across its tasks. The papers' protocols have none."""
        return [] if self.kind == "papers" else list(standings_of(self.boards))


def parts_of(boards: Sequence[Board]) -> list[Part]:
    """Return `boards` as real, simulated, leaking and the papers' own, in that order. No part is empty."""
    parts = [Part(kind, [board for board in boards if _kind_of(board) == kind]) for kind in _HEADINGS]
    return [part for part in parts if part.boards]


def tally(part: Part) -> str:
    """Return how many of the boards in `part` tell their best method from chance, a control and the rest."""
    led = [(board, board.leader) for board in part.without_known_leaks().boards if board.leader]
    if len(led) < 2 or part.kind not in ("real", "simulated"):
        return ""
    beat_chance = sum(leader.beats_chance for _, leader in led)
    beat_control = [board for board, leader in led if _beats_own_control(leader, board)]
    winners = sum(board.winner is not None for board, _ in led)
    sentence = (
        f"Of {len(led)} {part.kind} boards, the best method beats chance on {beat_chance} and its control "
        f"on {len(beat_control)}, and {winners or 'none'} {'name' if winners > 1 else 'names'} one winner."
    )
    if constant := sum(board.cheap_control is None for board in beat_control):
        sentence += (
            f" Of the beaten controls, {constant} {'is' if constant == 1 else 'are'} a constant guess."
        )
    if leaking := [board.title for board in part.boards if board.task.known_leak]:
        sentence += f" The count leaves out {name_some(leaking)}, where training and test data are related."
    return sentence


def track_table(part: Part) -> Table:
    """Return a line for each track of `part`: how its boards came out, and the standing across them."""
    lines = []
    for track, boards in part.tracks.items():
        across = [each for each in part.standings if _track_of(each) == track]
        standings = " ".join(f"Across {len(each.boards)} boards, {each.short_verdict}." for each in across)
        lines.append([track, _track_verdict(boards), standings])
    links = {track: track_title(track) for track in part.tracks}
    table = Table(["track", "verdict", "standing"], lines, is_prose=True, links=links)
    return table if any(line[-1] for line in lines) else table.without(table.header[-1:])


def standings_table(part: Part) -> Table | None:
    """Return a line for each standing of `part` that spans several tracks, or None if there is none."""
    lines = []
    links = {}
    for each in (each for each in part.standings if _track_of(each) is None):
        first = list(each.standing.shares.items())[:_NAMED_IN_A_STANDING]
        shares = ", ".join(f"{name} {share.value:.2f}" for name, share in first)
        scope = f"across {' and '.join(each.scopes)} ({len(each.boards)})"
        lines.append([scope, f"{each.short_verdict}.", shares])
        links[scope] = each.title
    table = Table(["standing", "verdict", "share of rivals outscored"], lines, is_prose=True, links=links)
    return table if lines else None


def task_table(part: Part) -> Table:
    """Return a line for each board of `part`: its metric, best method, best outside rival and verdict."""
    lines = [
        [
            board.title,
            metric_title(board.task.primary_metric),
            _scored(board.leader),
            _scored(board.outside_rival),
            short_verdict(board),
        ]
        for board in part.boards
    ]
    header = ["task", "primary metric", "best method (95% interval)", "best outside rival", "verdict"]
    return Table(header, lines, is_prose=True, links={board.title: board.title for board in part.boards})


def track_title(track: str) -> str:
    """Return the heading above the boards of `track`."""
    return f"Track: {track}"


def _kind_of(board: Board) -> PartKind:
    if board.is_replication:
        return "papers"
    if board.leaks:
        return "leaking"
    return "simulated" if board.task.simulated else "real"


def _track_of(across: ScopeStanding) -> str | None:
    tracks = {board.task.track for board in across.boards}
    return tracks.pop() if len(tracks) == 1 else None


def _beats_own_control(leader: Row, board: Board) -> bool:
    """A constant guess stands in only where no control looks at the data."""
    control = board.cheap_control or next((row for row in board.rows if row.is_control), None)
    return control is not None and board.beats(leader, control)


def _track_verdict(boards: Sequence[Board]) -> str:
    """Such as "xgboost wins a. No single winner on b; knn has the best score"."""
    won = defaultdict(list)
    others = defaultdict(list)
    for board in boards:
        if board.winner:
            won[_with_warning(board.winner)].append(board.title)
        else:
            others[outcome(board)].append(board)
    sentences = [f"{name} wins {name_some(titles)}." for name, titles in won.items()]
    for text, alike in others.items():
        sentence = f"{text.capitalize()} on {name_some([board.title for board in alike])}"
        leaders = Counter(_with_warning(b.leader) for b in alike if b.leader and b.leader in b.starred)
        # Only a method that leads on most of them is named, so that none is favoured.
        if frequent := [(name, count) for name, count in leaders.items() if 2 * count > len(alike)]:
            ((name, count),) = frequent
            sentence += f"; {name} has the best score" + (f" on {count}" if len(alike) > 1 else "")
        sentences.append(f"{sentence}.")
    return " ".join(sentences)


def _with_warning(row: Row) -> str:
    return f"{row.name} ({DEVELOPED})" if DEVELOPED in marks_of(row) else row.name


def _scored(row: Row | None) -> str:
    if row is None:
        return "none entered"
    return f"{marked_name(row)}: {with_interval(row.estimates[row.task.primary_metric])}"
