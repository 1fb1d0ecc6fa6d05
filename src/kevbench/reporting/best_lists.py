"""ClassX's network: of all the classifiers of one set of samples, which to use for each class."""

from collections import defaultdict
from collections.abc import Iterator

from kevbench.reporting.sections import Section, Table, with_interval
from kevbench.reporting.standings import Board, Result, title_of
from kevbench.runner.digests import digest_of_data

_NOTE = (
    "Each is the highest lower limit of the 95% interval, so that a short, lucky list does not win. "
    "Picked after seeing the scores, so somewhat optimistic."
)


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
