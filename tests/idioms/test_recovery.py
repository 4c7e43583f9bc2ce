"""Functions without source: the tree that their bytecode gives must do what they do."""

import ast
import inspect
import random

import numpy as np
import pytest
from numba import njit

import s2s
from s2s.frontend.recovery import recovered
from tests.hunt import programs
from tests.idioms import containers, syntax
from tests.idioms.support import POINT, check, interpreted

ORDER = """
def f(log, n, *rest, scale=2, **named):
    def note(value):
        log.append(value)
        return value
    a, b = note(1), note(2)
    a, b = b, a
    log[note(0)] += note(3) if n and note(4) or note(5) else note(6)
    for k in rest:
        break
    else:
        k = -1
    squares = [note(i * scale) for i in range(n) if i not in (1, 2)]
    while note(n) > 1:
        n -= 1
        for j in range(3):
            if j == n:
                break
        else:
            continue
        if 0 < n < 2:
            return "early", squares
    del log[0]
    return a, b, k, {"x": log[1::2]}, named, max(*rest, 0, 1)
"""


def without_source(text, namespace=None):
    namespace = dict(namespace or {})
    exec(text, namespace)
    return namespace


def rebuilt(function):
    namespace = {}
    exec(ast.unparse(recovered(function)), function.__globals__, namespace)
    twin = namespace[function.__name__]
    twin.__defaults__, twin.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return twin


@pytest.mark.parametrize("args", [(0,), (1, 7), (2,), (5, 7, 8)])
def test_effects_keep_their_order(args):
    function, logs = without_source(ORDER)["f"], ([], [])
    assert rebuilt(function)(logs[0], *args, extra=1) == function(logs[1], *args, extra=1)
    assert logs[0] == logs[1]


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_compute_the_same(seed):
    namespace, size = without_source(programs.program(random.Random(seed)).replace("@njit", "# ")), programs.N

    def run():
        rng = np.random.default_rng(seed)
        args = [rng.normal(size=size), rng.normal(size=size), rng.normal(size=(size, size)), rng.normal()]
        with np.errstate(all="ignore"):
            return [namespace["loss"](*args), *args]

    wanted = run()
    own = {name: f for name, f in namespace.items() if inspect.isfunction(f) and f.__globals__ is namespace}
    namespace.update({name: rebuilt(function) for name, function in own.items()})
    np.testing.assert_equal(run(), wanted)


CASES = [(syntax, name) for name in ("iterators", "closures_and_tuples", "guards_at_zero", "stars_and_defaults")]
CASES += [(containers, name) for name in ("comprehensions", "list_for_each_thread")]


@pytest.mark.slow
@pytest.mark.parametrize(("module", "name"), CASES, ids=[name for _, name in CASES])
def test_compiled_functions(module, name):
    function = without_source(inspect.getsource(getattr(module, name).py_func), vars(module))[name]
    check(function, interpreted(module, name), order=1)


def test_plain_functions():
    text = "def f(x):\n    parts = [np.sin(v) * v for v in x if v > 0.5]\n    return sum(parts) * x[1:3].sum()"
    check(without_source(text, {"np": np})["f"])


def test_what_cannot_be_recovered_is_refused():
    text = "def f(x):\n    try:\n        return x[0] / x[1]\n    except Exception:\n        return 0.0"
    with pytest.raises(s2s.Error, match=r"(?s)source of `f` cannot be found.*`try`.*in a file"):
        s2s.grad(njit(without_source(text)["f"]))(POINT)
