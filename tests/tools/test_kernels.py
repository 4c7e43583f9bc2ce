"""Kernels through the command, generated modules and the hook."""

import importlib
import pickle
import sys

import numpy as np
import pytest

import s2s

PORTABLE = """
    import s2s

    @s2s.kernel
    def square(x, a):
        i = s2s.global_index()
        x[i] *= a * x[i]

    @s2s.kernel
    def halve(out, x):
        i, j = s2s.global_index()
        y = x[i, j]
        while y > 1:
            y = 0.25 * y * y ** 0.5
        s2s.atomic.max(out, 0, y)

    def inputs():
        return np.array([1.0, 2.0, 3.0]), 2.0
"""
SQUARE = "k.py:square", "--inputs", "k.py:inputs"


@pytest.mark.parametrize("alone", [(), ("--standalone",)])
def test_a_generated_portable_kernel(command, save, stored, tmp_path, alone):
    save("k.py", PORTABLE)
    assert command("gen", *SQUARE, *alone, "-o", "out.py").exit_code == 0
    module, x, d_x = stored(tmp_path / "out.py"), np.array([1.0, 2.0, 3.0]), np.ones(3)
    saved = module.square_forward(x, 2.0, ndrange=2)
    assert x.tolist() == [2.0, 8.0, 3.0]
    x[:] = 0
    assert (module.square_reverse(d_x, saved), d_x.tolist()) == (5.0, [4.0, 8.0, 1.0])
    for args, ndrange in (((x, 2), 3), ((x, 2.0), (1, 1)), ((x, 2.0), None)):
        with pytest.raises(TypeError if alone else s2s.Error):
            module.square_forward(*args, ndrange=ndrange)


@pytest.mark.slow
def test_counted_loops_and_extremes(command, save, stored, model, tmp_path):
    save("k.py", PORTABLE)
    assert command("gen", "k.py:halve", "--types", "f8[::1], f8[:, ::1]", "-o", "out.py").exit_code == 0
    module, x = stored(tmp_path / "out.py"), np.array([[0.5, 9.0, 2.0], [3.0, 0.1, 7.0]])
    d_x, out, wanted = np.zeros((2, 3)), np.zeros(1), np.zeros(1)
    module.halve_reverse(np.ones(1), d_x, module.halve_forward(out, x, ndrange=x.shape))
    halve, step = model(PORTABLE).halve, np.zeros(1)
    halve(wanted, x, ndrange=x.shape)
    halve(step, x + 1e-7, ndrange=x.shape)
    assert out == wanted and np.count_nonzero(d_x) == 1 and d_x.sum() == pytest.approx((step - wanted)[0] / 1e-7, 1e-4)


def test_a_generated_tangent(command, save, stored, tmp_path):
    save("k.py", PORTABLE)
    assert command("gen", *SQUARE, "--mode", "forward", "-o", "out.py").exit_code == 0
    x, d_x = np.array([1.0, 2.0]), np.ones(2)
    stored(tmp_path / "out.py").square_tangent(x, 2.0, d_x, 1.0, ndrange=2)
    assert d_x.tolist() == [5.0, 12.0]


@pytest.mark.slow
def test_show_explain_and_check(command, save):
    save("k.py", PORTABLE)
    assert "def square_reverse" in command("show", *SQUARE).stdout
    said = command("explain", *SQUARE, "--launch", "1000").stdout
    assert (
        "8 bytes for each thread, 8 kB in all, because line 9 overwrites it" in said and "`d_x`: a plain write" in said
    )
    assert command("check", *SQUARE).exit_code == command("check", *SQUARE, "--launch", "x").exit_code == 2
    assert "agrees" in command("check", *SQUARE, "--launch", "3").stdout


def test_the_hook(model, interpreted, monkeypatch):
    name = f"s2s.derived.{model(PORTABLE).__name__}"
    derived, x, d_x = importlib.import_module(name), np.array([1.0, 2.0]), np.ones(2)
    assert derived.square_reverse(d_x, derived.square_forward(x, 2.0, ndrange=2)) == 5.0 and d_x.tolist() == [4.0, 8.0]
    assert pickle.loads(pickle.dumps(derived.square_forward)) is derived.square_forward
    assert "grad_square" not in dir(sys.modules.pop(name))


CUDA = """
    from numba import cuda, float64

    @cuda.jit
    def square(x, a):
        tile = cuda.shared.array(4, float64)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        tile[t] = x[i]
        cuda.syncthreads()
        for _ in range(2):
            x[i] *= a * tile[3 - t]

    def inputs():
        return np.arange(1.0, 9.0), 0.5
"""
SCRIPT = """
import numpy as np, k
from numba import cuda
from cli.main import main

for words in (["gen", "-o", "plain.py"], ["gen", "--standalone", "-o", "alone.py"], ["show"], ["explain"]):
    main([*words, "k.py:square", "--inputs", "k.py:inputs"], standalone_mode=False)
main(["check", "k.py:square", "--inputs", "k.py:inputs", "--launch", "2, 4", "--wrt", "a"], standalone_mode=False)
import alone, plain, s2s.derived.k as hooked

start = np.arange(1.0, 9.0)
other = start.reshape(2, 4)[:, ::-1].ravel()
for module in (alone, plain, hooked):
    for place in (np.copy, cuda.to_device):
        x, d_x = place(start), place(np.ones(8))
        d_a = module.square_reverse(d_x, module.square_forward[2, 4](x, 0.5))
        assert np.allclose([d_x[i] for i in range(8)], 0.25 * other**2 + 0.5 * start * other)
        assert np.isclose(d_a, start @ other**2) and x[0] == 4
try:
    plain.square_forward[(2, 2), 4](start, 0.5)
except s2s.Error as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize("simulated", ["1", pytest.param("0", marks=pytest.mark.gpu)])
def test_a_cuda_kernel(save, python, simulated):
    save("k.py", CUDA)
    said = python("-c", "import s2s\n" + SCRIPT, NUMBA_ENABLE_CUDASIM=simulated)
    for words in ("@cuda.jit", "summed within the block", "has a barrier", "agrees", "with gridDim.y = 1, not 2"):
        assert words in said
    if simulated == "1":
        python("-m", "ruff", "check", "--isolated", "plain.py", "alone.py")


@pytest.mark.gpu
@pytest.mark.parametrize("alone", [(), ("--standalone",)])
def test_a_generated_portable_kernel_on_a_gpu(command, save, stored, tmp_path, alone):
    import cupy

    save("k.py", PORTABLE)
    assert command("gen", *SQUARE, "--gpu", *alone, "-o", "out.py").exit_code == 0
    module, x, d_x = stored(tmp_path / "out.py", jit=True), cupy.arange(1.0, 1001.0), cupy.ones(1000)
    saved = module.square_forward(x, 2.0, ndrange=1000)
    assert x.tolist() == [2 * k * k for k in range(1, 1001)]
    x[:] = 0
    assert module.square_reverse(d_x, saved) == sum(k * k for k in range(1, 1001))
    assert d_x.tolist() == [4 * k for k in range(1, 1001)]
