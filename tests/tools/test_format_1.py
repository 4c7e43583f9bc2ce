"""Modules that an earlier release generated must keep working. If one of these fails, mend s2s, not the module."""

from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).with_name("format_1")
X, INDEX, RATE, STEP = np.array([0.8, 3.0, 1.7]), np.array([2, 1, 1, 0]), 0.5, 1e-6
WAY = np.array([1.0, -2.0, 0.5])


def slope(f):
    return (f(X + STEP * WAY, RATE + STEP) - f(X - STEP * WAY, RATE - STEP)) / (2 * STEP)


@pytest.mark.filterwarnings("ignore:divide by zero")  # in vector lanes that are switched off
@pytest.mark.parametrize("jit", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_committed_modules(stored, jit):
    model, reverse, forward = (
        stored(FOLDER / "model.py"),
        *(stored(FOLDER / f"{n}.py", jit) for n in ("reverse", "forward")),
    )
    wanted = pytest.approx(slope(lambda x, rate: model.loss(x, INDEX, rate)))
    d_x, d_rate = reverse.vjp_loss(X, INDEX, RATE)[1](1.0)
    assert d_x @ WAY + d_rate == wanted

    wanted = pytest.approx(slope(lambda x, rate: model.step(x, rate).sum()))
    d_x = np.zeros(3)
    d_rate = reverse.step_reverse(d_x, np.ones(3), reverse.step_forward(X.copy(), RATE)[1])
    assert d_x @ WAY + d_rate == wanted
    assert forward.jvp_step((X.copy(), RATE), (WAY, 1.0))[1].sum() == wanted

    d_x = np.ones(3)
    assert reverse.square_reverse(d_x, reverse.square_forward(X.copy(), RATE, ndrange=3)) == pytest.approx(X @ X)
    assert d_x == pytest.approx(2 * RATE * X)
