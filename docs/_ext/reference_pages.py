"""The text of the generated reference: commands, API, catalogue and the terms of a board."""

import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from string import punctuation

import typer
from myst_parser.slugs import github_slugify
from typer.cli import get_docs_for_click

import kevbench
from kevbench.cli.app import app
from kevbench.protocol.contract import ClassifierProtocol, ClustererProtocol
from kevbench.reporting.glossary import COLUMNS, MARKS, descriptions_of
from kevbench.specs.base import Spec
from kevbench.specs.catalogue import builtins
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

_BOARD_PAGES = ("leaderboard.md", "leaderboard-simulated.md")
# scikit-learn adds these to each estimator.
_ROUTING_METHODS = ", ".join(f"set_{name}_request" for name in ("fit", "predict", "predict_proba", "score"))
_LITERAL = str.maketrans({mark: f"\\{mark}" for mark in punctuation})


def contents() -> str:
    """Return the index's list of the generated pages."""
    return (
        "- [Commands](reference/commands.md): every command and option.\n"
        "- [Python API](reference/api.rst): the same work from a script or a notebook.\n"
        "- [Estimators](reference/estimators.rst): the classes behind the built-in methods.\n"
        "- [Tasks](reference/tasks.md): a data card for each built-in task.\n"
        "- [Methods](reference/methods.md): a card for each built-in method, with how it was developed.\n"
        "- [Experiments](reference/experiments.md): the built-in sets of tasks and methods."
    )


def pages(root: Path) -> Iterator[tuple[str, str]]:
    """Yield the file name and the text of each generated page. `root` holds the leaderboard's pages."""
    command = typer.main.get_command(app)
    context = typer.Context(command)
    yield "commands.md", get_docs_for_click(obj=command, ctx=context, name="kevbench", title="Commands")
    yield "api.rst", _api()
    yield "estimators.rst", _estimators()
    tasks = builtins(TaskSpec)
    methods = builtins(MethodSpec)
    experiments = builtins(ExperimentSpec)
    yield "tasks.md", _overview(tasks, data=[_data_of(task) for task in tasks])
    yield "methods.md", _overview(methods, kind=[method.kind for method in methods])
    yield "experiments.md", _overview(experiments)
    for spec in (*tasks, *methods, *experiments):
        yield f"{spec.noun}s/{spec.name}.md", _card(spec, root)


def marks() -> str:
    """Return the definitions of the marks after a method's name."""
    return _definitions(MARKS.items())


def columns() -> str:
    """Return the definitions of a board's columns."""
    return _definitions(COLUMNS.items())


def metrics() -> str:
    """Return the definitions of the built-in tasks' metrics. A less usual meaning names its tasks."""
    tasks_by_meaning: dict[str, dict[str, list[str]]] = {}
    for task in builtins(TaskSpec):
        for metric, meaning in descriptions_of(pkgutil.resolve_name(task.scorer)).items():
            if not metric.endswith(".png"):
                tasks_by_meaning.setdefault(metric, {}).setdefault(meaning, []).append(task.name)
    terms = []
    for metric, tasks in sorted(tasks_by_meaning.items()):
        usual, *others = sorted(tasks, key=lambda meaning: -len(tasks[meaning]))
        exceptions = [f"On {', '.join(tasks[meaning])}: {meaning}" for meaning in others]
        terms.append((metric, "\n".join([usual, *exceptions])))
    return _definitions(terms)


def toctree(entries: Iterable[str], caption: str = "") -> str:
    """Return the MyST that puts the pages `entries` in the sidebar, under `caption` if there is one."""
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["```{toctree}", *options, "", *entries, "```"])


def _api() -> str:
    public = {f"kevbench.{name}": getattr(kevbench, name) for name in kevbench.__all__}
    functions = {path: each for path, each in public.items() if inspect.isfunction(each)}
    returned = {inspect.signature(function).return_annotation for function in functions.values()}
    results = [each for each in returned - set(public.values()) if each.__module__.startswith("kevbench.")]
    sections = {
        "Functions": functions,
        "Classes": [path for path in public if path not in functions],
        "What the functions return": sorted(map(_path_of, results)),
        "What a method must offer": map(_path_of, [ClassifierProtocol, ClustererProtocol]),
    }
    preface = "Each command has a function that does the same. The examples follow ``import kevbench``."
    return _autodoc_page("Python API", preface, sections)


