import itertools

import numpy as np
import pytest
from numba import njit, types

from s2s.runtime import check_extent, common_extent, convert, overlap, repeats_elements, same_view

READONLY = types.Array(types.float64, 1, "A", readonly=True)


def test_extents(jit):
    common, check = jit(lambda n, m: common_extent(n, m)), jit(lambda n, m: check_extent(n, m))
    for n, m in itertools.product(range(4), repeat=2):
        if n == m or 1 in (n, m):
            assert (common(n, m),) == np.broadcast_shapes(n, m)
        else:
            with pytest.raises(ValueError, match="unable to broadcast"):
                common(n, m)
        if n in (1, m):
            check(n, m)
        else:
            with pytest.raises(ValueError, match="cannot assign slice"):
                check(n, m)


def test_overlap_agrees_with_numpy(jit):
    run = jit(lambda a, b: overlap(a, b))
    x = np.zeros(12)
    views = [x, x[:4], x[4:], x[3:5], x[5:5], x[::-1], x[3::-1], x[5::2], np.zeros(12)]
    for a, b in itertools.product(views, [*views, x.reshape(3, 4)[1:, ::-2], x[4:5].reshape(())]):
        assert run(a, b) == np.may_share_memory(a, b)


def test_repeats_elements_agrees_with_the_addresses(jit):
    run, x = jit(lambda a: repeats_elements(a)), np.arange(12.0)
    m, windows = x.reshape(3, 4), np.lib.stride_tricks.sliding_window_view(x, 3)
    views = [m[::-1, 1:], m.T[::2], m[:, 1:2], windows, windows[::3], windows[::-2].T, np.broadcast_to(x, (2, 12))]
    for view in views:
        assert run(view) == (np.unique(view).size < view.size)


def test_same_view(jit):
    run = jit(lambda a, b: same_view(a, b))
    x = np.zeros((4, 4))
    assert run(x, x[:])
    assert not any(run(x, other) for other in (x.T, x[:3], x.copy(), x.ravel(), x.view(np.int64)))


def test_convert(live_allocations):
    run = njit(lambda n: (convert(np.ones(n), READONLY), convert(n, np.float32)))
    before = live_allocations()
    assert run(3)[0].tolist() == [1, 1, 1]
    assert tuple(run.nopython_signatures[0].return_type) == (READONLY, types.float32)
    assert live_allocations() == before
    assert convert(run, READONLY) is run
