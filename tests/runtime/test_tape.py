import weakref

import numba
import numpy as np
import pytest
from numba import njit, prange, types

from s2s.runtime import TAPE, carve, hold, lane, new_lanes, new_tape, open_lane, placeholder, pop, push, reset, rewind

VECTOR = types.float64[:]
MIXED = types.Tuple((types.boolean, VECTOR, types.unicode_type, types.complex64))
MAYBE = types.Optional(VECTOR)
LIST = types.List(types.int64)
FLAG = types.boolean


def test_scalars_come_back_in_reverse_any_number_of_times(jit):
    @jit
    def run(n):
        tape = new_tape()
        for i in range(n):
            push(tape, FLAG, i % 3 == 0)
            push(tape, np.float32, i + 0.1)
            push(tape, types.int64, i)
        out = np.empty((2, n, 3))
        for sweep in range(2):
            rewind(tape)
            for i in range(n - 1, -1, -1):
                out[sweep, i, 2] = pop(tape, types.int64)
                out[sweep, i, 1] = pop(tape, np.float32)
                out[sweep, i, 0] = pop(tape, FLAG)
        return out

    for n in (0, 1, 19, 20, 5000):
        i = np.arange(n)
        expected = np.stack([i % 3 == 0, (i + 0.1).astype(np.float32), i], axis=1)
        np.testing.assert_array_equal(run(n), [expected, expected])


@njit
def record(x, n):
    tape = new_tape()
    for i in range(n):
        inner = new_tape()
        push(inner, LIST, [i, i + 1])
        push(tape, TAPE, inner)
        push(tape, MIXED, (i % 2 == 0, x * i, "ab" * i, 1j * i))
        push(tape, MAYBE, None)
        push(tape, MAYBE, x)
    return tape


@njit
def last_record(tape):
    rewind(tape)
    x, nothing, mixed, inner = pop(tape, MAYBE), pop(tape, MAYBE), pop(tape, MIXED), pop(tape, TAPE)
    rewind(inner)
    return x, nothing, mixed, pop(inner, LIST)


def test_references_live_exactly_as_long_as_the_tape(live_allocations):
    last_record(record(np.ones(1), 1))
    before = live_allocations()
    x = np.arange(3.0)
    tape, alive = record(x, 40), weakref.ref(x)
    del x
    assert numba.typeof(tape) == TAPE
    for _ in range(2):
        x, nothing, (flag, scaled, text, number), items = last_record(tape)
        assert x is alive()
        assert (nothing, flag, list(scaled), text, number, items) == (
            None,
            False,
            [0, 39, 78],
            "ab" * 39,
            39j,
            [39, 40],
        )
    del x, scaled, tape
    assert alive() is None
    assert live_allocations() == before


def test_a_popped_array_outlives_its_tape():
    @njit
    def run(n):
        tape = new_tape()
        push(tape, VECTOR, np.full(n, 2.0))
        rewind(tape)
        x = pop(tape, VECTOR)
        return np.full(n, 5.0)[3] + x[3]

    assert run(100) == 7


def test_a_tape_keeps_its_values_when_the_writer_raises(live_allocations):
    @njit
    def write(tape, n):
        push(tape, VECTOR, np.ones(n))
        raise ValueError("stop")

    @njit
    def read(tape):
        rewind(tape)
        return pop(tape, VECTOR).sum()

    before = live_allocations()
    tape = njit(lambda: new_tape())()
    with pytest.raises(ValueError, match="stop"):
        write(tape, 4)
    assert read(tape) == 4
    del tape
    assert live_allocations() == before


def test_a_small_tape_is_one_allocation(live_allocations):
    @njit
    def small():
        tape = new_tape()
        push(tape, np.float64, 1)
        return tape

    tapes = [small()]
    before = live_allocations()
    tapes.append(small())
    assert live_allocations() == before + 1


