"""Settings of the manual's site, which `make docs` builds.

The source folder is the root of the repository, so that a relative link means the same here as on GitHub.
"""

import sys
from importlib.metadata import version as installed_version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = "kevbench"
copyright = "The kevbench developers"
release = installed_version("kevbench")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "kevbench_site"]

root_doc = "docs/index"
include_patterns = ["docs/**", "leaderboard*.md", "CHANGELOG.md", "CONTRIBUTING.md"]
# Naming these spares Sphinx a walk through them.
exclude_patterns = [".*", "build", "results", "submissions"]

myst_enable_extensions = ["deflist"]
myst_heading_anchors = 4
# Otherwise an option such as --seeds gets a dash that cannot be typed.
smartquotes = False

default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
# The packages of the extra `rivals`.
autodoc_mock_imports = ["aeon", "autogluon", "catboost", "chronos", "huggingface_hub", "lightgbm"]
autodoc_mock_imports += ["ruptures", "transformers"]
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_use_ivar = True
# Keeps the last character of a fitted attribute such as `classes_`.
strip_signature_backslash = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "kevbench"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_extra_path = ["_root"]
html_copy_source = False
