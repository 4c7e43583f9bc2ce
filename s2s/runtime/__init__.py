"""What generated code imports. Each helper is a plain Python function that Numba can also compile."""

from s2s.runtime.arithmetic import add_any_order, detach, guarded, nonzero, product, scale, select, unsigned
from s2s.runtime.atomics import atomic_add, atomic_replace, atomic_take
from s2s.runtime.captures import captured
from s2s.runtime.copies import add_copies
from s2s.runtime.extremes import first_largest, first_smallest
from s2s.runtime.indices import remainder
from s2s.runtime.linear_algebra import scaled_dot, solved
from s2s.runtime.loops import described_loop, reverse_loop, run_loop, under_ceiling
from s2s.runtime.nans import has_nan
from s2s.runtime.pool import carve, clear, copy_into, scratch, scratch_zeros
from s2s.runtime.prefetching import prefetch
from s2s.runtime.shapes import check_extent, common_extent, convert, overlap, placeholder, repeats_elements, same_view
from s2s.runtime.shelves import address, fetch, new_container, shelve, touch
from s2s.runtime.special import polygamma
from s2s.runtime.tape import hold, lane, new_lanes, new_tape, open_lane, pop, pop_slab, push, push_slab, reset, rewind
from s2s.runtime.tape_type import TAPE
from s2s.runtime.threads import chunk_start, run_chunks, thread_count
from s2s.runtime.vector_math import cos, exp, fma, log, log1p, power, sin, tanh
from s2s.runtime.vector_memory import gather, scatter, scatter_add
from s2s.runtime.vector_operations import each
from s2s.runtime.vector_rows import add_lanes_to_rows, lanes_to_rows, rows_to_lanes
from s2s.runtime.vector_runs import gather_run, scatter_add_run, scatter_run
from s2s.runtime.vector_tape import before_lanes, push_lanes, read_lanes
from s2s.runtime.vector_type import any_lane, beside, first_lanes, lane_max, lane_sum, last_lane, ramp, shifted, spread
from s2s.runtime.views import contiguous, first_cell, stretched, windows

__all__ = [
    "TAPE",
    "add_any_order",
    "add_copies",
    "add_lanes_to_rows",
    "address",
    "any_lane",
    "atomic_add",
    "atomic_replace",
    "atomic_take",
    "before_lanes",
    "beside",
    "captured",
    "carve",
    "check_extent",
    "chunk_start",
    "clear",
    "common_extent",
    "contiguous",
    "convert",
    "copy_into",
    "cos",
    "described_loop",
    "detach",
    "each",
    "exp",
    "fetch",
    "first_cell",
    "first_lanes",
    "first_largest",
    "first_smallest",
    "fma",
    "gather",
    "gather_run",
    "guarded",
    "has_nan",
    "hold",
    "lane",
    "lane_max",
    "lane_sum",
    "lanes_to_rows",
    "last_lane",
    "log",
    "log1p",
    "new_container",
    "new_lanes",
    "new_tape",
    "nonzero",
    "open_lane",
    "overlap",
    "placeholder",
    "polygamma",
    "pop",
    "pop_slab",
    "power",
    "prefetch",
    "product",
    "push",
    "push_lanes",
    "push_slab",
    "ramp",
    "read_lanes",
    "remainder",
    "repeats_elements",
    "reset",
    "reverse_loop",
    "rewind",
    "rows_to_lanes",
    "run_chunks",
    "run_loop",
    "same_view",
    "scale",
    "scaled_dot",
    "scatter",
    "scatter_add",
    "scatter_add_run",
    "scatter_run",
    "scratch",
    "scratch_zeros",
    "select",
    "shelve",
    "shifted",
    "sin",
    "solved",
    "spread",
    "stretched",
    "tanh",
    "thread_count",
    "touch",
    "under_ceiling",
    "unsigned",
    "windows",
]
