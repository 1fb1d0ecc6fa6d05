"""A Sphinx extension that adds the generated pages, and makes the sidebar from the lists of the index.

Hand-written pages stay plain Markdown. A comment such as `<!-- generated: marks -->` marks where one of
`_INSERTS` goes.
"""

import re
import shutil
from pathlib import Path

import reference_pages
from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx

_INSERTS = {
    "reference": reference_pages.contents,
    "marks": reference_pages.marks,
    "columns": reference_pages.columns,
    "metrics": reference_pages.metrics,
}


def setup(app: Sphinx) -> None:
    """Register the extension with `app`."""
    app.add_lexer("csv", TextLexer)
    app.connect("builder-inited", _write_reference)
    app.connect("source-read", _complete_page)


def _write_reference(app: Sphinx) -> None:
    folder = Path(app.confdir) / "reference"
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in reference_pages.pages(Path(app.srcdir)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _complete_page(app: Sphinx, page: str, source: list[str]) -> None:
    source[0] = re.sub(
        r"^<!-- generated: (\w+) -->$", lambda found: _INSERTS[found[1]](), source[0], flags=re.M
    )
    if page == app.config.root_doc:
        source[0] += _sidebar(source[0])


def _sidebar(index: str) -> str:
    """Each section of the index becomes a part, with the pages whose links open its list items."""
    parts = []
    for section in index.split("\n## ")[1:]:
        links = re.findall(r"^- \[(.+?)\]\((.+?)\)", section, re.M)
        entries = [f"{title} <{target}>" for title, target in links]
        parts.append(reference_pages.toctree(entries, caption=section.partition("\n")[0]))
    return "\n" + "\n\n".join(parts)
