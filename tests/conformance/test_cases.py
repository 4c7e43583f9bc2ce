"""Every case that needs no CUDA: its compiled gradient, then its forward mode and second order run as Python."""

from pathlib import Path

import pytest

import s2s
from tests.conformance import check
from tests.support.modules import imported

CASES = [
    path for path in sorted(Path(__file__).parent.glob("cases/*/*.py")) if "CUDA = True" not in path.read_text("utf-8")
]


@pytest.mark.slow
@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path, monkeypatch):
    module = imported(path)
    try:
        check.check_reverse(check.Case(module, 0))
        monkeypatch.setenv("S2S_DISABLE_JIT", "1")
        check.check_forward(check.Case(module, 1))
        check.check_hvp(check.Case(module, 1))
    except s2s.Error as error:
        assert getattr(module, "MAY_REFUSE", False) and path.name in str(error), error
