import pytest


@pytest.fixture
def interpreted(monkeypatch):
    """Generated code runs as Python."""
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")
