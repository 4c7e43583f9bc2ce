"""What has no derivative in a kernel is refused by name, at its line."""

import numpy as np
import pytest
from numba import cuda, float64

import s2s
from tests.cuda.conformance import charge_up


@cuda.jit
def shuffle(x):
    x[cuda.grid(1)] = cuda.shfl_down_sync(0xFFFFFFFF, x[cuda.grid(1)], 1)


@cuda.jit
def whole_grid(x):
    cuda.cg.this_grid().sync()
    x[0] *= 2


@cuda.jit
def last_block(x):
    x[cuda.grid(1)] *= 2
    cuda.threadfence()
    x[0] += x[1]


@cuda.jit
def large_tile(x):
    tile = cuda.shared.array(4000, float64)
    tile[cuda.threadIdx.x] = x[cuda.threadIdx.x]
    cuda.syncthreads()
    x[cuda.threadIdx.x] = tile[0]


@cuda.jit
def divergent(x):
    if cuda.threadIdx.x == 0:
        cuda.syncthreads()
    x[cuda.threadIdx.x] *= 2


@cuda.jit
def allocating(x):
    x[0] = np.zeros(x.size)[0] + x[1]


@cuda.jit
def maximum_then_store(x):
    cuda.atomic.max(x, 0, x[1] * 2)
    cuda.syncthreads()
    x[0] *= 2


def gradient(launch):
    return s2s.grad(lambda x: (launch(x), x.sum())[1])(np.ones(2))


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (shuffle, "`cuda.shfl_down_sync`"),
        (whole_grid, "`cuda.cg.this_grid`"),
        (last_block, "threadfence"),
        (divergent, "skip a barrier"),
        (allocating, "cannot allocate"),
        (maximum_then_store, "written again after this atomic max"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_refused(kernel, words, simulator):
    with pytest.raises(s2s.Error, match=words) as caught:
        gradient(kernel[1, 2])
    first = kernel.py_func.__code__.co_firstlineno
    assert caught.value.span.file == __file__ and first < caught.value.span.line <= first + 4


def test_the_old_value_of_an_active_atomic(simulator):
    with pytest.raises(s2s.Error, match="old value"):
        gradient(lambda x: charge_up[1, 2](x, np.zeros(1), x.copy()))


def test_a_tangent_that_needs_more_shared_memory_than_a_block_has(simulator):
    np.testing.assert_array_equal(gradient(large_tile[1, 2]), [2, 0])  # the reverse kernel holds only the shadow
    with pytest.raises(s2s.Error, match="64000 bytes of shared memory"):
        s2s.jvp(lambda x: (large_tile[1, 2](x), x.sum())[1], (np.ones(2),), (np.ones(2),))


def test_an_adjoint_that_needs_more_shared_memory_than_a_block_has(simulator):
    from tests.cuda.features import scan

    with pytest.raises(s2s.Error, match="bytes of shared memory"):
        gradient(scan[1, 2, 0, 50_000])


def test_active_data_in_a_closure(simulator):
    def loss(gain):
        @cuda.jit
        def scale(x):
            x[0] *= gain

        scale[1, 1](x := np.ones(1))
        return x[0]

    with pytest.raises(s2s.Error, match="from a global or a closure"):
        s2s.grad(loss)(2.0)
