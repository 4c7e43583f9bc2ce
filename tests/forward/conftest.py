import numpy as np
import pytest


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """Generated code runs as Python, unless a test asks for `machine_code`."""
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")


@pytest.fixture
def machine_code(interpreted, monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "0")


@pytest.fixture
def rng():
    return np.random.default_rng(8)
