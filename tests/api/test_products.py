import collections
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import s2s

Pair = collections.namedtuple("Pair", "a n")


@dataclasses.dataclass
class Tank:
    level: np.ndarray
    rate: float
    name: str = "tank"


def test_gradients_mirror_trees():
    tree = {"tank": Tank(np.ones(2, np.float32), 2.0), "more": [Pair(np.float32(3), 4), 1j]}

    def f(t):
        return t["tank"].level.sum() * t["tank"].rate * t["more"][0].a * t["more"][0].n + (1j * t["more"][1]).real

    (g,) = s2s.vjp(f, tree)[1](1.0)
    assert g["more"] == [Pair(16, None), -1j] and type(g["more"][0].a) is np.float32
    assert (g["tank"].rate, type(g["tank"].rate), g["tank"].name) == (24, float, None)
    assert g["tank"].level.dtype == np.float32 and list(g["tank"].level) == [24, 24]


def test_effects_on_containers_happen_once():
    def f(tank, log):
        tank.level *= 2
        tank.rate, tank.extra = tank.rate**2, tank.level
        log.append(tank.rate)
        return tank.rate

    level = np.ones(2)
    tank, log = Tank(level, 3.0), [1.0]
    assert s2s.vjp(f, tank, log)[1](1.0)[0].rate == 6
    assert tank.level is level is tank.extra and list(level) == [2, 2] and (tank.rate, log) == (9, [1, 9])


def test_each_argument_is_a_variable_of_its_own():
    x = np.array([1.0, 2.0])
    assert_array_equal(s2s.vjp(lambda a, b: a @ b, x, x, argnums=0)[1](1.0), [x])
    assert_array_equal(s2s.vjp(lambda a: a @ x, x)[1](1.0), [x])
    for f, args in [(lambda a: np.sin(a, out=a) @ x, (x,)), (lambda a: x.fill(0), (x,)), (np.sin, (x, x))]:
        x[:] = 1, 2
        with pytest.raises(s2s.Error, match="shares"):
            s2s.vjp(f, *args)
    both = np.arange(4.0)
    assert_allclose(s2s.vjp(np.sin, both[::2], both[1::2])[1](np.ones(2))[0], np.cos([0, 2]))


def test_pullback_outlives_changes_and_threads():
    x, weights = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    value, pullback = s2s.vjp(lambda x: np.exp(x * weights), x)
    want = value * weights
    x[:] = weights[:] = value[:] = 0
    with ThreadPoolExecutor(4) as pool:
        for k, (got,) in enumerate(pool.map(pullback, [np.full(2, float(k)) for k in range(50)])):
            assert_allclose(got, k * want)


def test_results_that_share_memory():
    _, pullback = s2s.vjp(lambda x: (x, x[::-1], 3), np.ones(2))
    assert_array_equal(pullback((np.array([1.0, 2.0]), np.array([10.0, 20.0]), None))[0], [21, 12])


def test_empty_and_zero_dimensional_arrays():
    def f(a, b):
        return np.sin(a).sum() + np.concatenate([a, a]).sum() + b * b

    adjoints = s2s.vjp(f, np.zeros((0, 2)), np.array(3.0))[1](1.0)
    assert adjoints[0].shape == (0, 2) and adjoints[1].shape == () and adjoints[1] == 6


def test_hvp_of_a_tree():
    args, vectors = ({"x": np.array([1.0, 2.0])}, 5, 3.0), ({"x": np.array([1.0, 0.0])}, 1.0)
    product = s2s.hvp(lambda t, n, k: n * k * t["x"] @ t["x"], args, vectors)
    assert_array_equal(product[0]["x"], [40, 20])
    assert product[1] == 10


MISUSE = {
    "cotangent is an array of shape": lambda x: s2s.vjp(np.sin, x)[1](np.ones(3)),
    "tangent of argument 0 .*float32": lambda x: s2s.jvp(np.sin, (x,), (x.astype(np.float32),)),
    "should mirror a dict": lambda x: s2s.jvp(len, ({"a": x},), ({"b": x},)),
    "tangents are an array": lambda x: s2s.jvp(np.sin, (x,), x),
    "arguments are an array": lambda x: s2s.jvp(np.sin, x, (x,)),
    "the call has 1": lambda x: s2s.vjp(np.sin, x, argnums=1),
    "twice": lambda x: s2s.vjp(np.sin, x, argnums=(0, -1)),
    "real scalar": lambda x: s2s.hvp(np.sin, (x,), (x,)),
    "not a function": lambda x: s2s.vjp(x, x),
    "holds itself": lambda x: s2s.vjp(len, (lambda items: items.append(items) or items)([1.0])),
}


@pytest.mark.parametrize("words", MISUSE)
def test_misuse(words):
    with pytest.raises(s2s.Error, match=rf"test_products.py:\d+: .*{words}"):
        MISUSE[words](np.ones(2))
