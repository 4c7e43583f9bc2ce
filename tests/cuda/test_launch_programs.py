"""Plain functions that launch portable kernels, whose gradient is one compiled program."""

import functools
import math

import numpy as np
import pytest

import s2s
from s2s.api import gradients
from tests.cuda.test_compiled_launches import add_up, highest, scale
from tests.cuda.test_portable import square, sum_of_squares

pytestmark = pytest.mark.usefixtures("interpreted")
GAIN = 2.0


@pytest.fixture
def recorded(monkeypatch):
    """The functions that the recorder has been given."""
    found, record = [], gradients.value_and_gradient
    monkeypatch.setattr(gradients, "value_and_gradient", lambda f, *rest: found.append(f) or record(f, *rest))
    return found


def total_of(x):
    total = (np if isinstance(x, np.ndarray) else None).zeros(1, x.dtype)
    add_up(total, 0, x, ndrange=x.size)
    return total[0]


def powers(x, out, steps):
    launch = square.configure(ndrange=x.size)
    scale(out, x, factor=3.0, ndrange=x.size)
    for _ in range(steps):
        launch(out)
    return total_of(out)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_value_gradient_and_effects(dtype, recorded):
    x, out = np.array([1, 2], dtype), np.zeros(2, dtype)
    value, gradient = s2s.value_and_grad(powers)(x, out, steps=2)
    assert value == 81 * 17 and type(value) is gradient.dtype.type is dtype and not recorded
    np.testing.assert_array_equal([gradient, out, x], [[324, 324 * 8], [81, 81 * 16], [1, 2]])


class Model:
    def __init__(self, size):
        self.work, self.launch = np.zeros(size), sum_of_squares.configure(ndrange=size, group=4)

    def loss(self, offset, params):
        scale(self.work, params["x"], params["gain"], ndrange=self.work.size)
        total = np.zeros(1)
        self.launch(total, self.work)
        return total[0] + offset, self.work[0]


def test_a_method_with_a_tree_of_parameters(recorded):
    model, params = Model(5), {"x": np.arange(1.0, 6.0), "gain": 2.0, "unused": np.ones(2), "name": "a"}
    (value, aux), found = s2s.value_and_grad(functools.partial(model.loss, 1.0), has_aux=True)(params)
    assert (value, aux, found["gain"], found["name"]) == (221, 2, 220, None) and not recorded
    np.testing.assert_array_equal([found["x"], model.work], [8 * params["x"], 2 * params["x"]])
    np.testing.assert_array_equal(found["unused"], [0, 0])


@pytest.mark.parametrize("whole", [False, True])
def test_arrays_that_are_made_beside_another(whole, recorded, monkeypatch):
    monkeypatch.setattr(s2s.kernel, "exists", whole)

    def loss(x):
        y, total = np.zeros(x.size, like=x), np.ones_like(x, shape=1)
        scale(y, x, ndrange=x.size)
        add_up(total, 0, y, ndrange=x.size)
        return float(total[0])

    value, gradient = s2s.value_and_grad(loss)(np.ones(3))
    assert (value, *gradient) == (7, 2, 2, 2) and bool(recorded) != whole


def test_one_array_as_two_arguments(recorded):
    def loss(x, y):
        out = np.empty_like(x)
        scale(out, x, y[0], ndrange=x.size)
        return total_of(out)

    x = np.array([3.0, 4.0])
    np.testing.assert_array_equal([s2s.grad(loss)(x, x), *s2s.grad(loss, (0, 1))(x, x)], [[3, 3], [3, 3], [7, 0]])
    assert recorded == [loss]


def test_what_python_alone_can_do_after_a_write_is_recorded_from_the_start(recorded):
    def loss(x, limit):
        square(x, ndrange=x.size)
        return total_of(x) * math.tanh(math.sqrt(limit))

    for limit in (1e300, math.inf):
        x = np.array([2.0, 3.0])
        np.testing.assert_array_equal([s2s.grad(loss)(x, limit), x], [[4, 6], [4, 9]])
    assert recorded == [loss]


@pytest.mark.parametrize(
    ("size", "place", "error", "words", "left"),
    [(3, 0, IndexError, "more threads", 2), (-1, 0, s2s.Error, "is -1", 2), (2, 2, IndexError, "index 2", 4)],
)
def test_errors_are_those_of_a_plain_call(size, place, error, words, left, recorded):
    def loss(x, size, place):
        square(x, ndrange=size)
        return x[place]

    with pytest.raises(error, match=words):
        s2s.grad(loss)(x := np.full(2, 2.0), size, place)
    np.testing.assert_array_equal([x, s2s.grad(loss)(np.full(2, 2.0), 2, -1)], [[left] * 2, [0, 4]])
    assert recorded == [loss]


def test_a_search_between_launches_is_refused():
    def loss(x):
        square(x, ndrange=x.size)
        low, high = 0, 3
        for _ in range(50):
            third = (high - low) / 3
            if abs(low + third - x[0]) < abs(high - third - x[0]):
                high -= third
            else:
                low += third
        return low * x[1]

    with pytest.raises(s2s.Error, match="by comparisons"):
        s2s.grad(loss)(np.array([1.1, 2.0]))


def test_an_atomic_maximum_is_recorded(recorded):
    def loss(x):
        top = np.zeros(1)
        highest(top, x, ndrange=x.size)
        return top[0]

    np.testing.assert_array_equal(s2s.grad(loss)(np.array([1.0, 3.0, 2.0])), [0, 1, 0])
    assert recorded == [loss]


@s2s.kernel
def amplify(x):
    x[s2s.global_index()] *= GAIN


def test_a_changed_constant_or_kernel_is_seen(monkeypatch, recorded):
    def loss(x):
        amplify(x, ndrange=1)
        return x[0]

    found = [s2s.grad(loss)(np.full(1, 5.0))[0]]
    for name, value in [("GAIN", 3.0), ("amplify", square)]:
        monkeypatch.setitem(globals(), name, value)
        found.append(s2s.grad(loss)(np.full(1, 5.0))[0])
    assert found == [2, 3, 10] and not recorded


def test_a_kernel_that_captures_what_is_written_is_refused():
    table = np.ones(2)

    @s2s.kernel
    def look_up(out):
        out[s2s.global_index()] = table[0]

    def loss(x, table):
        table[:] = x
        out = np.zeros(2)
        look_up(out, ndrange=2)
        return out.sum()

    with pytest.raises(s2s.Error, match="global or a closure"):
        s2s.grad(loss)(np.ones(2), table)


def test_a_long_loop_of_launches_under_the_recorder():
    def grow(x):
        y, z = x.copy(), np.zeros_like(x)
        for _ in range(100):
            scale(z, y, 1.01, ndrange=x.size)
            y, z = z, y
        return y

    x = np.ones(2)
    value, pullback = s2s.vjp(grow, x)
    np.testing.assert_allclose([value, *pullback(x), s2s.jvp(grow, (x,), (x,))[1]], 1.01**100)
