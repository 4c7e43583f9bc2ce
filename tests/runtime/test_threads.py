import numba
import numpy as np
import pytest
from numba import njit, prange

from s2s.runtime import atomic_add, chunk_start, run_chunks, thread_count


def test_every_chunk_runs_once_with_any_arguments(jit, live_allocations):
    @jit
    def chunk(k, out, pair, text, nothing, flag):
        out[k] += pair[0][k] * pair[1] + len(text) + (nothing is None) + flag

    @jit
    def run(out):
        run_chunks(chunk, out.size, out, (np.arange(out.size), 0.5), "abc", None, True)

    before = live_allocations()
    for count in (0, 1, 2, 3, 37):
        out = np.zeros(count)
        run(out)
        np.testing.assert_array_equal(out, np.arange(count) * 0.5 + 5)
    assert live_allocations() == before


def test_the_lowest_exception_is_raised_after_all_finish(jit):
    @jit
    def chunk(k, done, first):
        done[k] = True
        if k == first:
            raise ValueError("chunk", k)
        if k > first:
            raise KeyError("later")

    run = jit(lambda done, first: run_chunks(chunk, done.size, done, first))
    for count, first in ((1, 0), (8, 0), (8, 3), (8, 7)):
        done = np.zeros(count, bool)
        with pytest.raises(ValueError) as caught:
            run(done, first)
        assert caught.value.args == ("chunk", first)
        assert done.all()


def test_two_launches_in_one_function_and_no_lost_update():
    @njit
    def add(k, total, value):
        for _ in range(20_000):
            atomic_add(total, 0, value)

    @njit
    def run(total):
        run_chunks(add, 4, total, 1.0)
        run_chunks(add, 4, total, 1j)

    total = np.zeros(1, complex)
    run(total)
    assert total[0] == 80_000 + 80_000j


def test_chunks_cover_the_iterations(jit):
    starts = jit(lambda count, n: [chunk_start(k, count, n) for k in range(count + 1)])
    assert starts(4, 10) == [0, 3, 6, 8, 10]
    assert starts(4, 3) == [0, 1, 2, 3, 3]
    assert starts(2, 0) == starts(2, -5) == [0, 0, 0]
    assert starts(2, 2**63 - 1) == [0, 2**62, 2**63 - 1]


def test_thread_count(jit):
    assert jit(lambda: thread_count())() == numba.get_num_threads()


@pytest.mark.slow
def test_the_split_is_that_of_prange():
    @njit(parallel=True)
    def owners(out):
        for i in prange(out.size):
            out[i] = numba.get_thread_id()

    count = numba.get_num_threads()
    if numba.threading_layer() == "tbb":
        pytest.skip("TBB gives chunks to threads as they become free")
    for n in (1, 5, 64, 101):
        out = np.empty(n, int)
        owners(out)
        assert list(np.searchsorted(out, range(count + 1))) == [chunk_start(k, count, n) for k in range(count + 1)]


ON_A_LAYER = """
    import os, sys
    from concurrent.futures import ThreadPoolExecutor
    import numba, numpy as np
    from numba import njit, prange
    from numba.np.ufunc import parallel
    from s2s.runtime import atomic_add, run_chunks, thread_count

    @njit
    def mark(k, out):
        atomic_add(out, k, 1)

    @njit
    def nest(k, out):
        run_chunks(mark, out.shape[1], out[k])

    @njit(cache=True)
    def run(out):
        run_chunks(nest, out.shape[0], out)

    @njit(cache=True)
    def outer(out):
        run(out)
        return thread_count()

    def check(function, shape=(5, 3)):
        out = np.zeros(shape)
        result = function(out)
        assert (out == 1).all()
        return result

    check(run, (1, 1))
    assert not parallel._is_initialized
    check(run)
    if sys.argv[1] == "cached":
        print(sum(run.stats.cache_hits.values()), check(outer), sum(outer.stats.cache_hits.values()))
        sys.exit()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: check(run), range(30)))

    @njit(parallel=True)
    def inside_prange(out):
        for i in prange(out.shape[0]):
            run_chunks(mark, out.shape[1], out[i])
    check(inside_prange)

    @njit
    def identify(k, ids):
        ids[k] = numba.get_thread_id()
    @njit
    def threads_used():
        ids = np.empty(8, np.int64)
        run_chunks(identify, 8, ids)
        return ids, thread_count()
    for limit in (1, 2, 4):
        numba.set_num_threads(limit)
        ids, count = threads_used()
        assert count == limit == numba.get_num_threads()
        assert len(set(ids)) <= limit if numba.threading_layer() == "tbb" else len(set(ids)) == limit

    if hasattr(os, "fork"):
        if os.fork() == 0:
            check(run)
            os._exit(0)
        assert os.wait()[1] == 0
    print(numba.threading_layer())
"""


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_each_layer_with_nesting_concurrency_fork_and_the_cache(layer, run_script):
    pytest.importorskip(
        "numba.np.ufunc." + {"omp": "omppool", "tbb": "tbbpool"}.get(layer, layer), exc_type=ImportError
    )
    environment = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "4"}
    assert run_script(ON_A_LAYER, "all", **environment) == layer
    assert run_script(ON_A_LAYER, "cached", **environment) == "1 4 0"
    assert run_script(ON_A_LAYER, "cached", **environment) == "1 4 1"
