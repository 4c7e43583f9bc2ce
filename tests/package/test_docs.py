"""The code in the manual runs, and the manual builds.

The `python` blocks of a page run as one script, in an empty folder. A block marked `py` is a sketch, and only has to
parse. A page may hide what its blocks need in a comment that begins `<!-- setup`.
"""

import ast
import contextlib
import importlib.util
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import s2s
from tests.interop.launch import mpiexec, on_ranks

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONAL = {"torch", "jax", "mpi4py", "matplotlib", "choclo", "pandas", "cupy"}


def script_of(page):
    """The page with all else blanked out, so that a traceback has its line numbers."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in re.finditer(r"^```python\n(.*?)^```|^<!-- setup\n(.*?)^-->", text, re.M | re.S):
        script += "\n" * (text.count("\n", 0, block.start()) + 1 - script.count("\n")) + (block[1] or block[2])
    return script


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    script = tmp_path / f"{page.stem.replace('-', '_')}_page.py"
    script.write_text(text := script_of(page), encoding="utf-8")
    needed = OPTIONAL.intersection(re.findall(r"^(?:import|from) (\w+)", text, re.M))
    if not all(map(importlib.util.find_spec, needed)) or ("mpi4py" in needed and not mpiexec()):
        pytest.skip(f"needs {', '.join(needed)}")
    if "mpi4py" in needed:
        on_ranks(2, str(script))
    elif re.search(r"^from numba import .*cuda", text, re.M):
        environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": str(ROOT)}
        subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, timeout=600, check=True)
    else:
        monkeypatch.syspath_prepend(tmp_path)
        try:
            with contextlib.chdir(tmp_path):
                runpy.run_path(str(script), run_name="__main__")
        finally:  # other tests use the names of the modules that a page writes
            written = {path.stem for path in tmp_path.iterdir()}
            for name in list(sys.modules):
                if name.removeprefix("s2s.derived.").partition(".")[0] in written:
                    del sys.modules[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_sketches_parse_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for sketch in re.findall(r"^```py\n(.*?)^```", text, re.M | re.S):
        ast.parse(sketch)
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", text, flags=re.M | re.S)
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", prose) if not (page.parent / link).exists()] == []


def test_the_reference_lists_the_public_names():
    assert sorted(re.findall(r":: s2s\.(\w+)", (ROOT / "docs" / "api.md").read_text())) == sorted(s2s.__all__)
    assert [name for name in s2s.__all__ if not getattr(s2s, name).__doc__] == []


@pytest.mark.slow
def test_the_site_builds_without_a_warning(tmp_path):
    if not all(map(importlib.util.find_spec, ("furo", "myst_parser"))):
        pytest.skip("needs the extra `docs`")
    command = [sys.executable, "-m", "sphinx", "--fail-on-warning", "--quiet", ROOT / "docs", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert {page.stem for page in PAGES[1:]} <= {page.stem for page in tmp_path.glob("*.html")}
    assert "as a differentiable function of PyTorch" in (tmp_path / "api.html").read_text(encoding="utf-8")
