import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.fixture
def simulator():
    """Its threads wait for each other by polling, so they run far sooner if Python switches often."""
    import numba

    assert numba.config.ENABLE_CUDASIM, "Numba was configured before tests/conftest.py could choose the simulator"
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")


@pytest.fixture(scope="session")
def with_numba_cuda():
    """Runs a module of the tests under numba-cuda with the simulator off, and gives the lines that it prints."""
    if find_spec("numba_cuda") is None:
        pytest.skip("numba-cuda is not installed: pip install 's2s-ad[cuda]'")

    def run(module):
        settings = {"NUMBA_ENABLE_CUDASIM": "0", "NUMBA_DISABLE_PERFORMANCE_WARNINGS": "1"}
        command, root = [sys.executable, "-m", f"tests.cuda.{module}"], Path(__file__).parents[2]
        done = subprocess.run(command, env=os.environ | settings, cwd=root, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout.splitlines()

    return run
