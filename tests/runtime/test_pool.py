import os
import tracemalloc

import numpy as np
import pytest
from numba import njit, types

from s2s.runtime import allocator, new_tape, push, run_chunks, scratch, scratch_zeros
from s2s.runtime.system import memory_limit

MB = 1 << 20
FLAG = types.boolean


@njit
def take(size):
    return scratch(size, np.uint8)


@njit
def take_zeros(size):
    return scratch_zeros(size, np.uint8)


@pytest.fixture
def pool():
    """The pool's counters, with nothing idle at the start."""
    state = allocator.state
    most_idle, state.most_idle = state.most_idle, 0
    take(MB), take_zeros(0)
    state.most_idle, state.peak = 1 << 30, 0
    assert state.idle == 0
    yield state
    state.most_idle = most_idle


def test_shapes_and_dtypes(jit):
    @jit
    def run(n):
        return (
            scratch(n, np.float32),
            scratch((n, np.uint8(3), 2), types.complex128),
            scratch_zeros((), FLAG),
            scratch_zeros((2, n), np.int16),
        )

    for n in (0, 5, 50_000):
        expected = np.empty(n, "f4"), np.empty((n, 3, 2), "c16"), np.zeros((), bool), np.zeros((2, n), "i2")
        for got, like in zip(run(n), expected, strict=True):
            assert (got.shape, got.dtype, got.flags.c_contiguous) == (like.shape, like.dtype, True)
            got[...] = 1
        assert not run(n)[3].any()


def test_bad_sizes(jit):
    run = jit(lambda n, m: scratch((n, m), np.float64))
    for n, m, error in [(-1, -1, ValueError), (2**40, 2**40, ValueError), (2**29, 2**29, MemoryError)]:
        with pytest.raises(error):
            run(n, m)


def test_the_largest_size_fails_cleanly(pool):
    used = pool.used
    with pytest.raises(MemoryError):
        take(2**63 - 1)
    assert pool.used == used


def test_blocks_are_reused_but_never_shared(pool, live_allocations):
    before = live_allocations()
    arrays = [take(70_000) for _ in range(1000)]
    addresses = {array.ctypes.data for array in arrays}
    assert len(addresses) == 1000 and all(address % 64 == 0 for address in addresses)
    for array in arrays:
        array[:] = 7
    del arrays, array
    arrays = [take_zeros(69_000) for _ in range(1000)]
    assert {array.ctypes.data for array in arrays} == addresses
    assert not any(array.any() for array in arrays)
    del arrays
    assert live_allocations() == before


def test_a_view_keeps_its_block(pool):
    view = take_zeros(MB)[10:]
    take(MB)[:] = 1
    assert not view.any()


def test_a_long_tape_reuses_its_memory(pool):
    @njit
    def write(n):
        tape = new_tape()
        for i in range(n):
            push(tape, np.float64, i)

    used = pool.used
    write(3 * MB)
    idle = pool.idle
    write(3 * MB)
    assert 23 * MB < idle == pool.idle < 34 * MB
    assert pool.used == used


@pytest.mark.parametrize("busy", [False, True])
def test_blocks_that_recent_work_did_not_need_are_freed(pool, busy):
    kept = take(MB) if busy else None
    take(20 * MB)
    take(MB)
    assert pool.idle == 21 * MB
    for _ in range(400 if busy else 40):
        take(MB)
    assert pool.idle == MB
    del kept


def test_idle_memory_has_a_ceiling(pool):
    pool.most_idle = 5 * MB
    arrays = [take(MB) for _ in range(10)]
    del arrays
    take(6 * MB)
    assert pool.idle == 5 * MB


def test_varying_sizes_do_not_pile_up(pool):
    tracemalloc.start()
    try:
        for size in np.random.default_rng(0).integers(MB, 200 * MB, 200):
            take(size)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.25 * 208 * MB + allocator.SLACK + MB


def test_threads_get_blocks_of_their_own(pool):
    @njit
    def chunk(k, faults):
        for i in range(3000):
            a, b = scratch_zeros(9000 + 997 * (i % 23), np.int64), scratch(9000, np.int64)
            faults[k] += a[0] != 0
            a[0], b[0] = k + 1, -k
            c = scratch(9000, np.int64)
            c[0] = 99
            faults[k] += a[0] != k + 1 or b[0] != -k

    faults, used = np.zeros(4, int), pool.used
    njit(lambda faults: run_chunks(chunk, 4, faults))(faults)
    assert not faults.any() and pool.used == used


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_cache_and_a_fork_while_the_pool_is_locked(run_script):
    source = """
        import os, threading
        import numpy as np
        from numba import njit
        njit(lambda: None)()  # Numba's contexts are set up before the runtime is imported
        from s2s.runtime import allocator, exp, new_tape, pop, push, rewind, scratch_zeros, sin
        assert threading.active_count() == 1

        @njit(cache=True)
        def run(n):
            x, tape = scratch_zeros(n, np.float64), new_tape()
            for i in range(n):
                push(tape, np.float64, exp(x[i]) + sin(x[i]))
            rewind(tape)
            total = 0.0
            for i in range(n):
                total += pop(tape, np.float64)
            return total, tape, x

        survivor = run(100_000), run(100_000)[0]
        allocator.state.lock = 1
        if os.fork() == 0:
            os._exit(run(100_000)[0] != 100_000)
        allocator.state.lock = 0
        print(os.wait()[1], survivor[1], sum(run.stats.cache_hits.values()))
    """
    assert run_script(source) == "0 100000.0 0"
    assert run_script(source) == "0 100000.0 1"


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("3:cpu:/\n2:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_control_group_lowers_the_memory_limit(tmp_path, membership, file):
    machine = memory_limit(tmp_path / "cgroup", tmp_path)
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("max\n")
    assert memory_limit(tmp_path / "cgroup", tmp_path) == machine > MB
    (tmp_path / file).write_text(f"{MB}\n")
    assert memory_limit(tmp_path / "cgroup", tmp_path) == MB
