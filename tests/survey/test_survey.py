"""The quick part of the survey. It needs choclo, and takes any other of its packages that is installed."""

import importlib.util

import pytest

import s2s
from tests.survey.functions import FUNCTIONS
from tests.survey.harness import RIGHT, WRONG, judge

QUICK = [
    "choclo.prism:gravity_u",
    "choclo.dipole:magnetic_field",
    "choclo.legendre:associated_function_schmidt",
    "hapsira.core.elements:rv2coe",
    "interpolation:interp",
    "quantecon.optimize:brentq",
]


@pytest.fixture(autouse=True)
def interpret_generated_code(monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")


@pytest.mark.slow
@pytest.mark.parametrize("path", QUICK)
def test_published_function(path):
    package = path.split(":")[0].split(".")[0]
    if package != "choclo" and importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    assert judge(path) == (RIGHT, "")


def test_the_survey_can_fail(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "tests.survey.test_survey:half_hidden", (0.7,))
    assert judge("tests.survey.test_survey:half_hidden")[0] == WRONG


def half_hidden(x):
    return x * s2s.stop_gradient(x)
