import gc
import os
import signal
import sys
import tempfile

import pytest


def pytest_configure(config):
    """Tests never touch the user's compile cache. Theirs lasts until `pytest --cache-clear`."""
    if config.option.markexpr != "gpu":  # Numba reads this once, so one process has the simulator or a GPU, never both
        os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
        if numba := sys.modules.get("numba"):  # the conftest of a folder on the command line has loaded already
            numba.config.reload_config()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background would ignore Ctrl-C
    gc.set_threshold(20_000)  # compiling makes many objects that stay
    if hasattr(config, "cache"):
        os.environ["S2S_CACHE_DIR"] = str(config.cache.mkdir("s2s"))
    else:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["S2S_CACHE_DIR"] = folder.name


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from tests.benchmarks.gpu import obstacle  # it imports Numba, which must not come before `pytest_configure`

        if reason := obstacle():
            pytest.skip(reason)
    gc.collect()  # Numba keeps all that it has compiled, and the collector would spend a tenth of the time on it
    gc.freeze()


@pytest.fixture
def interpreted(monkeypatch):
    """Generated code runs as Python, which spares the time to compile it."""
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")
