import pytest


@pytest.fixture
def interpreted(monkeypatch):
    """Generated code runs as Python, which spares the compile time."""
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")
