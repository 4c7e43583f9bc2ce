"""What docs/limits.md lists is refused with the user's line and a remedy."""

import math

import numpy as np
import pytest
from numba import njit, objmode, vectorize
from numba.typed import List

import s2s
from tests.idioms import natives
from tests.idioms.support import POINT

cbrt, times = natives.cbrt, natives.times


@njit
def innermost(v):
    return cbrt(v)


@njit
def middle(x):
    return innermost(x[0]) * 2


@njit
def through_ctypes(x):
    return middle(x) + 1


@njit
def through_an_intrinsic(x):
    return times(x[0], x[1])


@njit
def through_objmode(x):
    with objmode(y="f8"):
        y = math.erf(x[0])
    return y


@njit
def through_try(x):
    try:
        y = x[0] / x[1]
    except Exception:
        y = 0.0
    return y


@njit
def terms(x):
    yield x[0]


@njit
def through_a_generator(x):
    total = 0.0
    for _, term in enumerate(terms(x)):
        total += term
    return total


@njit
def through_a_spent_iterator(x):
    total, pairs = 0.0, enumerate(x)
    for _ in range(2):
        for i, v in pairs:
            total += i * v
    return total


@njit
def through_a_set(x):
    return sum(list({x[0], x[1]}))


@vectorize(["f8(f8, f8)"])
def product(a, b):
    return a * b


@njit
def through_reduce(x):
    return product.reduce(x)


@njit
def double_first(rows, v):
    rows[0][0] *= 2.0
    return v[0]


def given_twice(x):
    y = x * x
    return double_first(List([y]), y)


CASES = {
    through_ctypes: r"`cbrt` is a native function.*called from.*innermost\(x\[0\]\).*called from.*middle\(x\).*defvjp",
    through_an_intrinsic: r"`times` is a native function.*times\(x\[0\], x\[1\]\).*defvjp",
    through_objmode: r"`with objmode` block.*defvjp",
    through_try: r"`try` block.*defvjp",
    through_a_generator: r"generator.*array",
    through_a_spent_iterator: r"`pairs` is an iterator.*anew",
    through_a_set: r"a set that holds active data",
    through_reduce: r"`.reduce` has no derivative",
    given_twice: r"given twice.*copy",
}


@pytest.mark.slow
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_refused(function):
    with pytest.raises(s2s.Error, match=rf"(?s)test_refusals.py:\d+: .*{CASES[function]}"):
        s2s.grad(function)(POINT.copy())


@njit
def weighted(items, v):
    return items[0] * v[0] + items[1] ** 2


@pytest.mark.slow
def test_a_typed_list_as_the_argument_gets_a_list():
    assert s2s.grad(weighted)(List([2.0, 3.0]), np.array([5.0])) == [5.0, 6.0]


@pytest.mark.slow
def test_a_typed_list_has_no_shadow_that_the_caller_owns():
    with pytest.raises(s2s.Error, match="s2s.grad or s2s.vjp"):
        s2s.autodiff(s2s.Reverse, weighted, s2s.Duplicated(List([2.0, 3.0]), List([0.0, 0.0])), s2s.Const(POINT))


def test_a_loop_over_a_dict_with_float_keys_is_refused():
    @njit
    def f(x):
        table, total = {0.5: x}, 0.0
        for key, value in table.items():
            total += key * value
        return total

    with pytest.raises(s2s.Error, match="a dict that holds active data"):
        s2s.grad(f)(1.0)
