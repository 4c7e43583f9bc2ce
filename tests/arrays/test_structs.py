from collections import namedtuple

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

import s2s

pytestmark = pytest.mark.usefixtures("interpreted")

Layer = namedtuple("Layer", "weights bias")
Model = namedtuple("Model", "layers gain steps name")
X, Y = np.array([1.0, 2.0, 3.0]), np.array([4.0, 5.0, 7.0])


def test_nested_fields_of_every_kind():
    @njit
    def loss(model):
        total = 0.0
        for layer in model.layers:
            total += model.gain * np.sum(layer.weights**model.steps) + layer.bias
        return total if model.name == "full" else 0.0

    gradient = s2s.grad(loss)(Model((Layer(X, 0.5), Layer(Y, 1.5)), np.float32(3), 2, "full"))
    assert (type(gradient), type(gradient.layers[1]), gradient.steps, gradient.name) == (Model, Layer, None, None)
    assert (gradient.gain, type(gradient.gain)) == (X @ X + Y @ Y, np.float32)
    for layer, weights in zip(gradient.layers, (X, Y), strict=True):
        assert_allclose(layer.weights, 6 * weights)
        assert layer.bias == 1


def test_active_and_constant_fields_side_by_side():
    @njit
    def apply(layer):
        layer.bias[0] += layer.weights[1]
        return layer.weights @ layer.bias

    @njit
    def loss(x, data):
        return apply(Layer(x, data))

    data = Y.copy()
    assert_allclose(s2s.grad(loss)(X, data), [6, 5 + 1, 7])
    assert_allclose(data, [6, 5, 7])


def test_one_array_in_two_fields_inside_is_one_variable():
    @njit
    def square_first(layer):
        layer.weights[0] *= layer.bias[0]
        return np.sum(layer.bias * layer.weights)

    @njit
    def loss(x):
        y = 2 * x
        return square_first(Layer(y, y))

    assert_allclose(s2s.grad(loss)(X), [64, 16, 24])


def test_one_array_in_two_fields_of_an_argument():
    @njit
    def reads(layer):
        return np.sum(layer.weights * layer.bias**2)

    @njit
    def writes(layer):
        layer.weights[0] = 0.0
        return np.sum(layer.bias)

    assert_allclose(s2s.grad(reads)(Layer(X, X)), [X**2, 2 * X**2])
    with pytest.raises(s2s.Error, match="share memory"):
        s2s.grad(writes)(Layer(*[X.copy()] * 2))


def test_a_tuple_indexed_at_run_time():
    @njit
    def loss(x, data, order):
        fields = (x.copy(), data.copy(), 3 * x)
        for k in order:
            fields[k][:] *= fields[k - 1]
        return np.sum(fields[order[-1]])

    assert_allclose(s2s.grad(loss)(X, Y, np.array([0, 1])), 6 * X * Y)
    assert_allclose(s2s.grad(loss)(X, Y, np.array([2])), 3 * Y)
    assert_allclose(s2s.hvp(loss, (X, Y, np.array([0, 1])), (np.ones(3),), 0)[0], 6 * Y)


def test_a_struct_that_a_loop_carries():
    @njit
    def loss(state):
        for _ in range(3):
            state = Layer(state.weights * state.bias, 2 * state.bias)
        return np.sum(state.weights)

    gradient = s2s.grad(loss)(Layer(X, 0.5))
    assert_allclose(gradient.weights, 1)
    assert_allclose(gradient.bias, 24 * 0.25 * 6)
