"""The one error that is the caller's to fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A wrong call or bad input. The message names the cause and the remedy."""


class TooShortError(InputError):
    """The file is valid, but too short for one window. Among several files, it is left out and named."""


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Prefix any `InputError` in the block with `source`, the file or argument that it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(str(error) if str(source) in str(error) else f"{source}: {error}") from None


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the one of `known` nearest to `name`, or else lists them all."""
    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[close[0]]}'?"
    return f"Choose from: {', '.join(by_folded.values())}." if by_folded else "There are none."


def describe_error(error: BaseException) -> str:
    """Return `error` as one line for a user, with a remedy where one is known."""
    message = " ".join(str(error).split())
    if "contains NaN" in message:
        message = f'{message.partition(". ")[0]}. To fill gaps, add preprocess = "impute" to the method.'
    return message if isinstance(error, InputError) else f"{type(error).__name__}: {message}"
