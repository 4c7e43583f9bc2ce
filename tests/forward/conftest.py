import numpy as np
import pytest


@pytest.fixture(autouse=True)
def interpreted(request, monkeypatch):
    """Generated code runs as Python, except in the slow tests."""
    monkeypatch.setenv("S2S_DISABLE_JIT", "0" if request.node.get_closest_marker("slow") else "1")


@pytest.fixture
def rng():
    return np.random.default_rng(8)
