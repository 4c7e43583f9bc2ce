import pytest


@pytest.fixture
def budgets(monkeypatch):
    """The budget of each call under a ceiling, in order."""
    from s2s.checkpoint.budget import Budget  # not before the top conftest has chosen the simulator

    made, make = [], Budget.of

    def of(*args):
        made.append(make(*args))
        return made[-1]

    monkeypatch.setattr(Budget, "of", of)
    return made
