"""What several boards say together: standings, and two methods side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import pandas as pd

from kevbench.errors import InputError, error_context, suggestion
from kevbench.evaluation.comparisons import Comparison, TaskResults, compare, compare_across
from kevbench.evaluation.intervals import Estimate
from kevbench.evaluation.standing import Standing, standing
from kevbench.reporting.boards import Board, Row, one_board_per_variant
from kevbench.reporting.glossary import DEVELOPED, marks_of
from kevbench.reporting.sections import Section, Table, with_interval
from kevbench.reporting.verdicts import comparison_verdict, name_some, with_limits
from kevbench.specs.catalogue import builtins
from kevbench.specs.method import MethodSpec
from kevbench.store.records import Entry, design_digest

COMPARISON_COLUMNS = ["task", "settings", "metric", "a", "b", "difference", "low", "high", "p"]


@dataclass(frozen=True)
class ScopeStanding:
    """The standing of the methods across some boards."""

    scopes: Sequence[str]
    """What those boards are, such as "the table tasks". Scopes with the same boards share one standing."""
    boards: Sequence[Board]
    standing: Standing
    mixed: Sequence[str]
    """Methods that are not ranked, since their specs differ between the boards."""

    @property
    def title(self) -> str:
        """The heading of its section."""
        suffix = " (simulated)" if self.boards[0].task.simulated else ""
        return f"Standing across {' and '.join(self.scopes)}{suffix}"

    @property
    def verdict(self) -> str:
        """Who leads, or cannot be told apart, as a sentence without its full stop."""
        leaders = self.standing.leaders
        if len(leaders) > 1:
            return f"{name_some(leaders)} cannot be told apart"
        (leader,) = leaders
        rows = [row for board in self.boards for row in board.rows if row.name == leader]
        seen = sum(DEVELOPED in marks_of(row) for row in rows)
        return f"{leader} (developed on {seen} of the {len(rows)} tasks) leads" if seen else f"{leader} leads"

    @property
    def short_verdict(self) -> str:
        """The verdict for a summary, which must say if it covers only some of the methods."""
        ranked = len(self.standing.shares)
        left_out = len({*self.standing.incomplete, *self.mixed})
        return self.verdict + (
            f" (only {ranked} of {ranked + left_out} methods are ranked)" if left_out else ""
        )


def standings_of(boards: Sequence[Board]) -> Iterator[ScopeStanding]:
    """Yield a standing for the table tasks, the light-curve tasks, each track and the sealed tasks.

    Each needs two tasks among `boards`, and two methods that have them all.
    """
    for pool in _pools(boards).values():
        scopes: dict[tuple[Board, ...], list[str]] = {}
        for scope, members in _scopes(pool):
            if len({board.task.name for board in members}) > 1:
                scopes.setdefault(tuple(members), []).append(scope)
        for ranked_boards, names in scopes.items():
            mixed = _with_several_versions(ranked_boards)
            found = standing([_without_methods(board.task_results, mixed) for board in ranked_boards])
            rows = [row for board in ranked_boards for row in board.rows]
            contenders = {row.name for row in rows if not row.is_control}
            # A method that alone has every task would seem to lead those that it never met.
            is_unopposed = len(contenders & set(found.shares)) < min(2, len(contenders))
            if found.shares and not is_unopposed:
                yield ScopeStanding(names, ranked_boards, found, mixed)


def standing_section(across: ScopeStanding) -> Section:
    """Return the standing `across` some boards as a table, with notes on who is left out."""
    found = across.standing
    lines = [
        [name + (" *" if name in found.leaders else ""), with_interval(share)]
        for name, share in found.shares.items()
    ]
    sources = (
        "groups, seeds and the choice of tasks"
        if found.resamples_tasks
        else "groups and seeds on these tasks"
    )
    names = ", ".join(str(board.variant) for board in across.boards)
    notes = [
        f"The share of the other methods that each outscores, averaged over {names}.",
        f"Tasks that share their objects count once, which leaves {found.families}. The intervals allow for "
        f"{sources}. * marks the first and those that cannot be told from it.",
    ]
    if found.incomplete:
        notes.append(f"Not ranked, since they lack a task: {', '.join(found.incomplete)}.")
    if across.mixed:
        notes.append(f"Not ranked, since their specs differ between the tasks: {', '.join(across.mixed)}.")
    column = "rivals outscored (95%)"
    table = Table(["method", column], lines, estimates={column: list(found.shares.values())})
    return Section(across.title, [table], notes, verdict=f"{across.verdict} across these tasks.")


def comparison_table(boards: Sequence[Board], first: str, second: str, metric: str | None) -> pd.DataFrame:
    """Return `first` less `second` on each of the `boards` that has both, and then across them.

    Without a `metric`, each board's primary one is used.
    """
    known = {name for board in boards for row in board.rows for name in _names(row)}
    for name in (first, second):
        if name not in known:
            raise InputError(f"No method '{name}' has a score there. {suggestion(name, known)}")
    pairs = {}
    for board in one_board_per_variant(boards):
        named = {name: row.uncertainty for name in (first, second) if (row := _find_row(board, name))}
        if named.keys() == {first, second}:
            pairs[board] = replace(
                board.task_results, methods=named, metric=metric or board.task.primary_metric
            )
    if not pairs:
        raise InputError(f"No task has scores for both '{first}' and '{second}'. Run them on the same task.")
    # A metric may belong to some tracks only. If it belongs to none, comparing says so.
    pairs = {board: pair for board, pair in pairs.items() if _has_metric(pair)} or pairs

    def line(task: str, settings: str, metric: str, comparison: Comparison, note: str = "") -> list[object]:
        difference = comparison.difference
        numbers = [difference.value, difference.low, difference.high, comparison.p_value]
        verdict = comparison_verdict(first, second, comparison) + note
        return [task, settings, metric, first, second, *numbers, verdict]

    lines = []
    for board, pair in pairs.items():
        with error_context(board.title):
            comparison = compare(pair.methods[first], pair.methods[second], pair.metric)
        note = _notes(board, (first, second))
        lines.append(line(board.task.name, board.variant.settings_text, pair.metric, comparison, note))
    for origin, pool in _pools(list(pairs)).items():
        if len({board.task.name for board in pool}) > 1:
            name, comparison = _pooled([pairs[board] for board in pool], first, second)
            lines.append(line(f"(all {origin})", "", name, comparison))
    table = pd.DataFrame(lines, columns=[*COMPARISON_COLUMNS, "verdict"])
    return table.astype(dict.fromkeys(COMPARISON_COLUMNS[-4:], float))


def comparison_as_text(table: pd.DataFrame) -> tuple[Table, list[str]]:
    """Return a `comparison_table` for people to read: its numbers, and a sentence for each of its rows."""
    lines = []
    sentences = []
    for line in table.itertuples():
        has_interval = pd.notna(line.p)
        difference = Estimate(line.difference, *((line.low, line.high) if has_interval else ()))
        p_value = "" if not has_interval else "<0.001" if line.p < 0.001 else f"{line.p:.3f}"
        task = f"{line.task} {line.settings}".strip()
        lines.append([task, line.metric, with_limits(difference), p_value])
        sentences.append(f"{task}: {line.verdict}.")
    heading = f"{table['a'].iloc[0]} less {table['b'].iloc[0]} (95%)"
    return Table(["task", "metric", heading, "p"], lines), sentences


def _pools(boards: Sequence[Board]) -> dict[str, list[Board]]:
    """Real and simulated tasks are never mixed, and a split that leaks is left out."""
    honest = [board for board in boards if board.rows and not (board.leaks or board.task.known_leak)]
    return {
        "real": [board for board in honest if not board.task.simulated],
        "simulated": [board for board in honest if board.task.simulated],
    }


def _scopes(boards: Sequence[Board]) -> Iterator[tuple[str, list[Board]]]:
    classified = [board for board in boards if board.task.kind == "classify"]
    kinds = {
        "table tasks": [board for board in classified if board.task.inputs == "rows"],
        "light-curve tasks": [board for board in classified if board.task.inputs in ("windows", "curves")],
    }
    for name, members in kinds.items():
        yield f"the {name}", members
    yield "the sealed tasks", [board for board in classified if board.task.sealed]
    for name, members in kinds.items():
        yield f"the sealed {name}", [board for board in members if board.task.sealed]
    for track in sorted({board.task.track for board in boards}):
        on_track = [board for board in boards if board.task.track == track]
        # No method both classifies and clusters.
        kinds_on_track = sorted({board.task.kind for board in on_track})
        for kind in kinds_on_track:
            title = f"the {track} track" + (f"'s tasks to {kind}" if len(kinds_on_track) > 1 else "")
            yield title, [board for board in on_track if board.task.kind == kind]


def _without_methods(task: TaskResults, names: Sequence[str]) -> TaskResults:
    return replace(task, methods={name: each for name, each in task.methods.items() if name not in names})


def _with_several_versions(boards: Sequence[Board]) -> list[str]:
    """The names that stand for one design of a method on one board, and for another on the next."""
    versions = defaultdict(set)
    for row in (row for board in boards for row in board.rows):
        versions[row.name].add(_version(row.entry))
    return sorted(name for name, found in versions.items() if len(found) > 1)


def _version(entry: Entry) -> str:
    """The forms that a built-in method takes for different inputs are one design."""
    own = design_digest(entry.spec)
    forms = _builtin_forms().get(entry.method, [])
    return forms[0] if own in forms else own


@cache
def _builtin_forms() -> dict[str, list[str]]:
    return {
        method.name: [design_digest(form.recorded_keys()) for form in method.forms()]
        for method in builtins(MethodSpec)
    }


def _names(row: Row) -> list[str]:
    submission = row.results[0].submission
    return [row.name, *([f"{submission}/{row.entry.method}"] if submission else [])]


def _find_row(board: Board, name: str) -> Row | None:
    return next((row for row in board.rows if name in _names(row)), None)


def _has_metric(pair: TaskResults) -> bool:
    return all(pair.metric in method.overall for method in pair.methods.values())


def _notes(board: Board, names: Sequence[str]) -> str:
    rows = [row for name in names if (row := _find_row(board, name))]
    notes = ["simulated" if board.task.simulated else "", board.task.caveat]
    notes.append("a random split, which leaks" if board.leaks else "")
    notes.append("nothing beats chance" if board.nothing_beats_chance else "")
    if single := [row.name for row in rows if len(row.results) == 1 and not row.is_deterministic]:
        notes.append(f"{single[0]} has one seed" if len(single) == 1 else "each has one seed")
    notes += [f"{row.name} needs more seeds" for row in rows if row.needs_more_seeds]
    return f" ({'; '.join(filter(None, notes))})" if any(notes) else ""


def _pooled(pairs: Sequence[TaskResults], first: str, second: str) -> tuple[str, Comparison]:
    """The name of what is compared across tasks, and the comparison."""
    lead = compare_across(pairs, first, second)
    metrics = {pair.metric for pair in pairs}
    if len(metrics) > 1:
        return "primary metrics", lead
    (metric,) = metrics
    method = pairs[0].methods[first]
    name = metric if method.range_of(metric) == (0, 1) else f"{metric}, relative"
    if method.scorer.is_loss(metric):
        return name, Comparison(-lead.value, lead.variance, is_loss=True)
    return name, lead
