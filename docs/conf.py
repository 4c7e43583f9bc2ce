"""Builds this folder as a site: `sphinx-build docs build/site`."""

import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

project = html_title = "s2s"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
default_role = "code"  # docstrings quote code as Markdown does
myst_heading_anchors = 4
autodoc_typehints = "none"
autodoc_preserve_defaults = True

FIRST = ["installing", "tutorial", "examples", "coming-from", "language"]
LAST = ["performance", "architecture", "api"]


def add_navigation(app, name, source):
    """Every page of this folder goes in the side bar, so the pages themselves stay plain Markdown."""
    if name == "index":
        pages = sorted(page.stem for page in HERE.glob("*.md") if page.stem != name)
        order = [*FIRST, *(page for page in pages if page not in FIRST + LAST), *LAST]
        source[0] += "\n```{toctree}\n:maxdepth: 1\n\n" + "\n".join(p for p in order if p in pages) + "\n```\n"


def setup(app):
    app.connect("source-read", add_navigation)
