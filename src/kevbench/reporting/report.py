"""One HTML file that holds everything it shows."""

import base64
import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from kevbench.reporting.boards import Board
from kevbench.reporting.figures import leak_figure, leak_table, split_comparisons, time_figure
from kevbench.reporting.leaderboard import Leaderboard

Card = Sequence[tuple[str, str]]


class Image(NamedTuple):
    """A figure as a data URL, with its caption."""

    caption: str
    source: str


def html(leaderboard: Leaderboard, cards: Mapping[str, Card]) -> str:
    """Return the report of `leaderboard` as one page, with the data `cards` of its tasks by name."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("kevbench.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    # Each task's first board has its figures; a sweep would repeat them many times.
    firsts = {board.task.name: board for board in reversed(leaderboard.boards) if board.rows}
    compared = list(split_comparisons(leaderboard.boards))
    script = pages.get_template("sorting.js").render()
    return pages.get_template("report.html").render(
        sections=leaderboard.sections(),
        images={board.title: list(_images(board)) for board in firsts.values()},
        leak_table=leak_table(compared) if compared else None,
        leak_image=_image("Grouped and random splits", leak_figure(compared)) if compared else None,
        cards=cards,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _images(board: Board) -> Iterator[Image]:
    if figure := time_figure(board):
        yield _image(f"Score against time on {board.title}", figure)
    best = next((row for row in board.rows if not row.is_control), board.rows[0])
    title = f"{best.name} on {board.title}"
    for name, artifact in best.scorer.artifacts(title).items():
        if isinstance(artifact, Figure):
            yield _image(f"{name.partition('.')[0]}: {title}", artifact)


def _image(caption: str, figure: Figure) -> Image:
    figure.savefig(file := io.BytesIO(), format="png", metadata={"Software": None})
    return Image(caption, f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}")
