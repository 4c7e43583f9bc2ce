"""Whole-array expressions under `parallel=True`, at sizes that are split between threads."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted
from tests.support.slopes import slope

pytestmark = pytest.mark.slow

BODIES = {
    "a sum of exponentials": "top = np.max(x); return top + np.log(np.sum(np.exp(x - top)))",
    "shared parameters": "return np.sum((x[0] * np.exp(-x[1] * t) - t) ** 2)",
    "neighbours": "return np.sum(np.sqrt((x[1:] - x[:-1]) ** 2 + 1.0))",
    "a gather": "return np.sum(np.sin(x[(t * 7).astype(np.int64)]) * t)",
    "a broadcast": "return np.mean(np.sqrt((x.reshape(-1, 1) - x[:5]) ** 2 + 1.0))",
    "an overwritten array": "u = x * t; u[1:] = np.tanh(u[1:] * x[:-1]); return np.sum(u * u)",
}


def has_threads(f, *args):
    return "run_chunks(" in s2s.source(f, *args, tuned=True)


@pytest.mark.parametrize("name", BODIES)
def test_the_gradient_runs_on_threads_only_if_asked(name):
    text, rng = f"def f(x, t): {BODIES[name]}", np.random.default_rng(0)
    f = jitted(text, "parallel=True")
    assert has_threads(f, np.ones(3), np.ones(3))
    assert not has_threads(jitted(text), np.ones(3), np.ones(3))
    for n in (9, 100_003):
        x, t, v = rng.uniform(size=(3, n))
        gradient = s2s.grad(f)(x, t)
        assert gradient @ v == pytest.approx(slope(lambda x, t=t: f.py_func(x, t), x, v, 1e-7), rel=1e-5)
        assert np.array_equal(s2s.grad(f)(x, t), gradient)


@pytest.mark.parametrize(
    "body", ["return np.cumsum(x)[-1]", "total = 0.0\n    for i in range(x.size): total += x[i]\n    return total"]
)
def test_a_recurrence_and_a_plain_range_stay_on_one_thread(body):
    assert not has_threads(jitted(f"def f(x):\n    {body}", "parallel=True"), np.ones(3))
