"""A plain Python loop calls one compiled function many times, on arrays that change between the calls."""

import numpy as np
import pytest
from numba import njit

import s2s
from s2s.compiler import pieces

SIZE = 2500  # large enough for calls to share a copy
GAIN = np.ones(3)


@njit
def relax(out, u, weights, rate):
    for i in range(out.size):
        out[i] = rate * np.sin(u[i]) * weights[i] + 0.5 * out[i]


@njit
def by_rows(out, rows):
    for i in range(rows.shape[0]):
        row = rows[i]
        for j in range(row.size):
            out[i] = np.sin(out[i]) * row[j]


@njit
def look_up(out, table, places):
    for i in range(out.size):
        out[i] = out[i] * table[places[i]]


@njit
def amplify(x):
    for i in range(x.size):
        x[i] = x[i] * x[i] + GAIN[0]


def weights_that_change(x):
    u, out, weights = np.resize(x, SIZE), np.zeros(SIZE), np.ones(SIZE)
    for step in range(len([0] * 5)):
        relax(out, u, weights, x[0] if step > 2 else 0.7)
        u, out = out, u
        if step % 2:
            weights[-1 - step] = x[1] if step > 2 else 3.0
    weights[:] = 0
    return u[-8:] + out[:8]


def arguments_that_come_to_overlap(x):
    u, out = x.copy(), x * x
    for source in (u, u, out, out[::-1], u):
        relax(out, source, u, 0.7)
    return out


def rows_that_are_overwritten(x):
    rows, out = np.outer(x, x), x.copy()
    for _ in [0] * 3:
        by_rows(out, rows)
        rows += out
    return out


@pytest.mark.parametrize("f", [weights_that_change, arguments_that_come_to_overlap, rows_that_are_overwritten])
def test_each_call_keeps_what_it_read(f, check, monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")
    x = np.array([0.3, 1.1, 0.7, 1.6])
    value, pullback = s2s.vjp(f, x)
    np.testing.assert_allclose(s2s.grad(lambda x: f(x).sum())(x), pullback(np.ones_like(value))[0])
    check(f, x, order=0)


@pytest.mark.slow
def test_one_sweep_of_compiled_code_agrees_with_a_pullback(check):
    x = np.array([0.3, 1.1, 0.7, 1.6])
    expected = s2s.vjp(rows_that_are_overwritten, x)[1](np.ones(4))[0]
    np.testing.assert_allclose(s2s.grad(lambda x: rows_that_are_overwritten(x).sum())(x), expected)
    check(rows_that_are_overwritten, x, order=0)


@pytest.mark.parametrize(("size", "copied"), [(50, (1, 2)), (100_000, (2,))])
def test_a_table_that_is_mostly_unread_is_not_copied(size, copied):
    args = np.ones(4), np.ones(size), np.arange(4)
    assert pieces.variants_for(look_up, args, [True, False, False]).copyable.among(args) == copied


def test_a_global_that_becomes_active_between_calls_is_refused(monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")

    def loss(x):
        for _ in [0] * 3:
            amplify(x)
        GAIN[1] = x[0] / x[0]
        amplify(x)
        return x.sum()

    with pytest.raises(s2s.Error, match="from a global"):
        s2s.grad(loss)(np.array([0.1, 0.2]))
