"""`s2s.kernel`: its names, its launches, and what it does with bad input."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numba import cuda

import s2s


@s2s.kernel
def places(out):
    i, j = s2s.global_index()
    out[i, j, 0], out[i, j, 1] = s2s.local_index()
    out[i, j, 2], out[i, j, 3] = s2s.group_index()
    out[i, j, 4], out[i, j, 5] = s2s.group_size()


@s2s.kernel
def sum_of_squares(total, x):
    tile = s2s.shared_array(4, np.float64)
    t = s2s.local_index()
    tile[t] = x[s2s.global_index()] ** 2
    half = s2s.group_size() // 2
    while half:
        s2s.barrier()
        if t < half:
            tile[t] += tile[t + half]
        half //= 2
    if t == 0:
        s2s.atomic.add(total, 0, tile[0])


@s2s.kernel
def square(x):
    i = s2s.global_index()
    x[i] *= x[i]


@s2s.kernel
def checked(x):
    if x[s2s.global_index()] < 0:
        raise ValueError("negative")


@s2s.kernel
def skipping(x):
    i = s2s.global_index()
    if x[i] > 0:
        s2s.barrier()
    x[i] = 2 * x[i]


@pytest.fixture(params=["cpu", "gpu"])
def place(request, simulator, interpreted):
    return cuda.to_device if request.param == "gpu" else np.array


def test_indices_follow_the_axes_of_ndrange(place):
    out = place(np.zeros((3, 5, 6), np.int64))
    places(out, ndrange=(3, 5), group=(2, 3))
    i, j = np.indices((3, 5))
    np.testing.assert_array_equal(out, np.dstack([i % 2, j % 3, i // 2, j // 3, 0 * i + 2, 0 * j + 3]))


def test_a_group_that_does_not_divide_ndrange_needs_no_guard(place):
    def loss(x):
        sum_of_squares(total := place(np.zeros(1)), place(x), ndrange=x.size, group=4)
        return total[0]

    x = np.arange(1.0, 8.0)
    value, gradient = s2s.value_and_grad(loss)(x)
    assert loss(x) == value == x @ x
    np.testing.assert_allclose(gradient, 2 * x)


def test_autodiff_takes_a_configured_launch(place):
    x, shadow = place(np.arange(3.0)), place(np.full(3, 5.0))
    assert s2s.autodiff(s2s.Reverse, square.configure(ndrange=3), s2s.Duplicated(x, shadow)) == (None, (None,))
    np.testing.assert_array_equal([np.array(x), np.array(shadow)], [[0, 1, 4], [0, 10, 20]])


def test_an_empty_ndrange_does_nothing(place):
    square(x := place(np.full(2, 3.0)), ndrange=0)
    np.testing.assert_array_equal(x, [3, 3])


def test_a_barrier_that_some_threads_skip(place):
    skipping(place(np.ones(4)), ndrange=4)
    with pytest.raises(s2s.Error, match=r"(?s)test_portable.py:\d+: some threads .* skip a barrier.*if x\[i\] > 0"):
        skipping(place(np.array([1.0, -1.0, 1.0, 1.0])), ndrange=4)


@s2s.kernel
def spread(out, x):
    i, j = s2s.global_index()
    out[i, j] = x[i, j] ** 2


def test_a_broadcast_argument(interpreted):
    def loss(x):
        spread(out := np.empty((3, 2)), np.broadcast_to(x, (3, 2)), ndrange=(3, 2))
        return out.sum()

    np.testing.assert_allclose(s2s.grad(loss)(np.array([1.0, 2.0])), [6, 12])


@pytest.mark.slow
def test_an_error_on_a_cpu_thread_reaches_the_caller():
    x = np.ones(1_000_000)
    x[-5] = -1
    with pytest.raises(ValueError, match="negative"):
        checked(x, ndrange=x.size)


def test_an_ndrange_beyond_an_array(interpreted):
    with pytest.raises(IndexError, match="`x`.*axis 0"):
        square(x := np.full(3, 2.0), ndrange=4)
    np.testing.assert_array_equal(x, 2)


def test_host_and_device_arrays_mixed(simulator):
    with pytest.raises(s2s.Error, match="`total` is a host array and `x` a device array"):
        sum_of_squares(np.zeros(1), cuda.to_device(np.ones(4)), ndrange=4, group=4)


@pytest.mark.parametrize(
    "options",
    [{}, {"ndrange": -1}, {"ndrange": 2.0}, {"ndrange": (1,) * 4}, {"ndrange": 4, "group": 0}]
    + [{"ndrange": 4, "group": (2, 2)}, {"ndrange": 4, "group": 2048}],
)
def test_a_bad_grid(options):
    with pytest.raises(s2s.Error, match="ndrange|group"):
        square(np.ones(4), **options)


def test_the_names_have_no_meaning_outside_a_kernel():
    with pytest.raises(s2s.Error, match="outside a kernel"):
        s2s.global_index()


def test_a_kernel_pickles_by_name():
    assert pickle.loads(pickle.dumps(square)) is square


@pytest.mark.slow
def test_cpu_work_imports_no_gpu_package(tmp_path):
    script = tmp_path / "laptop.py"
    script.write_text(
        "import sys, numpy as np, s2s\n"
        "@s2s.kernel\n"
        "def square(x):\n"
        "    x[s2s.global_index()] **= 2\n"
        "print(s2s.grad(lambda x: (square(x, ndrange=1), x[0])[1])(np.full(1, 3.0)))\n"
        "print([name for name in sys.modules if name.startswith(('numba.cuda', 'cupy'))])\n"
    )
    code = f"import runpy; runpy.run_path({str(script)!r})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split("\n") == ["[6.]", "[]", ""]


@s2s.kernel
def multiply_into(out, x, w):
    i = s2s.global_index()
    if i % 4096 == 0:
        out[i] = x[i] * x[i] * w[i]


@pytest.mark.parametrize("change", ["slice", "launch", "constant", "none"])
def test_a_large_array_that_changes_after_a_launch_has_read_it(change, interpreted):
    def loss(x):
        y, w, out = x * 1, np.full(x.size, 3.0), np.zeros(x.size)
        for _ in range(2):
            multiply_into(out, y, w, ndrange=4097)
        if change == "slice":
            y[4000:] = 0
        elif change == "launch":
            square(y, ndrange=1)
        elif change == "constant":
            w[:] = 0
        return out.sum()

    gradient = s2s.grad(loss)(np.full(20_000, 2.0))
    assert gradient[0] == gradient[4096] == 12 and gradient.sum() == 24


@s2s.kernel
def add_terms(total, w, x, power):
    i, j = s2s.global_index()
    if x[i, j] > 0:
        s2s.atomic.add(total, 1, w[i] * x[i, j] ** power)


@pytest.mark.parametrize("whole", [False, True])
def test_a_kernel_that_only_adds_to_one_element(whole, interpreted, monkeypatch):
    monkeypatch.setattr(s2s.kernel, "exists", whole)

    def loss(w, exponent):
        total = w * w
        add_terms(total, w, x, exponent, ndrange=x.shape)
        return total[1] ** 2

    x, w = np.array([[1.0, 2.0], [-1.0, 4.0]]), np.array([0.5, 3.0])
    d_w, d_power = s2s.grad(loss, (0, 1))(w, 2.0)
    outer = 2 * (9 + 0.5 * 5 + 3 * 16)
    np.testing.assert_allclose([*d_w, d_power], outer * np.array([5, 6 + 16, 2 * np.log(2) + 48 * np.log(4)]))


def test_one_launch_serves_other_types_and_overlaps_in_turn(interpreted):
    launch, x = spread.configure(ndrange=(1, 2)), np.array([[2.0, 3.0]])
    launch(out := np.empty((1, 2)), x)
    launch(single := np.empty((1, 2), np.float32), x)
    launch(x, x)
    np.testing.assert_array_equal([out, single, x], [[[4, 9]]] * 3)


@pytest.mark.slow
def test_a_kernel_that_is_built_anew_follows_its_own_closure():
    def run(first, second):
        @s2s.kernel
        def scale(x):
            x[s2s.global_index()] *= factor

        x = np.ones(1)
        for factor in (first, second):  # noqa: B007
            scale(x, ndrange=1)
        return x[0]

    assert [run(2.0, 2.0), run(2.0, 3.0), run(5.0, 2.0)] == [4, 6, 10]


@s2s.kernel
def store_then_add(out, x):
    i = s2s.global_index()
    out[i] = x[i] + 1
    out[i] += x[i]


@pytest.mark.slow
def test_a_repeated_launch_checks_its_grid_its_types_and_its_overlaps(simulator):
    x = np.ones((3, 2))
    for out, given in [(x[1], x[0]), (x[2], x[1]), (x[0], x[0])]:
        store_then_add(out, given, ndrange=2)
    np.testing.assert_array_equal(x[:, 0], [4, 3, 7])
    store_then_add(x[1], x[0], ndrange=2)
    assert pickle.loads(pickle.dumps(store_then_add.configure(2))).kernel is store_then_add
    with pytest.raises(s2s.Error, match="a host array and `x` a device array"):
        store_then_add(x[1], cuda.to_device(x[0]), ndrange=2)
    with pytest.raises(s2s.Error, match="ndrange"):
        store_then_add(x[1], x[0], ndrange=2.0)


@pytest.mark.slow
def test_a_repeated_launch_follows_the_switch_for_the_debugger(monkeypatch):
    x, names = np.ones(2), set()
    for disabled in "001":
        monkeypatch.setenv("S2S_DISABLE_JIT", disabled)
        names.clear()
        sys.setprofile(lambda frame, event, arg: names.add(frame.f_code.co_name))
        try:
            square(x, ndrange=2)
        finally:
            sys.setprofile(None)
    assert any(name.startswith("square") for name in names)


def test_a_gpu_call_without_a_gpu_says_what_to_install(simulator, monkeypatch):
    x = cuda.to_device(np.ones(2))
    monkeypatch.setitem(sys.modules, "numba.cuda", None)
    with pytest.raises(s2s.Error, match=r"pip install 's2s-ad\[cuda\]'"):
        square(x, ndrange=2)
