"""What the published pages hold, and what their opening says."""

import re
from dataclasses import replace

import pytest
from conftest import ROOT
from made_boards import made_board, made_row, made_task

from kevbench import InputError
from kevbench.reporting.across_tasks import comparison_table
from kevbench.reporting.boards import Board, ranked
from kevbench.reporting.leaderboard import Leaderboard
from kevbench.reporting.summary import parts_of, tally, task_table
from kevbench.specs.task import Variant
from kevbench.submissions.pages import END_MARKER, START_MARKER, publish, stale_files
from kevbench.submissions.ranking import public_parts

RIVAL = {"rival": {"requires": ["a-package"]}}
RANDOM = (("split", "random"),)


@pytest.fixture(scope="module")
def real():
    outcomes = {
        "won": {"tuned": 0.95, "rival": 0.75, "brightness": 0.7},
        "tied": {"tuned": 0.9, "rival": 0.89},
        "bright": {"tuned": 0.7, "rival": 0.65, "brightness": 0.95},
        "noise": {"tuned": 0.52, "rival": 0.5},
    }
    tracks = ("north", "north", "south", "south")
    return [
        made_board(made_task(name, track), accuracies, specs=RIVAL)
        for (name, accuracies), track in zip(outcomes.items(), tracks, strict=True)
    ]


@pytest.fixture(scope="module")
def shared():
    """A variant with a main entry, a paper's, and one control that came with the paper's."""
    task = made_task("shared")
    rows = [
        made_row(task, "knn", 0.8, submission="standard"),
        replace(made_row(task, "knn", 0.95, submission="papers"), name="papers/knn"),
        made_row(task, "majority", None, submission="papers"),
    ]
    return Board(Variant("shared"), task, ranked(rows))


@pytest.fixture(scope="module")
def simulated():
    return made_board(made_task("toy-sim", simulated=True), {"tuned": 0.9})


def test_the_opening_counts_only_the_real_boards_that_do_not_leak(real, simulated):
    leaking = made_board(made_task("won"), {"tuned": 1.0}, RANDOM)
    assert tally(parts_of([simulated, leaking, *real])[0]) == (
        "Of 4 real boards, the best method beats chance on 3 and its control on 2, and 1 names one winner. "
        "Of the beaten controls, 1 is a constant guess."
    )


def test_the_summary_gives_the_best_method_the_best_rival_and_what_is_shown(real):
    lines = {line[0]: line[1:] for line in task_table(parts_of(real)[0]).rows}
    assert [text.split(" (")[0] for text in lines["won"][:3]] == ["accuracy", "tuned: 0.950", "rival: 0.750"]
    assert {task: line[-1] for task, line in lines.items()} == {
        "won": "One winner. Beats chance, the control and the rival.",
        "tied": "Two methods tie. Beats chance. Not shown to beat the rival.",
        "bright": "A control leads. Beats chance. Not shown to beat the control or the rival.",
        "noise": "Nothing beats chance.",
    }


def test_a_rival_that_ties_is_not_said_to_be_beaten():
    others = {f"other{number}": 0.8 for number in range(6)}
    board = made_board(made_task("close"), {"tuned": 0.9, "rival": 0.83, **others}, specs=RIVAL)
    assert board.beats(board.leader, board.outside_rival)
    assert board.outside_rival in board.starred
    assert task_table(parts_of([board])[0]).rows[0][-1].endswith("Not shown to beat the rival.")


def test_a_standing_says_where_its_leader_was_developed():
    specs = {"tuned": {"developed_on": ["first"]}}
    scores = {"tuned": 0.95, "knn": 0.7}
    boards = [made_board(made_task(name), scores, specs=specs) for name in ("first", "second")]
    assert parts_of(boards)[0].standings[0].verdict == "tuned (developed on 1 of the 2 tasks) leads"


