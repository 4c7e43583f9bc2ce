"""Where Numba and Python differ, a derivative follows the plain compiled call."""

import operator

import numpy as np
import pytest
from numba import njit, types, vectorize
from numba.extending import overload, overload_method, register_jitable

import s2s
from tests.idioms import declarations
from tests.idioms.support import POINT, cases, check

SLOW = {"norms_pass_over_nan", "array_types_spelt_in_place"}
CASES = [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in cases(declarations)]


@pytest.mark.parametrize("name", CASES)
def test_against_the_plain_call(name):
    check(getattr(declarations, name), order=1)


def test_a_chain_of_float32_is_as_wide_as_its_scalars():
    @njit
    def f(x, large, small):
        return ((x + large) - large)[0] * (np.sqrt(small) * x)[1]

    args = np.float32([0.75, 1.5]), np.full(2, 2**25 + 1), np.int8([1, 2])
    value, gradient = s2s.value_and_grad(f)(*args)
    np.testing.assert_allclose([value, *gradient], [f(*args), 1.5 * 2**0.5, 0.75 * 2**0.5], rtol=1e-6)


def test_a_cost_model_is_refused_only_where_its_choice_matters():
    casting = njit("f8(i8)", inline=lambda *_: True)(lambda a: 2.0 * a)
    plain = njit(inline=lambda *_: True)(lambda a: 2.0 * a)
    assert s2s.grad(njit(lambda a: plain(a)))(1.5) == 2
    with pytest.raises(s2s.Error, match="a cost model decides"):
        s2s.grad(njit(lambda a: casting(a)))(1.5)


@pytest.mark.parametrize("decorator", [njit(inline="always"), register_jitable, vectorize(["f8(f8)"])])
def test_a_change_to_what_is_frozen_within_a_caller_is_refused(decorator):
    factor = 2.0

    @decorator
    def scaled(a):
        return factor * a

    f = njit(lambda x: scaled(x[0]))
    assert f(POINT) == 2 * POINT[0]
    factor = 3.0
    with pytest.raises(s2s.Error, match="`factor` has changed since Numba froze it"):
        s2s.grad(f)(POINT)


def test_a_refusal_within_an_operator_or_a_method_gives_its_own_cause():
    def negated(p):
        pairs = zip(p, p)  # noqa: B905
        return sum([a for a, _ in pairs]) + sum([b for _, b in pairs])

    overload(operator.neg)(lambda p: negated if declarations._is_arrow(p) else None)
    overload_method(types.BaseNamedTuple, "negated")(lambda p: negated)
    arrow = declarations.Arrow
    for f in (lambda x: -arrow(x[0], x[1]), lambda x: arrow(x[0], x[1]).negated()):
        with pytest.raises(s2s.Error, match="`pairs` is an iterator that is read more than once"):
            s2s.grad(njit(f))(POINT)
