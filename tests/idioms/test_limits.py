"""Code of unusual size: within the limits it is differentiated, and beyond them it is refused."""

import cProfile
import linecache
from collections import Counter

import numpy as np
import pytest

import s2s
from s2s import limits
from tests.benchmarks import length
from tests.idioms.support import POINT, check


def load(lines, compiled=True):
    text = "\n".join(["import numpy as np", "from numba import njit", *lines, ""])
    text, file, namespace = text if compiled else text.replace("@njit", "#"), f"<size {hash((text, compiled))}>", {}
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), namespace)
    return namespace["f"]


def function(*body):
    return ["@njit", "def f(x):", *(f"    {line}" for line in body)]


def terms(count):
    return function("return " + " + ".join(f"x[{k % 6}] * x[{k % 5}]" for k in range(count)))


def elifs(count):
    tests = (f"{'el' * bool(k)}if np.sin(x[0]) * {count} < {k}: y = x[{k % 6}] * x[1]" for k in range(count))
    return function(*tests, "else: y = 0.0", "return y * y")


def returning_elifs(count):
    tests = (f"{'el' * bool(k)}if np.sin(x[0]) * {count} < {k}: return x[{k % 6}] * x[1]" for k in range(count))
    return function(*tests, "else: return x[2]")


def branches(count):
    return function(
        "y = x[0]",
        *(f"{' ' * k}if y > -{k}:\n    {' ' * k} y = np.sin(y) + x[{k % 6}]" for k in range(count)),
        "return y",
    )


def calls(count):
    """With a loop in each function, inlining would nest more of them than Python allows."""
    step = "@njit\ndef g{0}(x, y):\n    for i in range(x.size // 6):\n        y = g{1}(x, y) * x[i]\n    return y + 1"
    last = f"@njit\ndef g{count}(x, y):\n    return y * x[1]"
    return [*(step.format(k, k + 1) for k in range(count)), last, *function("return g0(x, x[2])")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "lines",
    [terms(400), elifs(110), returning_elifs(30), branches(38), calls(24)],
    ids="terms elifs returns ifs calls".split(),
)
def test_within_the_limits(lines):
    check(load(lines), load(lines, compiled=False), order=0)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (terms(limits.DEEPEST_SYNTAX + 1), "more than 1,000 deep"),
        (branches(limits.DEEPEST_BLOCKS + 1), "nest more than 40 deep"),
        (calls(limits.DEEPEST_CALLS + 1), "calls nest more than 100 deep"),
        (function(*["x[0] = 1.0"] * 101, "return x[0]"), "more than 100 statements"),
    ],
    ids="terms ifs calls statements".split(),
)
def test_beyond_the_limits(lines, cause, monkeypatch):
    monkeypatch.setattr(limits, "MOST_STATEMENTS", 100)
    with pytest.raises(s2s.Error, match=rf"<size -?\d+>:\d+: .*{cause}"):
        s2s.grad(load(lines))(POINT)


@pytest.mark.slow
def test_a_long_function_with_the_short_way_through_the_passes(monkeypatch):
    monkeypatch.setattr("s2s.optimize.simplify._LONG", 100)
    long = length.function_of("mixture", 150)
    source = long.py_func.__globals__ | {"helper": long.py_func.__globals__["helper"].py_func}
    plain, (x, y, *rest) = type(long.py_func)(long.py_func.__code__, source), length.ARGS
    step = 1e-6 * np.arange(8)
    slope = (plain(x + step, y.copy(), *rest) - plain(x - step, y.copy(), *rest)) / 2
    assert s2s.grad(long)(x, y.copy(), *rest) @ step == pytest.approx(slope, rel=1e-5)


def work(shape, lines):
    """The calls that making the source takes, by the name of the function. Unlike a time, they never vary."""
    function, counts = length.function_of(shape, lines), Counter()
    with cProfile.Profile() as profile:
        s2s.source(function, *length.ARGS, tuned=True)
    for entry in profile.getstats():
        counts[getattr(entry.code, "co_name", "")] += entry.callcount
    return counts


@pytest.mark.slow
def test_work_grows_in_proportion_to_the_code():
    length.measure("mixture", 60)  # loads what the passes need
    assert work("mixture", 240).total() < 4.5 * work("mixture", 60).total()


def test_each_empty_list_does_not_lower_the_function_again():
    assert work("lists", 24)["_list"] == 2 * 8


def test_a_helper_that_is_called_from_many_places_is_written_once():
    helper = ["@njit", "def g(y):", *(f"    y = np.sin(y) * y + {k}.0" for k in range(30)), "    return y"]

    def lines_of_source(count):
        f = load([*helper, *function("y = x[0]", *["y = g(y)"] * count, "return y")])
        return s2s.source(f, POINT, tuned=True).count("\n")

    assert lines_of_source(40) - lines_of_source(2) < 38 * 5


def test_many_empty_containers_each_take_the_type_of_their_first_use():
    lines = function(
        "a, b, c, d = [], [], [], {}",
        "alias = (a,)",
        "for i in range(3):",
        "    b.append(i)",
        "    a.append(x[b[i]] * x[4])",
        "    d[i] = alias[0][i] * x[i]",
        "c.append(1)",
        "c.append(d[2] * a[1])",
        "return c[0] * c[1]",
    )
    check(load(lines), load(lines, compiled=False), order=0)