def test_a_task_that_is_known_to_leak_has_a_board_but_counts_in_no_summary(real, tmp_path):
    flattering = made_board(made_task("flattering", "north", known_leak=True), {"tuned": 1.0, "rival": 0.6})
    (tmp_path / "README.md").write_text(f"{START_MARKER}\n{END_MARKER}\n")
    publish(stale_files([*real, flattering], tmp_path))
    page = (tmp_path / "leaderboard.md").read_text()
    readme = (tmp_path / "README.md").read_text()
    assert "### flattering" in page
    assert "The count leaves out flattering" in page
    assert "averaged over tied, won." in page
    assert "Of 4 real boards" in page
    assert "Of 4 real boards" in readme
    assert "flattering" not in readme


def test_a_method_with_only_controls_against_it_is_no_winner(simulated):
    assert task_table(parts_of([simulated])[0]).rows[0][-1] == "Only one method. Beats chance."


def test_a_random_split_says_that_it_leaks_and_stars_nothing_in_any_format():
    boards = [made_board(made_task("objects"), {"forest": 1.0}, RANDOM)]
    for text in (Leaderboard(boards).markdown(), Leaderboard(boards).latex().replace("table*", "")):
        assert "so it leaks" in text
        assert "*" not in text
        assert "beats chance" not in text
    assert "leaks" in comparison_table(boards, "forest", "majority", None)["verdict"].item()


def test_a_papers_entry_has_a_board_of_its_own_with_the_same_control(shared):
    main, papers = (part.boards[0] for part in public_parts([shared]))
    assert [row.name for row in main.rows] == ["knn", "majority"]
    assert [row.name for row in papers.rows] == ["papers/knn", "majority"]
    assert [row.name for row in main.starred] == ["knn"]
    difference = comparison_table([main, papers], "papers/knn", "knn", None)["difference"].item()
    assert difference == pytest.approx(0.15)
    assert len(Leaderboard([main, papers]).scores.query("metric == 'accuracy'")) == 3


def test_each_kind_of_board_has_its_page_and_the_front_opens_with_the_verdicts(
    real, shared, simulated, tmp_path
):
    publish(stale_files([*real, shared, simulated], tmp_path))
    pages = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert {name for name, text in pages.items() if "papers/knn" in text} == {"leaderboard-papers.md"}
    assert {name for name, text in pages.items() if "toy-sim" in text} == {"leaderboard-simulated.md"}
    opening = pages["leaderboard.md"].partition("## Task by task")[0]
    assert len(opening.splitlines()) < 25
    assert "| tuned wins won. No single winner on tied; tuned has the best score. |" in opening
    assert "| A control leads on bright. Nothing beats chance on noise. |" in opening
    assert "Of 5 real boards" in opening


def test_every_page_is_checked_and_one_without_boards_goes(real, simulated, tmp_path):
    publish(stale_files([*real, simulated], tmp_path))
    assert not stale_files([*real, simulated], tmp_path)
    page = tmp_path / "leaderboard-simulated.md"
    page.write_text(page.read_text().replace("0.900", "0.990"))
    assert list(stale_files([*real, simulated], tmp_path)) == [page]

    (tmp_path / "leaderboard-papers.md").write_text("My own notes")
    (tmp_path / "README.md").write_text("No markers here")
    publish(stale_files(real, tmp_path))
    assert not page.exists()
    assert (tmp_path / "leaderboard-papers.md").read_text() == "My own notes"
    assert (tmp_path / "README.md").read_text() == "No markers here"


@pytest.mark.parametrize(
    "markers", [[START_MARKER], [END_MARKER, START_MARKER], [START_MARKER, END_MARKER] * 2]
)
def test_a_readme_with_broken_markers_is_refused(markers, simulated, tmp_path):
    (tmp_path / "README.md").write_text("\nMy text\n".join(markers))
    with pytest.raises(InputError, match="once after it"):
        stale_files([simulated], tmp_path)


@pytest.mark.parametrize("name", ["leaderboard.md", "leaderboard-simulated.md", "leaderboard-papers.md"])
def test_the_links_of_the_published_pages_lead_somewhere(name):
    text = (ROOT / name).read_text()
    headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
    anchors = {"#" + re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}
    links = re.findall(r"\]\(([^)]+)\)", text)
    assert links
    assert [link for link in links if link not in anchors and not (ROOT / link).is_file()] == []
