"""The one error that is the caller's to fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A wrong call or bad input. The message names the cause and the remedy."""


class TooShortError(InputError):
    """A sound file that holds too little. Among several files, it is left out and named."""


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Says which file or argument an error is about, unless it does already."""
    try:
        yield
    except InputError as error:
        raise type(error)(str(error) if str(source) in str(error) else f"{source}: {error}") from None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence offering the known name nearest to `name`, or all of them."""
    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[close[0]]}'?"
    return f"Choose from: {', '.join(by_folded.values())}." if by_folded else "There are none."
