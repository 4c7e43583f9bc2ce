"""The compiled gradient of every case that needs no CUDA, and for the small ones forward mode and second order too.

`python tests/conformance/check.py --mode MODE` runs every case in any mode.
"""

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
        if path.parent.name in ("control", "inplace", "parallel", "scalar"):
            monkeypatch.setenv("S2S_DISABLE_JIT", "1")
            check.check_forward(check.Case(module, 1))
            check.check_hvp(check.Case(module, 1))
    except s2s.Error as error:
        assert getattr(module, "MAY_REFUSE", False) and path.name in str(error), error
