"""A seeded run of the hunt, the programs that have found faults, and proof that it can find one."""

import math
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from s2s.analysis.aliases import Aliases
from s2s.analysis.dependence import Footprint
from s2s.differentiate.recover import Recovery
from s2s.ir import ops
from s2s.rules import scalars
from tests.hunt.cases import Case, cases
from tests.hunt.checks import check
from tests.hunt.search import search, shrunk, symptom
from tests.hunt.worker import Worker

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")


COUNTS = {
    "general": 35,
    "nest": 15,
    "mesh": 15,
    "sweep": 15,
    "batch": 10,
    "pair": 15,
    "edge": 15,
    "loss": 15,
    "whole": 15,
    "host": 15,
    "host mesh": 5,
    "host whole": 15,
    "wrapper": 10,
    "kernel": 10,
    "launch": 5,
    "host launch": 5,
}


@pytest.mark.parametrize(("grammar", "count"), COUNTS.items())
def test_random_programs(grammar, count):
    assert search(cases([grammar]), 0, count)["right"] >= 0.8 * count


def test_the_hunt_outlives_a_crash_and_a_hang():
    def check(case):
        if case == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        while case == "hang":
            pass
        return {"fine": "right"}[case]

    with Worker(seconds=0.5, check=check) as worker:
        verdicts = [worker.judge(case)[0] for case in ("crash", "fine", "hang", "other", "fine")]
    assert verdicts == ["crashed", "right", "hung", "failed", "right"]


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("found").iterdir()), ids=lambda path: path.stem)
def test_a_program_that_found_a_fault(path):
    assert check(Case.read(path)) == "right"


def two_names_never_alias(monkeypatch):
    monkeypatch.setattr(Aliases, "may_alias", lambda self, a, b: a is b)


def overwritten_values_are_read_again(monkeypatch):
    repeatable = Recovery.repeatable

    def careless(self, statement):
        is_load = ops.is_op(ops.applied(statement), ops.LOAD) and statement.target not in self.facts.cells
        return is_load or repeatable(self, statement)

    monkeypatch.setattr(Recovery, "repeatable", careless)


def every_element_has_one_owner(monkeypatch):
    monkeypatch.setattr(Footprint, "reach", lambda self, accesses: 0)


def the_slope_of_tanh_is_a_little_off(monkeypatch):
    rule = scalars.Rule((lambda m, y, x: 1.001 - y * y,), scalars.Growth.FADING)
    for function in (math.tanh, np.tanh):
        monkeypatch.setitem(scalars.PARTIALS, function, rule)


def first_failure(grammar):
    def judge(case):
        if found := symptom(case):
            raise LookupError(case, found)

    with pytest.raises(LookupError) as caught:
        search(cases([grammar], ["tuned"]), 0, 150, judge)
    return caught.value.args


@pytest.mark.parametrize(
    ("plant", "grammar"),
    [
        (two_names_never_alias, "general"),
        (overwritten_values_are_read_again, "general"),
        (every_element_has_one_owner, "nest"),
        (the_slope_of_tanh_is_a_little_off, "general"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_planted_fault_is_caught(plant, grammar):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        case, (kind, wrong) = first_failure(grammar)
    assert kind is AssertionError and wrong
    assert check(case) == "right"


def test_a_failure_shrinks(monkeypatch):
    the_slope_of_tanh_is_a_little_off(monkeypatch)
    lines = ["y[0] *= a", "if a < 9:", "    x[1] += a", "    a = np.tanh(x[2])", "y[1] = 0.0", "return a"]
    text = "import numpy as np\nfrom numba import njit\n@njit\ndef loss(x, y, m, a):\n    " + "\n    ".join(lines)
    assert shrunk(Case(text, 4, "tuned", (0,), 0)).text.endswith("a):\n    a = np.tanh(x[2])\n    return a\n")