@pytest.mark.parametrize("decorate", [lambda f: f, pytest.param(njit(parallel=True), marks=pytest.mark.slow)])
def test_each_lane_is_a_tape_of_its_own(decorate, live_allocations):
    @decorate
    def run(out):
        lanes = new_lanes(out.size)
        for k in prange(out.size):
            tape = open_lane(lanes, k)
            for i in range(100):
                push(tape, np.float64, k * i)
        for k in prange(out.size):
            again = lane(lanes, k)
            rewind(again)
            for _ in range(100):
                out[k] += pop(again, np.float64)

    before, out = live_allocations(), np.zeros(7)
    run(out)
    np.testing.assert_array_equal(out, 4950 * np.arange(7))
    assert live_allocations() == before


def test_lanes_are_checked(jit):
    @jit
    def run(opened, read):
        lanes = new_lanes(2)
        open_lane(lanes, opened)
        open_lane(lanes, opened)
        rewind(lane(lanes, read))

    run(0, 1)
    for opened, read in ((2, 0), (0, 2), (-1, 0)):
        with pytest.raises(IndexError):
            run(opened, read)


def test_placeholders_can_be_saved_and_passed_through_python():
    @njit
    def make():
        tape = new_tape()
        push(tape, MIXED, placeholder(MIXED))
        push(tape, TAPE, placeholder(TAPE))
        return tape, placeholder(TAPE), placeholder(np.float32), placeholder(VECTOR)

    tape, no_tape, number, array = make()
    assert (number, array.size) == (0, 0)
    assert numba.typeof(njit(lambda tape: tape)(no_tape)) == TAPE
    assert placeholder(TAPE) is None


def test_a_value_of_the_wrong_type_does_not_compile():
    with pytest.raises(numba.TypingError):
        njit(lambda: push(new_tape(), VECTOR, 1.0))()


NOTHING = types.Tuple(())
WIDE = types.UniTuple(types.float64, 300)


def test_values_of_no_size_and_values_larger_than_a_segment():
    @njit
    def run(wide):
        tape = new_tape()
        push(tape, NOTHING, ())
        push(tape, WIDE, wide)
        push(tape, NOTHING, ())
        push(tape, np.int8, 5)
        rewind(tape)
        return pop(tape, np.int8), pop(tape, NOTHING), pop(tape, WIDE), pop(tape, NOTHING)

    wide = tuple(map(float, range(300)))
    assert run(wide) == (5, (), wide, ())


def test_a_tape_that_is_reset_lets_go_of_its_values_and_takes_new_ones(jit, live_allocations):
    @jit
    def run(counts):
        tape, totals = new_tape(), np.zeros(counts.size)
        for k in range(counts.size):
            reset(tape)
            for i in range(counts[k]):
                push(tape, types.int64, i)
                if i % 100 == 7:
                    push(tape, VECTOR, np.ones(2))
            rewind(tape)
            for i in range(counts[k] - 1, -1, -1):
                if i % 100 == 7:
                    pop(tape, VECTOR)
                totals[k] += pop(tape, types.int64)
        return totals

    counts = np.array([0, 3, 9, 40, 0, 40, 30_000, 1, 30_000, 90_000, 8])
    run(counts[:1])
    before = live_allocations()
    np.testing.assert_array_equal(run(counts), counts * (counts - 1) // 2)
    assert live_allocations() == before


def test_carved_arrays_of_any_size_lie_apart(jit):
    @jit
    def run(sizes):
        arena, tape, right = new_tape(), new_tape(), True
        for k in range(sizes.size):
            array = carve(arena, np.float64, sizes[k])
            array[:] = k
            push(tape, VECTOR, array)
        rewind(tape)
        for k in range(sizes.size - 1, -1, -1):
            again = pop(tape, VECTOR)
            right = right and again.size == sizes[k] and (again == k).all()
        hold(arena)
        return right

    assert run(np.array([0, 1, 7, 8, 0, 31, 500, 8191, 8192, 3, 50_000, 2] * 3))
    with pytest.raises(ValueError, match="negative dimensions"):
        run(np.array([1, -1]))
