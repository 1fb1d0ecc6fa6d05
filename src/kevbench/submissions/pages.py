"""The files that publish the leaderboard: its pages, and the summary in the README."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from kevbench.errors import InputError
from kevbench.io.atomic import write_bytes
from kevbench.reporting.boards import Board
from kevbench.reporting.markdown import markdown_page, markdown_table
from kevbench.reporting.summary import Part, tally, task_table
from kevbench.submissions.ranking import key_section, part_sections, public_parts

logger = logging.getLogger(__name__)

FRONT_PAGE = "leaderboard.md"
README = "README.md"
START_MARKER = "<!-- leaderboard:start -->"
END_MARKER = "<!-- leaderboard:end -->"
_OTHER_PAGES = {"simulated": "leaderboard-simulated.md", "papers": "leaderboard-papers.md"}
_GENERATED = "Generated from the submissions by `kevbench verify`. Do not edit it."


def stale_files(boards: Sequence[Board], folder: Path) -> dict[Path, bytes | None]:
    """Return each published file in `folder` that is not as `boards` give it, with its right content.

    The content is None for a generated page that has no board left.
    """
    parts = public_parts(boards)
    # The first part is the real one, unless there are no real boards.
    pages = {_OTHER_PAGES[part.kind] if place else FRONT_PAGE: part for place, part in enumerate(parts)}
    wanted: dict[Path, bytes | None] = {folder / name: _page(name, pages).encode() for name in pages}
    for path in (folder / name for name in _OTHER_PAGES.values() if name not in pages):
        if _GENERATED.encode() in (_content(path) or b""):
            wanted[path] = None
    if readme := _content(folder / README):
        wanted[folder / README] = _with_summary(readme, parts[0])
    return {path: content for path, content in wanted.items() if content != _content(path)}


def publish(files: dict[Path, bytes | None]) -> None:
    """Write these `files`, and remove those whose content is None."""
    for path, content in files.items():
        if content is None:
            path.unlink()
            logger.info(f"Removed {path}, which has no board left.")
        else:
            write_bytes(path.resolve(), content)
            logger.info(f"Wrote {path}")


def _page(name: str, pages: dict[str, Part]) -> str:
    part = pages[name]
    title = "Leaderboard" if name == FRONT_PAGE else f"Leaderboard: {part.title.lower()}"
    links = [f"[{other.title.lower()}]({file})" for file, other in pages.items() if file != name]
    preface = _GENERATED + (f" Other pages have {' and '.join(links)}." if links else "")
    return markdown_page(title, [*part_sections(part), key_section(part.boards)], preface)


def _with_summary(readme: bytes, part: Part) -> bytes:
    """Only the lines between the markers change, and a README without markers stays as it is."""
    starts, ends = (
        list(re.finditer(rb"^%s[ \t]*(\r?\n|\Z)" % marker.encode(), readme, re.MULTILINE))
        for marker in (START_MARKER, END_MARKER)
    )
    if not starts and not ends:
        return readme
    if (len(starts), len(ends)) != (1, 1) or starts[0].start() > ends[0].start():
        raise InputError(
            f"{README} must have the line {START_MARKER} once, and {END_MARKER} once after it. "
            "Mend them, or remove both."
        )
    honest = part.without_known_leaks()
    paragraphs = [tally(honest), markdown_table(task_table(honest), FRONT_PAGE)]
    summary = "".join(f"\n{each}\n" for each in paragraphs if each).encode() + b"\n"
    newline = starts[0][1]
    return readme[: starts[0].end()] + summary.replace(b"\n", newline) + readme[ends[0].start() :]


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
