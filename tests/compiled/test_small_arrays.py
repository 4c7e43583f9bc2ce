"""Arrays of a few elements become scalars before differentiation, unless two names could see one store."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted
from tests.support.slopes import slopes

STEPS = """
    def rates(y, x):
        return np.array([x[0] * y[1], -math.sin(y[0]) * x[1]])

    def f(x, steps, push):
        y = first = np.array([1.0, x[0]])
        old, k = np.zeros(2), np.empty(2)
        for t in range(steps):
            {step}
        return y[0] * y[-1] + old[1] * first[0]
"""
SCALARS = [
    "y = y + 0.1 * rates(y + 0.05 * rates(y, x), x)",
    "y = y + 0.1 * rates(y, x) + push",
    "old, y = y, 2 * y - old + 0.1 * rates(y, x)",
    "y = y * x[0] if t % 2 else rates(y, x)",
    "k[0], k[1] = x[0] * old[1], x[1] + old[0]\n            for c in range(2): old[c] += math.sin(k[c])",
]
ARRAYS = [
    "old = y; y[1] *= x[1]; y = y + 0.1 * rates(y, x)",
    "y = y + 0.1 * rates(y, x); first[0] += y[1]",
    "new = y * x[0]; old = new if t else old; new[1] += x[1]; y = new",
    "y = np.append(y, y[-1] * x[1])",
    "old[t % 2] += old[1] * x[0] + 1",
]


@pytest.mark.parametrize("step", SCALARS + ARRAYS)
def test_a_small_state(step):
    f, x = jitted(STEPS.format(step=step)), np.array([0.7, 1.3])
    if step in SCALARS:
        assert "push(" not in s2s.source(f, x, 1, x, tuned=True)
    for steps, push in ((0, x), (1, x), (2, x[:1]), (5, x)):
        value, gradient = s2s.value_and_grad(f)(x, steps, push)
        assert value == pytest.approx(f(x, steps, push))
        np.testing.assert_allclose(gradient, slopes(lambda x, n=steps, p=push: f(x, n, p), x), rtol=1e-7, atol=1e-9)


def test_a_state_that_grows_by_broadcasting_and_one_that_cannot():
    f = jitted("""
        def f(x, steps):
            y = np.ones(1)
            for _ in range(steps):
                y = y * x + np.array([1.0, 2.0, 3.0])
            return y.sum()
    """)
    assert s2s.grad(f)(np.array([2.0]), 1).tolist() == [3.0]
    assert s2s.grad(f)(np.full(3, 2.0), 2).tolist() == [5.0, 6.0, 7.0]
    assert s2s.value_and_grad(f)(np.ones(2), 0)[0] == 1.0
    with pytest.raises(ValueError, match="broadcast"):
        s2s.grad(f)(np.ones(2), 1)
