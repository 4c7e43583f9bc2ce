"""Each program in fixtures/programs has its generated source in fixtures/expected.

After a change to the output, write them again with `python -m tests.compiled.test_fixtures`, and read the diff.
"""

import copy
import inspect
import re
from pathlib import Path

import numba
import numpy as np
import pytest

import s2s
from tests.support.modules import imported, jitted

FIXTURES = Path(__file__).parents[2] / "fixtures"
NAMES = sorted(path.stem for path in (FIXTURES / "programs").glob("*.py"))


def program(name):
    """The last jitted function of a file, and its arguments."""
    module = imported(FIXTURES / "programs" / f"{name}.py")
    function = [value for value in vars(module).values() if hasattr(value, "py_func")][-1]
    return function, module.inputs(np.random.default_rng(0))


def generated(name):
    function, args = program(name)
    return s2s.source(function, *args)


def slope(function, args, along, weigh):
    def at(step):
        moved = [args[0] + step * along, *copy.deepcopy(args[1:])]
        return weigh(function.py_func(*moved), moved[0])

    return (at(1e-6) - at(-1e-6)) / 2e-6


def by_name(function, values):
    return function(*(values[name] for name in inspect.signature(getattr(function, "py_func", function)).parameters))


@pytest.mark.parametrize("name", NAMES)
def test_the_source_is_as_expected(name):
    assert generated(name) == (FIXTURES / "expected" / f"{name}.py").read_text()


@pytest.mark.parametrize("jit", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["python", "compiled"])
@pytest.mark.parametrize("name", NAMES)
def test_the_expected_source_gives_the_derivative(name, jit, monkeypatch):
    function, args = program(name)
    monkeypatch.setattr(numba.config, "DISABLE_JIT", not jit)
    module, rng = imported(FIXTURES / "expected" / f"{name}.py", fresh=True), np.random.default_rng(1)
    monkeypatch.undo()
    along = rng.normal(size=np.shape(args[0])) * (1 + 2j if np.iscomplexobj(args[0]) else 1)
    if hasattr(module, f"value_and_grad_{function.__name__}"):
        _, gradient = getattr(module, f"value_and_grad_{function.__name__}")(*copy.deepcopy(args))
        want = slope(function, args, along, lambda result, first: result)
    else:
        values = dict(zip(inspect.signature(function.py_func).parameters, copy.deepcopy(args), strict=True))
        first, weights = next(iter(values)), rng.normal(size=args[0].shape)
        values |= {f"d_{key}": np.zeros_like(value) for key, value in values.items()}
        gradient = values[f"d_{first}"] = weights.copy()
        values[f"saved_{first}"] = by_name(getattr(module, f"{function.__name__}_forward"), values)
        by_name(getattr(module, f"{function.__name__}_reverse"), values)
        want = slope(function, args, along, lambda result, first: weights @ first)
    assert np.real(np.vdot(gradient, along)) == pytest.approx(want, rel=1e-6)


def test_no_inner_loop_takes_the_name_of_a_parallel_index():
    """Numba refuses to compile that."""
    text = """
        def f(a):
            s = 0.0
            for i in prange(a.shape[0]):
                s += np.sum(a[i]) ** 3
                a[i, 0] = 1.0
            return s
    """
    source = s2s.source(jitted(text, "parallel=True"), np.eye(2))
    assert source.count("for i in ") == source.count("for i in prange") == 1


def test_a_linear_stencil_saves_nothing():
    assert not re.search("saved|tape|empty", generated("stencil"))


def test_a_small_function_has_a_small_adjoint():
    assert len(generated("sine").splitlines()) < 10


@pytest.mark.parametrize("name", NAMES)
def test_each_saved_value_has_a_reason(name):
    saving = re.findall(r"^ *(?:saved_\w+\[.*\] = |push\().*", generated(name), re.MULTILINE)
    assert [line for line in saving if "  # " not in line] == []


if __name__ == "__main__":
    for name in NAMES:
        (FIXTURES / "expected" / f"{name}.py").write_text(generated(name))
