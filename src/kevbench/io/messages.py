"""Progress and remarks, which go to standard error."""

from rich.console import Console


def say(message: str) -> None:
    Console(stderr=True).print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)
