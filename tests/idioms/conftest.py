import os

import pytest


@pytest.fixture(autouse=True)
def interpret_generated_code(request, monkeypatch):
    """Only a test marked `compiled` waits for Numba, unless S2S_TEST_COMPILED=1 asks for all of them."""
    compiled = request.node.get_closest_marker("compiled") or os.environ.get("S2S_TEST_COMPILED")
    monkeypatch.setenv("S2S_DISABLE_JIT", "0" if compiled else "1")


def pytest_configure(config):
    config.addinivalue_line("markers", "compiled: runs the generated code as machine code")
