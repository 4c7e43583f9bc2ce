import pytest

EVERY_HELPER = """
    import numpy as np
    from numba import njit, prange, types
    from numba.np.ufunc import parallel
    from s2s.runtime import *
    assert not parallel._is_initialized
    VECTOR = types.float64[:]

    @njit
    def chunk(k, total, x):
        atomic_add(total, 0, x[k])

    @njit(parallel=True, cache=True)
    def run(x):
        total, lanes = np.zeros(1), new_lanes(x.size)
        for i in prange(x.size):
            tape, zeros = open_lane(lanes, i), scratch_zeros(20_000, np.float64)
            cell = scratch(common_extent(1, 2), types.float64)
            check_extent(1, cell.size)
            atomic_take(cell, 0)
            atomic_add(cell, 0, log(exp(x[i])) + tanh(zeros[i]) + sin(x[i]) ** 2 + cos(x[i]) ** 2)
            push(tape, VECTOR, convert(cell, VECTOR))
            push(tape, VECTOR, placeholder(VECTOR))
            again = lane(lanes, i)
            rewind(again)
            pop(again, VECTOR)
            saved = pop(again, VECTOR)
            right = same_view(saved, cell) and not overlap(saved, zeros) and thread_count() > 0
            one = add_any_order(sin(x[i]) ** 2, cos(x[i]) ** 2) * nonzero(chunk_start(1, 2, 2))
            atomic_add(total, 0, scale(select(right, one, 0.0), saved[unsigned(0)]))
            run_chunks(chunk, x.size, total, x)
        return total

    print(round(run(np.arange(4.0))[0], 9), sum(run.stats.cache_hits.values()) if hasattr(run, "stats") else None)
"""


@pytest.mark.slow
def test_every_helper_in_a_prange_then_from_the_cache_then_as_python(run_script):
    assert run_script(EVERY_HELPER) == "34.0 0"
    assert run_script(EVERY_HELPER) == "34.0 1"
    assert run_script(EVERY_HELPER, NUMBA_DISABLE_JIT="1") == "34.0 None"
