"""Progress on standard error: a bar on a terminal, and plain lines in a log."""

import logging
import time
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

logger = logging.getLogger(__name__)


_SHOW_INTERVAL_S = 0.5


class ProgressDisplay:
    """Counts steps of several kinds. Each kind's own pace gives its share of the time left."""

    def __init__(self, noun: str, kinds: Iterable[str], at_once: int = 1) -> None:
        self._left = Counter(kinds)
        self._done: Counter[str] = Counter()
        self._seconds: dict[str, float] = dict.fromkeys(self._left, 0.0)
        self._noun = noun
        self._total = self._left.total()
        self._at_once = at_once
        self._count = 0
        self._last_shown = 0.0
        console = Console(stderr=True)
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            noun,
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
        )
        has_bar = console.is_terminal and logger.isEnabledFor(logging.INFO)
        self._bar = Progress(*columns, console=console, transient=True, disable=not has_bar)
        self._bar_task = self._bar.add_task("", total=self._total)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, kind: str, seconds: float) -> None:
        """Count one step of this `kind`, which took so many `seconds`."""
        self._left[kind] -= 1
        self._done[kind] += 1
        self._seconds[kind] += seconds
        self._count += 1
        if self._count == self._total or time.monotonic() - self._last_shown > _SHOW_INTERVAL_S:
            self._last_shown = time.monotonic()
            left = f"about {timedelta(seconds=round(self.seconds_left()))} left"
            self._bar.update(self._bar_task, completed=self._count, description=left)
            if self._bar.disable:
                logger.info(f"{self._count}/{self._total} {self._noun}, {left}: {kind}")

    def seconds_left(self) -> float:
        """Return an estimate of the wall time that the remaining steps need."""
        usual = sum(self._seconds.values()) / self._done.total()
        work = sum(
            left * (self._seconds[kind] / self._done[kind] if self._done[kind] else usual)
            for kind, left in self._left.items()
        )
        return work / max(1, min(self._at_once, self._left.total()))
