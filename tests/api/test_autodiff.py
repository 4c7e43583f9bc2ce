import collections
import dataclasses
import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import s2s
from s2s import Active, Const, Duplicated, Forward, Reverse, autodiff, make_zero

Pair = collections.namedtuple("Pair", "array scalar")


def square(a):
    a *= a


def test_square_in_place():
    a, da = np.arange(1.0, 65), np.ones(64)
    assert autodiff(Reverse, square, Duplicated(a, da)) == (None, (None,))
    assert_array_equal(a, np.arange(1, 65) ** 2)
    assert_array_equal(da, np.arange(2, 129, 2))


def test_forward_square_in_place():
    a, da = np.arange(1.0, 5), np.ones(8)[::-2]
    assert autodiff(Forward, square, Duplicated(a, da)) == (None, None)
    assert_array_equal(da, [2, 4, 6, 8])


def test_each_activity():
    def f(x, scratch, k, n):
        scratch[:] = k * x
        return n * scratch @ x

    x, dx, scratch = np.array([1.0, 2.0]), np.array([10.0, 10.0]), np.zeros(2)
    assert autodiff(Reverse, f, Duplicated(x, dx), Const(scratch), Active(3.0), 2) == (30, (None, None, 10, None))
    assert_array_equal(dx, [22, 34])
    assert_array_equal(scratch, [3, 6])
    assert autodiff(Forward, f, Duplicated(x, x * 0), Const(scratch), Duplicated(3.0, 1.0), 2) == (30, 10)


def test_closure_collects_adjoints_of_what_it_holds():
    weights, gain, held = np.array([1.0, 2.0]), 2.0, {"pair": Pair(np.ones(1), 3.0)}

    def f(x):
        return 2.0 * gain * held["pair"].scalar * weights @ x

    shadow = make_zero(f)
    autodiff(Reverse, Duplicated(f, shadow), Const(weights))
    cells = dict(zip(f.__code__.co_freevars, [cell.cell_contents for cell in shadow.__closure__], strict=True))
    assert (cells["gain"], cells["held"]["pair"].scalar) == (30, 20)
    assert_array_equal(cells["weights"], [12, 24])


class Model:
    def __init__(self):
        self.u, self.rate, self.me, self.log = np.array([1.0, 2.0]), 0.5, self, []

    def step(self):
        self.u = self.u * self.rate
        self.rate *= self.rate
        self.log.append(self.rate)


def test_fields_that_are_rebound():
    model = Model()
    shadow = make_zero(model)
    shadow.u[:], shadow.rate = 1, 10.0
    autodiff(Reverse, Duplicated(model.step, shadow.step))
    assert (model.rate, shadow.rate, model.log) == (0.25, 13, [0.25])
    assert_array_equal(shadow.u, [0.5, 0.5])
    model, shadow.u[:], shadow.rate = Model(), 0, 1.0
    autodiff(Forward, Model.step, Duplicated(model, shadow))
    assert_array_equal([*shadow.u, shadow.rate], [1, 2, 1])


def test_scalars_of_a_tuple_come_back_as_its_adjoint():
    pair = Pair(np.ones(2), 3.0)
    shadow = make_zero(pair)
    _, (adjoint,) = autodiff(Reverse, lambda p: p.scalar * p.array.sum(), Duplicated(pair, shadow))
    assert adjoint.scalar == 2 and adjoint.array is shadow.array and list(shadow.array) == [3, 3]


def shift(out, x):
    out[:] = 2 * x


def test_overlap_needs_shadows_that_overlap_alike():
    a = np.arange(4.0)
    da = np.ones(4)
    autodiff(Reverse, shift, Duplicated(a[1:], da[1:]), Duplicated(a[:-1], da[:-1]))
    assert_array_equal(da, [3, 2, 2, 0])
    with pytest.raises(s2s.Error, match="shares"):
        autodiff(Reverse, shift, Duplicated(a[1:], np.ones(3)), Duplicated(a[:-1], np.ones(3)))
    with pytest.raises(s2s.Error, match="shares"):
        autodiff(Reverse, shift, Const(a[1:]), Duplicated(a[:-1], np.ones(3)))
    with pytest.raises(s2s.Error, match="overlap as"):
        autodiff(Reverse, shift, Duplicated(np.ones(3), da[1:]), Duplicated(a[:-1], da[:-1]))


BAD = {
    "shape": lambda a: np.ones(4),
    "dtype": lambda a: np.ones(3, np.float32),
    "read-only": lambda a: np.broadcast_to(1.0, 3),
    "overlaps a primal": lambda a: a[::-1],
    "list": lambda a: [0.0] * 3,
}


@pytest.mark.parametrize("fault", BAD)
def test_bad_shadow_is_refused_before_anything_runs(fault):
    a = np.full(3, 2.0)
    with pytest.raises(s2s.Error, match=rf"test_autodiff.py:\d+: the shadow of argument 0.*{fault}"):
        autodiff(Reverse, square, Duplicated(a, BAD[fault](a)))
    assert_array_equal(a, 2)


def test_misuse():
    for words, call in {
        "no activity": lambda: autodiff(Reverse, square, np.ones(2)),
        "mode": lambda: autodiff(square, Const(1.0)),
        "no adjoint": lambda: autodiff(Reverse, np.sin, Active(np.ones(2))),
        "no tangent": lambda: autodiff(Forward, np.sin, Active(1.0)),
        r"\['b'\] is missing": lambda: autodiff(Reverse, len, Duplicated({"b": 1.0}, {})),
    }.items():
        with pytest.raises(s2s.Error, match=words):
            call()


def test_make_zero_keeps_sharing_and_cycles():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Mesh:
        x: np.ndarray
        cells: np.ndarray

    a = np.ones(6, np.float32)
    model = Model()
    original = [a, a[::2], Mesh(a, np.arange(3)), model, "name", functools.partial(shift, a), np.complex64(1)]
    zero = make_zero(original)
    zero[0][2] = 5
    assert list(zero[1]) == [0, 5, 0] and zero[2].x is zero[0] is zero[5].args[0] and zero[0].dtype == np.float32
    assert zero[3].me is zero[3] and zero[3].rate == 0 and model.rate == 0.5 and a.all()
    assert zero[4] == "name" and list(zero[2].cells) == [0, 1, 2] and type(zero[6]) is np.complex64


@pytest.mark.parametrize("link", [lambda x: [1.0, x], lambda x: (1.0, x), lambda x: {0: 1.0, 1: x}])
def test_make_zero_at_depth(link):
    node = make_zero(functools.reduce(lambda x, _: link(x), range(100_000), None))
    for _ in range(100_000):
        assert node[0] == 0
        node = node[1]


def test_recursive_closure():
    weights = np.array([2.0])

    def power(n):
        return weights[0] * power(n - 1) if n else 1.0

    shadow = make_zero(power)
    autodiff(Reverse, Duplicated(power, shadow), 3)
    assert shadow.__closure__[0].cell_contents is shadow
    assert_allclose(shadow.__closure__[1].cell_contents, 12)
