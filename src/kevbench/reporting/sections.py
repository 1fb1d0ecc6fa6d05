"""Lays a board out as plain text cells, for the terminal, Markdown, HTML and LaTeX alike."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from kevbench.evaluation.intervals import Estimate
from kevbench.reporting.standings import Board, Result, title_of
from kevbench.store.digests import digest_of_data
from kevbench.store.records import Entry

_NOTE = (
    "Each is the highest lower limit of the 95% interval, so that a short, lucky list does not win. "
    "Picked after seeing the scores, so somewhat optimistic."
)


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    dispensable: tuple[str, ...] = ()
    """Columns to leave out, first to last, on a narrow terminal."""

    is_prose: bool = False

    def without(self, names: Collection[str]) -> "Table":
        kept = [place for place, name in enumerate(self.header) if name not in names]
        header, *rows = ([row[place] for place in kept] for row in (self.header, *self.rows))
        return replace(self, header=header, rows=rows)

    def fitted(self, width: int) -> "Table":
        table = self
        for name in self.dispensable:
            if (
                sum(max(map(len, column)) + 2 for column in zip(table.header, *table.rows, strict=True)) - 2
                > width
            ):
                table = table.without([name])
        return table


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[Table]
    notes: list[str]
    level: int = 2


def section(board: Board) -> Section:
    tables = [_ranking(board)]
    if board.tied is None:
        tables.append(_by_group(board))
    return Section(board.title, tables, [*_verdict(board), *_problems(board)])


def _ranking(board: Board) -> Table:
    primary = board.task.primary_metric
    shown = (m for result in board.results for m in result.scorer.headline if m in result.estimates)
    others = [metric for metric in dict.fromkeys(shown) if metric != primary]
    rows = [
        {
            "method": _name(result.entry) + (" *" if result.entry.method in (board.tied or ()) else ""),
            f"{primary} (95%)": with_interval(result.estimates[primary]),
            **{m: f"{result.estimates[m].value:.3f}" if m in result.estimates else "" for m in others},
            "trials": str(result.entry.trials) if result.cells else "",
            "tune s": _seconds(result, "tune_s") if result.entry.trials else "",
            "run s": _seconds(result, "fit_s", "predict_s"),
            "GPU s": _seconds(result, "gpu_fit_s", "gpu_predict_s"),
            "device": result.device,
            "by": result.submission,
            "checked": result.checked,
        }
        for result in board.results
    ]
    for status, entries in (("FAILED", board.failed), ("outdated", board.outdated)):
        rows += [{"method": _name(entry), f"{primary} (95%)": status} for entry in entries]
    header = [name for name in rows[0] if any(row.get(name) for row in rows)]
    cells = [[row.get(name, "") for name in header] for row in rows]
    return Table(
        header,
        cells,
        ("by", "tune s", *(m for m in reversed(others) if m != "f1"), "device", "trials", "checked"),
    )


def _by_group(board: Board) -> Table:
    primary, groups = board.task.primary_metric, board.results[0].scorer.group_names

    def row(result: Result) -> list[str]:
        scores = result.uncertainty.by_group()
        return [result.entry.method, *(f"{scores[group][primary]:.3f}" for group in groups)]

    return Table([f"{primary} by group", *groups], [row(result) for result in board.results])


def _verdict(board: Board) -> list[str]:
    if not board.results:
        return []
    groups = board.results[0].scorer.group_count
    if board.tied is None:
        basis = f"With only {groups} groups these are t intervals, and no winner is declared."
    else:
        basis = f"* is the best, or statistically tied with it (paired bootstrap of {groups} groups)."
    if not (hardware := " + ".join(sorted({result.hardware for result in board.results if result.cells}))):
        return [basis]
    return [basis, f"Times are for one fold on one thread; run is fit plus predict. Hardware: {hardware}."]


def _problems(board: Board) -> list[str]:
    notes = []
    for entry in board.failed:
        folds = len(entry.cells) + len(entry.failures)
        for reason, count in Counter(failure.reason for failure in entry.failures).items():
            notes.append(f"{entry.method} failed in {count} of {folds} folds: {reason}")
    for result in board.results:
        trials = [trial for cell in result.cells for trial in cell.trials]
        if errors := [trial.error for trial in trials if trial.state == "failed"]:
            notes.append(
                f"{result.entry.method} lost {len(errors)} of {len(trials)} trials, the first to {errors[0]}"
            )
    return notes + [
        f"{entry.method} ran on another version of this task. Run it again." for entry in board.outdated
    ]


def _name(entry: Entry) -> str:
    facts = {
        "control": entry.is_control,
        "K given": entry.count_given,
        "paper's": entry.task.track in entry.spec.get("from_paper", ()),
        "developed on this task": entry.task.name in entry.spec.get("developed_on", ()),
    }
    marks = [mark for mark, holds in facts.items() if holds]
    return f"{entry.method} ({', '.join(marks)})" if marks else entry.method


def with_interval(estimate: Estimate) -> str:
    interval = "" if estimate.low is None else f" ({estimate.low:.3f}-{estimate.high:.3f})"
    return f"{estimate.value:.3f}{interval}"


def _seconds(result: Result, *costs: str) -> str:
    if not result.costs.keys() >= set(costs):
        return ""
    seconds = sum(result.costs[name] for name in costs)
    return f"{seconds:.2f}" if seconds < 10 else f"{seconds:.0f}"


def best_list_sections(boards: list[Board]) -> Iterator[Section]:
    """One for each task that was run with several settings on the same samples and folds."""
    comparable: dict[tuple[str, str], list[Board]] = defaultdict(list)
    for board in boards:
        if any(_classes(result) for result in board.results):
            samples = board.results[0].scorer.truth[["id", "label", "fold"]]
            comparable[board.task.name, digest_of_data(samples)].append(board)
    for network in comparable.values():
        if len(network) > 1:
            yield _section(network)


def _classes(result: Result) -> list[str]:
    return [
        metric.partition("/")[2] for metric in result.scorer.overall if metric.startswith("completeness/")
    ]


def _section(network: list[Board]) -> Section:
    shared = set.intersection(*(set(board.settings_text.split(",")) for board in network))
    results = [result for board in network for result in board.results if not result.entry.is_control]
    varied = sorted(
        {
            key
            for r in results
            for key, value in r.entry.settings.items()
            if value != results[0].entry.settings.get(key)
        }
    )

    def best(metric: str) -> list[str]:
        result = max(
            results, key=lambda result: (result.estimates[metric].low or 0, result.estimates[metric].value)
        )
        settings = ",".join(f"{key}={result.entry.settings.get(key)}" for key in varied)
        return [f"{result.entry.method} {settings}", with_interval(result.estimates[metric])]

    classes = _classes(results[0]) if results else []
    rows = [[name, *best(f"completeness/{name}"), *best(f"reliability/{name}")] for name in classes]
    header = ["class", "most complete", "completeness", "most reliable", "reliability"]
    title = title_of(network[0].task, ",".join(sorted(shared)))
    return Section(f"Best candidate lists on {title}", [Table(header, rows)], [_NOTE])
