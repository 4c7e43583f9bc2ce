"""A first attempt without guards for zero adjoints must never show, in the gradient or in the effects."""

import numpy as np
import pytest

import s2s
from s2s.compiler import specialised
from tests.support.modules import jitted

LENGTHS = """
    def f(x, w):
        total = 0.0
        for i in range(x.shape[0]):
            square = 0.0
            for k in range(x.shape[1]):
                square += abs(x[i, k % 2]) ** 2
            total += w[i] * math.sqrt(square)
            EFFECT
        return total
"""
POINTS, WEIGHTS = np.array([[3.0, 4.0], [5.0, 12.0], [8.0, 6.0]]), np.array([1.0, 0.0, 2.0])
AT_ORIGIN = POINTS * [[1], [0], [1]]  # an infinite partial, with weight zero
RIGHT = np.array([[0.6, 0.8], [0.0, 0.0], [1.6, 1.2]])


@pytest.fixture
def unguarded(monkeypatch):
    """For each gradient that is compiled, whether it is unguarded."""
    found, original = [], specialised.gradient_module

    def watched(*args, **kwargs):
        gradient = original(*args, **kwargs)
        found.append(gradient.unguarded)
        return gradient

    monkeypatch.setattr(specialised, "gradient_module", watched)
    return found


@pytest.mark.parametrize("dtype", [np.float64, pytest.param(np.complex64, marks=pytest.mark.slow)])
def test_the_guarded_form_is_compiled_only_when_a_guard_matters(unguarded, dtype):
    gradient = s2s.grad(jitted(LENGTHS.replace("EFFECT", "")))
    first = gradient(POINTS.astype(dtype), WEIGHTS)
    assert unguarded == [True] and np.allclose(first, RIGHT)
    assert np.allclose(gradient(AT_ORIGIN.astype(dtype), WEIGHTS), RIGHT) and unguarded == [True, False]
    assert gradient(POINTS.astype(dtype), WEIGHTS).tobytes() == first.tobytes()


def test_a_guard_may_matter_from_the_first_call():
    gradient = s2s.value_and_grad(jitted(LENGTHS.replace("EFFECT", "")), (0, 1))
    for points, middle in ((AT_ORIGIN, 0), (POINTS, 13)):
        value, (d_x, d_w) = gradient(points, WEIGHTS)
        assert value == 25 and np.allclose(d_x, RIGHT) and np.allclose(d_w, [5, middle, 10])


@pytest.mark.parametrize("effect", ["w[i] += 1", "print(i)", "total += 0 * np.random.rand()"])
def test_a_function_with_effects_makes_no_attempt(unguarded, effect):
    assert np.allclose(s2s.grad(jitted(LENGTHS.replace("EFFECT", effect)))(AT_ORIGIN, WEIGHTS.copy()), RIGHT)
    assert unguarded == [False]


def test_a_huge_adjoint_is_not_doubled_before_it_meets_its_partials():
    f = jitted("def f(x):\n    return x[0] * (x[1] ** 2 + x[2] ** 2)")
    np.testing.assert_array_equal(s2s.grad(f)(np.array([1e308, 0.25, 0.0])), [0.0625, 5e307, 0.0])