def _estimators() -> str:
    forms = [form for method in builtins(MethodSpec) for form in method.forms()]
    ours = [form for form in forms if form.estimator.startswith("kevbench.")]
    sections = {
        "Classifiers": sorted({form.estimator for form in ours if form.kind == "classify"}),
        "Clusterers": sorted({form.estimator for form in ours if form.kind == "cluster"}),
    }
    preface = (
        "These are kevbench's own estimators, in scikit-learn's style. Each :doc:`method's card <methods>` "
        "names its estimator, and gives the parameters that are tuned."
    )
    return _autodoc_page("Estimators", preface, sections)


def _autodoc_page(title: str, preface: str, sections: Mapping[str, Iterable[str]]) -> str:
    blocks = [f"{title}\n{'=' * len(title)}", preface]
    for heading, paths in sections.items():
        blocks.append(f"{heading}\n{'-' * len(heading)}")
        for path in paths:
            is_function = path.rpartition(".")[2].islower()
            members = f"\n   :members:\n   :exclude-members: {_ROUTING_METHODS}"
            blocks.append(f".. autofunction:: {path}" if is_function else f".. autoclass:: {path}{members}")
    return "\n\n".join(blocks) + "\n"


def _path_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _data_of(task: TaskSpec) -> str:
    if task.simulated:
        return "simulated"
    return "real, sealed" if task.sealed else "real"


def _overview(specs: Sequence[Spec], **facts: list[str]) -> str:
    """A table that leads to the cards of `specs`, with a column for each of `facts`."""
    noun = specs[0].noun
    links = [f"[{spec.name}]({noun}s/{spec.name}.md)" for spec in specs]
    cells = {noun: links, **facts, "about": [_literal(spec.description) for spec in specs]}
    rows = [list(cells), ["---"] * len(cells), *zip(*cells.values(), strict=True)]
    table = [f"| {' | '.join(row)} |" for row in rows]
    preface = f"These {len(specs)} {noun}s are built in. `kevbench show NAME` prints the same cards."
    cards = toctree(f"{noun}s/{spec.name}" for spec in specs)
    return "\n\n".join([f"# {noun.capitalize()}s", preface, "\n".join(table), cards]) + "\n"


def _card(spec: Spec, root: Path) -> str:
    lines = [line for line in kevbench.show(spec.name) if line[0] not in (spec.noun, "about")]
    # Each part of an experiment starts with its tasks, and gets a rule above it.
    facts = re.sub(r"^(?=tasks$)", "---\n\n", _definitions(lines), flags=re.M)
    blocks = [f"# {spec.name}", _literal(spec.description), _board_link(spec, root), facts]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _board_link(spec: Spec, root: Path) -> str:
    for page in _BOARD_PAGES:
        text = (root / page).read_text(encoding="utf-8")
        if board := re.search(rf"^#+ ({re.escape(spec.name)}(?: \(.*)?)$", text, re.M):
            return f"Its scores are on [the leaderboard](/{page}#{github_slugify(board[1])})."
    return ""


def _definitions(terms: Iterable[tuple[str, str]]) -> str:
    """Each line of a text becomes a paragraph, or stays a list item. Repeated terms are joined."""
    blocks = []
    for term, repeats in groupby(terms, lambda pair: pair[0].strip()):
        lines = [line for _, text in repeats for line in text.splitlines()]
        parts = [f"- {_literal(line[2:])}" if line.startswith("- ") else _literal(line) for line in lines]
        blocks.append(f"{_literal(term)}\n: " + "\n\n  ".join(parts))
    return "\n\n".join(blocks)


def _literal(text: str) -> str:
    return text.translate(_LITERAL)
