import pytest


@pytest.fixture
def interpreted(monkeypatch):
    """Generated code runs as Python, which spares the time to compile it."""
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")
