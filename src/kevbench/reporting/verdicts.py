"""What a board, a comparison or a standing shows, in one sentence."""

from collections.abc import Sequence

from kevbench.evaluation.comparisons import Comparison
from kevbench.evaluation.intervals import Estimate
from kevbench.reporting.boards import Board, Row

_NUMBER_WORDS = ("none", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
LEAK_VERDICT = (
    "This split is random, so it leaks: the methods trained on the very groups that they were tested on. "
    "The scores do not hold for new data, and they name no winner."
)


def board_verdict(board: Board) -> str:
    """Return who is best on `board`, by how much, and whether that is better than chance and the control."""
    if not board.rows:
        return ""
    if board.leaks:
        return LEAK_VERDICT
    best = board.best
    metric = board.task.primary_metric
    power = f"can detect a difference of about {best.detectable:.2g} in {metric}" if best.detectable else ""
    if board.nothing_beats_chance:
        return "Nothing beats chance." + (f" This task {power}." if power else "")
    members = [row for row in board.rows if row.name in best.members]
    if best.lead is None:
        return f"{members[0].name} is the only method{_against_baselines(board, members)}."
    if len(members) == 1:
        lead = f"leads by {with_limits(best.lead.lead)} in {metric} over {best.ranking[1]}"
        return f"{members[0].name} {lead}{_against_baselines(board, members)}."
    sentence = f"{name_some(best.members)} cannot be told apart{_against_baselines(board, members)}"
    if unsteady := [row.name for row in members if row.needs_more_seeds]:
        return f"{sentence}; the few seeds of {name_some(unsteady)} differ too much, so run more."
    return f"{sentence}; this task {power}." if power else f"{sentence}."


def outcome(board: Board) -> str:
    """Return the verdict of `board` in two to four words, such as `one winner`."""
    if board.leader is None:
        return "no method scored"
    if board.leaks:
        return "leaks"
    if board.nothing_beats_chance:
        return "nothing beats chance"
    if board.winner:
        return "one winner"
    if all(row.is_control for row in board.starred):
        return "a control leads"
    return "no single winner" if sum(not row.is_control for row in board.rows) > 1 else "only one method"


def short_verdict(board: Board) -> str:
    """Return the `outcome` of `board`, and whether its leader beats chance, the control and the rival."""
    leader = board.leader
    if leader is None or not board.starred:
        return f"{outcome(board).capitalize()}."
    tied = len(board.starred)
    opening = f"{_in_words(tied)} methods tie" if tied > 1 else outcome(board)
    tests = {"chance": leader.beats_chance}
    if board.cheap_control:
        tests["the control"] = board.beats(leader, board.cheap_control)
    if (rival := board.outside_rival) and rival is not leader:
        # The leader was picked for its score, which only the best set allows for.
        tests["the rival"] = board.beats(leader, rival) and rival not in board.starred
    sentences = [opening.capitalize()]
    if passed := [name for name, holds in tests.items() if holds]:
        sentences.append(f"Beats {_listed(passed, 'and')}")
    if failed := [name for name, holds in tests.items() if not holds]:
        sentences.append(f"Not shown to beat {_listed(failed, 'or')}")
    return ". ".join(sentences) + "."


def comparison_verdict(first: str, second: str, comparison: Comparison) -> str:
    """Return which of two named methods their `comparison` shows to be better, if either."""
    if comparison.first_wins:
        return f"{first} beats {second}"
    if comparison.second_wins:
        return f"{second} beats {first}"
    if comparison.detectable is None:
        return "too few groups to tell"
    return f"cannot be told apart; a difference of about {comparison.detectable:.2g} would show"


def name_some(names: Sequence[str]) -> str:
    """Return two `names` in full, and more as the first and a count."""
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {_in_words(len(names) - 1)} others"


def with_limits(estimate: Estimate) -> str:
    """Return a difference as text, like `0.130 (0.070 to 0.190)`."""
    if estimate.low is None or estimate.high is None:
        return _number(estimate.value)
    return f"{_number(estimate.value)} ({_number(estimate.low)} to {_number(estimate.high)})"


def _number(value: float) -> str:
    """A limit just above zero must not read as zero."""
    return f"{value:.1g}" if 1e-12 < abs(value) < 0.001 else f"{value:z.3f}"


def _against_baselines(board: Board, members: Sequence[Row]) -> str:
    """Such as ", and all beat chance and the control brightness"."""
    counts = {}
    if any(row.chance for row in members):
        counts["chance"] = sum(row.beats_chance for row in members)
    control = board.cheap_control
    if control is not None and control not in members:
        counts[f"the control {control.name}"] = sum(bool(board.beats_control(row)) for row in members)
    if len(set(counts.values())) == 1:
        (count,) = set(counts.values())
        counts = {(" and " if count else " or ").join(counts): count}
    clauses = [f"{_who_beats(count, len(members))} {baseline}" for baseline, count in counts.items()]
    if len(clauses) < 2:
        return "".join(f", and {clause}" for clause in clauses)
    is_contrast = max(counts.values()) == len(members)
    if 0 < list(counts.values())[1] < len(members) and is_contrast:
        clauses[1] = f"only {clauses[1]}"
    return f", and {clauses[0]}{', but' if is_contrast else ' and'} {clauses[1]}"


def _who_beats(count: int, total: int) -> str:
    if total == 1:
        return "beats" if count else "does not beat"
    if count == total:
        return "both beat" if total == 2 else "all beat"
    if not count:
        return "neither beats" if total == 2 else "none of them beats"
    return f"{_in_words(count)} of them {'beat' if count > 1 else 'beats'}"


def _listed(names: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _in_words(count: int) -> str:
    return _NUMBER_WORDS[count] if count < len(_NUMBER_WORDS) else str(count)
