import gc
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numba
import pytest
from numba.core.runtime import _nrt_python, rtsys

import s2s


@pytest.fixture(params=["compiled", "twin"])
def jit(request):
    """Runs a test once compiled, and once as plain Python."""
    return numba.njit if request.param == "compiled" else lambda function: function


@pytest.fixture
def live_allocations():
    """A function that counts Numba's allocations that are not freed yet."""
    numba.njit(lambda: None)()
    enabled = _nrt_python.memsys_stats_enabled()
    _nrt_python.memsys_enable_stats()

    def count():
        gc.collect()
        stats = rtsys.get_allocation_stats()
        return stats.alloc - stats.free

    yield count
    if not enabled:
        _nrt_python.memsys_disable_stats()


@pytest.fixture
def run_script(tmp_path):
    """A function that runs source in a fresh process, with a cache of the test's own, and gives what it prints."""

    def run(source, *args, **environment):
        script, source = tmp_path / "script.py", textwrap.dedent(source)
        if not script.exists() or script.read_text() != source:
            script.write_text(source)
        root = str(Path(s2s.__file__).parents[1])
        environment = os.environ | {"PYTHONPATH": root, "NUMBA_CACHE_DIR": str(tmp_path / "cache")} | environment
        command = [sys.executable, "-W", "error::UserWarning", script, *args]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
