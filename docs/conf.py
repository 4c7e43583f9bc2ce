"""Builds this folder as a site: `sphinx-build docs build/site`."""

import re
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


def add_navigation(app, name, source):
    """The side bar lists the pages as the index links to them, then any others, so the index stays plain Markdown."""
    if name == "index":
        linked = re.findall(r"\]\(([\w-]+)\.md\)", source[0])
        pages = dict.fromkeys([*linked, *sorted(page.stem for page in HERE.glob("*.md") if page.stem != name)])
        source[0] += "\n```{toctree}\n:hidden:\n\n" + "\n".join(pages) + "\n```\n"


def setup(app):
    app.connect("source-read", add_navigation)
