import importlib
import itertools
import sys
import textwrap

import pytest

PRELUDE = "import math\nimport numpy as np\nfrom numba import njit, prange\n"
_numbers = itertools.count()


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.delenv("S2S_DISABLE_JIT", raising=False)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Saves source as a module and imports it. Its first line is line 4 of the file."""
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def load(text, name=None):
        names.append(name or f"model_{next(_numbers)}")
        (tmp_path / f"{names[-1]}.py").write_text(PRELUDE + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        importlib.invalidate_caches()
        return importlib.import_module(names[-1])

    yield load
    for name in names:
        sys.modules.pop(name, None)
