import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import s2s
from tests.interop import functions

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("interpreted")]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def tensors(torch):
    return [torch.tensor(a, requires_grad=True) for a in functions.inputs()]


def floats(torch, tree):
    parts = torch.utils._pytree.tree_leaves(tree)
    return tuple(part for part in parts if torch.is_tensor(part) and part.is_floating_point())


@pytest.mark.parametrize("name", functions.NAMES)
def test_values_and_two_orders(torch, tensors, name):
    f, reference = functions.pairs(torch)[name]
    wrapped, before = s2s.to_torch(f), [t.detach().clone() for t in tensors]
    torch.testing.assert_close(floats(torch, wrapped(*tensors)), floats(torch, reference(*tensors)))
    with torch.no_grad():
        torch.testing.assert_close(floats(torch, wrapped(*tensors)), floats(torch, reference(*tensors)))
    assert torch.autograd.gradcheck(lambda *a: floats(torch, wrapped(*a)), tensors, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda *a: floats(torch, wrapped(*a)), tensors, fast_mode=True)
    assert all(map(torch.equal, tensors, before))


@pytest.mark.parametrize("name", ["layer", "energy"])
def test_later_calls_take_their_own_constants(torch, tensors, name):
    f, reference = functions.pairs(torch)[name]
    wrapped, (x, w, _) = s2s.to_torch(f), tensors

    def derivatives(y):
        first = torch.autograd.grad(y.sin().sum(), x, retain_graph=True)[0]
        return first, torch.autograd.grad(torch.autograd.grad(y.sin().sum(), x, create_graph=True)[0].sum(), w)

    for gain in (0.5, 2.0, 3.0):
        torch.testing.assert_close(derivatives(wrapped(x, w, gain)), derivatives(reference(x, w, gain)))


def test_torch_func(torch, tensors):
    f, reference = functions.pairs(torch)["energy"]
    wrapped, (x, w, gain) = s2s.to_torch(f), [t.detach() for t in tensors]
    batch = torch.stack([x, 2 * x])
    for transform in (lambda g: torch.func.vmap(torch.func.grad(g), (0, None, None)), torch.func.hessian):
        given = batch if transform is not torch.func.hessian else x
        torch.testing.assert_close(transform(wrapped)(given, w, gain), transform(reference)(given, w, gain))


def test_compiled_module_in_float32(torch, monkeypatch):
    monkeypatch.delenv("S2S_DISABLE_JIT")

    class Model(torch.nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.layer, self.w = layer, torch.nn.Parameter(torch.linspace(-1, 1, 6).reshape(2, 3))

        def forward(self, x):
            return self.layer(x.cos(), self.w, gain=0.5).relu_().sum()

    f, reference = functions.pairs(torch)["layer"]
    x, ours, theirs = torch.arange(8.0).reshape(4, 2), copy.deepcopy(Model(s2s.to_torch(f))), Model(reference)
    loss = torch.compile(ours, backend="aot_eager")(x)
    loss.backward()
    theirs(x).backward()
    torch.testing.assert_close((loss, ours.w.grad), (theirs(x), theirs.w.grad))


def test_a_function_that_only_reads_gets_the_tensors_own_memory(torch, monkeypatch):
    monkeypatch.delenv("S2S_DISABLE_JIT")
    x, w = torch.ones(2, 100_000), torch.ones(100_000, 3, requires_grad=True)
    layer = s2s.to_torch(lambda x, w: functions.layer(x, w, 0.5))
    layer(x, w)
    tracemalloc.start()
    layer(x, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


def test_an_input_changed_before_the_backward_pass_raises(torch, tensors):
    x = tensors[0] * 1
    y = s2s.to_torch(functions.layer)(x, *tensors[1:])
    x.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_numpy_constants_and_buffers_may_change_before_the_backward_pass(torch, tensors):
    x, w, buffer = tensors[0], functions.inputs()[1], np.empty((3, 2))
    want = torch.tanh(x @ torch.tensor(w))

    def buffered(x):
        buffer[:] = x**2
        return buffer

    y, z = s2s.to_torch(functions.layer)(x, w, 1.0), s2s.to_torch(buffered)(x)
    w[:], buffer[:] = 0, 0
    torch.testing.assert_close(z, x**2)
    torch.testing.assert_close(torch.autograd.grad((y + z).sum(), x), torch.autograd.grad((want + x**2).sum(), x))


def test_strides_repeats_complex_and_pickling(torch):
    wrapped = pickle.loads(pickle.dumps(s2s.to_torch(functions.layer)))
    x = torch.linspace(-1, 1, 4, dtype=torch.double).reshape(2, 2).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: wrapped(x, x.T, x[0, 0]), [x])
    assert torch.autograd.gradcheck(lambda x: wrapped(x[0].expand(3, 2), x.flip(0)[:, ::2].clone(), 2.0), [x])
    z = torch.tensor([1 + 2j, 0.5j], dtype=torch.cdouble, requires_grad=True)
    assert torch.autograd.gradcheck(s2s.to_torch(lambda z: np.exp(z) * np.abs(z)), [z])


def test_refusals(torch, tensors):
    with pytest.raises(s2s.Error, match="bfloat16"):
        s2s.to_torch(np.sin)(torch.ones(2, dtype=torch.bfloat16))
    with pytest.raises(s2s.Error, match="holds no numbers"):
        s2s.to_torch(lambda x: x.fill(0))(tensors[0])
    rng = np.random.default_rng(0)
    noisy = s2s.to_torch(lambda x: np.sum(x**2 * rng.random(x.shape)))(tensors[0])
    with pytest.raises(s2s.Error, match="runs again"):
        torch.autograd.grad(noisy, tensors[0], create_graph=True)
