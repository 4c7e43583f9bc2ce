import numpy as np
import pytest

import s2s
from tests.interop import functions

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("interpreted")]


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    yield jax
    jax.config.update("jax_enable_x64", False)


def same(jax, got, want):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-10, atol=1e-12), got, want)


def loss_of(jax, f):
    return lambda *args: sum(jax.numpy.sin(leaf).sum() for leaf in jax.tree.leaves(f(*args)))


@pytest.mark.parametrize("name", functions.NAMES)
def test_grad_jit_and_vmap(jax, name):
    f, reference = functions.pairs(jax.numpy)[name]
    wrapped, args = s2s.to_jax(f), [jax.numpy.asarray(a) for a in functions.inputs()]
    same(jax, wrapped(*args), reference(*args))
    batch = jax.numpy.stack([args[0], 2 * args[0]], 1)
    ours, theirs = (
        jax.vmap(jax.value_and_grad(loss_of(jax, g), (0, 1, 2)), (1, None, None)) for g in (wrapped, reference)
    )
    want = jax.jit(theirs)(batch, *args[1:])
    same(jax, jax.jit(ours)(batch, *args[1:]), want)
    same(jax, ours(batch, *args[1:]), want)
    same(jax, args, list(functions.inputs()))


def test_forward_mode_and_second_order(jax):
    f, reference = functions.pairs(jax.numpy)["layer"]
    args = functions.inputs()
    for transform in (jax.jacfwd, jax.hessian, lambda g: jax.jacrev(jax.grad(g))):
        ours, theirs = (jax.jit(transform(loss_of(jax, g))) for g in (s2s.to_jax(f), reference))
        same(jax, ours(*args), theirs(*args))


def test_complex_gradients_follow_jax(jax):
    z = jax.numpy.array([1 + 2j, 0.5j])
    ours, theirs = s2s.to_jax(lambda z: np.exp(z) * np.abs(z)), lambda z: jax.numpy.exp(z) * abs(z)
    same(jax, jax.vjp(ours, z)[1](z**2), jax.vjp(theirs, z)[1](z**2))


def test_compiled_in_float32_inside_a_scan(monkeypatch):
    jax = pytest.importorskip("jax")
    monkeypatch.delenv("S2S_DISABLE_JIT")
    f, reference = functions.pairs(jax.numpy)["layer"]
    x, w, _ = (np.float32(a) for a in functions.inputs())

    def gradient(g):
        return jax.grad(lambda w: jax.lax.scan(lambda x, _: (g(x, w, 0.5), None), x, length=3)[0].sum())(w)

    assert gradient(s2s.to_jax(f)).dtype == np.float32
    np.testing.assert_allclose(gradient(s2s.to_jax(f)), gradient(reference), rtol=1e-4)


def test_shapes_that_a_trial_cannot_learn(jax):
    def tail(x):
        if x[0] < 1:
            raise ValueError("too small")
        return x[1:] ** 2

    x = jax.numpy.arange(1.0, 4.0)
    with pytest.raises(s2s.Error, match="result_shape"):
        jax.jit(s2s.to_jax(tail))(x)
    wrapped = s2s.to_jax(tail, result_shape=lambda x: jax.ShapeDtypeStruct((x.size - 1,), x.dtype))
    same(jax, jax.jit(jax.grad(lambda x: wrapped(x).sum()))(x), np.array([0.0, 4, 6]))
    with pytest.raises(s2s.Error, match="was promised"):
        s2s.to_jax(tail, result_shape=jax.ShapeDtypeStruct((5,), x.dtype))(x)


def test_a_function_that_draws_is_refused(jax):
    rng = np.random.default_rng(0)
    with pytest.raises(s2s.Error, match="runs again"):
        jax.grad(s2s.to_jax(lambda x: x * rng.random()))(1.0)
