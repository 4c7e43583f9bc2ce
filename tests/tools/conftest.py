import importlib
import importlib.util
import itertools
import linecache
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numba
import pytest
from click.testing import CliRunner

from cli.main import main

ROOT = Path(__file__).parents[2]
PRELUDE = "import math\nimport numpy as np\nfrom numba import njit, prange\n"
_numbers = itertools.count()


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.delenv("S2S_DISABLE_JIT", raising=False)


@pytest.fixture
def folder(tmp_path, monkeypatch, compiled):
    """Of an empty compile cache."""
    from s2s.backends import cache_folder  # not before the top conftest has chosen the simulator

    monkeypatch.setenv("S2S_CACHE_DIR", str(tmp_path / "cache"))
    return cache_folder.location()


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


@pytest.fixture
def command(tmp_path, monkeypatch, interpreted):
    """Runs `s2s` in this process, in an empty folder. What it imports is forgotten after each run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "model", raising=False)  # another test may have left its own

    def run(*words):
        path, known = list(sys.path), set(sys.modules)
        linecache.checkcache()
        try:
            return CliRunner().invoke(main, list(map(str, words)), prog_name="s2s", catch_exceptions=False)
        finally:
            sys.path[:] = path
            for name in set(sys.modules) - known:
                if str(tmp_path) in str(getattr(sys.modules[name], "__spec__", "")):
                    del sys.modules[name]

    return run


@pytest.fixture
def save(tmp_path):
    def write(name, text, prelude=PRELUDE):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(prelude + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def stored(monkeypatch):
    """Imports a generated module, with its functions left as Python."""

    def load(path, jit=False):
        spec = importlib.util.spec_from_file_location(f"stored_{next(_numbers)}", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        with monkeypatch.context() as patch:
            patch.setattr(numba.config, "DISABLE_JIT", not jit)
            spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture
def python(tmp_path):
    """Runs Python in another process, and gives what it prints."""

    def run(*words, timeout=300, **env):
        env = {**os.environ, "PYTHONPATH": str(ROOT), **env}
        done = subprocess.run(
            [sys.executable, *map(str, words)], cwd=tmp_path, env=env, text=True, capture_output=True, timeout=timeout
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
