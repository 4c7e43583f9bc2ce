"""The operations that the compiler itself gives a meaning to."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from s2s import runtime
from s2s.ir.nodes import Apply, Const, Form, Op, Stmt


@functools.cache
def pure(function: Any) -> Op:
    """A function of scalars that never raises."""
    return Op(Form.CALL, function)


def view(pattern: tuple[str, ...]) -> Op:
    """A subscript that gives a view.

    Each entry is "i" for an integer, "n" for a new axis, or a slice with a letter for each part that is given, as in
    "a:b:c", "::" and ":b:". The integers and the parts follow the array as operands, in order.
    """
    return Op(Form.SUBSCRIPT, pattern, view=True)


def is_op(expr: Any, *candidates: Op) -> bool:
    return type(expr) is Apply and expr.op in candidates


def applied(statement: Stmt) -> Apply | None:
    """The operation that a statement assigns, if it is one."""
    value = getattr(statement, "value", None)
    return value if type(value) is Apply else None


def is_literal(expr: Any, value: Any) -> bool:
    return type(expr) is Const and isinstance(expr.value, (int, float, complex, np.number)) and expr.value == value


ADD, SUB, MUL, DIV, NEG = map(pure, (operator.add, operator.sub, operator.mul, operator.truediv, operator.neg))
EQ, NE, LT, NOT, FLOORDIV = map(pure, (operator.eq, operator.ne, operator.lt, operator.not_, operator.floordiv))
MIN, MAX, MOD, CONJUGATE = pure(min), pure(max), pure(operator.mod), pure(np.conj)
REAL, IMAG = Op(Form.ATTRIBUTE, "real"), Op(Form.ATTRIBUTE, "imag")
SELECT = pure(runtime.select)
CAST = Op(Form.SPECIAL, "cast")  # (value, Const(type))
PICK = Op(Form.SPECIAL, "pick")  # (index, *scalars)
TRIPS = Op(Form.SPECIAL, "trips")  # (start, stop, step): the length of the range
NONZERO = Op(Form.CALL, runtime.nonzero, raises=True)  # a divisor under Python's error model
UNDEFINED = pure(runtime.placeholder)  # (Const(type),): the value of a variable that this path never assigned

# An adjoint or a tangent times a partial: zero whenever the first operand is. They differ in what is known of the
# partial, and so in when a plain `*` will do. See `optimize.zeros`.
SCALE_REGULAR = Op(Form.SPECIAL, "scale_regular")  # finite wherever the primal is, and a primal infinity spreads
SCALE_FADING = Op(Form.SPECIAL, "scale_fading")  # finite wherever the primal is, but may hide a primal infinity
SCALE = pure(runtime.scale)  # has singular points
SCALES = (SCALE_REGULAR, SCALE_FADING, SCALE)
GUARDED = pure(runtime.guarded)  # (adjoint, value): in tuned code only
PRODUCT = pure(runtime.product)  # a tangent times a partial: zero whenever either is

LOAD = Op(Form.SPECIAL, "load", reads=True)  # (array, *index)
TAKE = Op(Form.SPECIAL, "take", reads=True, writes=True)  # (array, *index): atomically load, and leave zero
REPLACE = Op(Form.SPECIAL, "replace", reads=True, writes=True, external=True)  # (array, old, new, *index)
EXTENT = Op(Form.SPECIAL, "extent")  # (array, Const(axis))
EMPTY = Op(Form.SPECIAL, "empty")  # (Const(type), *extents)
ZEROS = Op(Form.SPECIAL, "zeros")
COPY = Op(Form.SPECIAL, "copy", reads=True)  # (array, Const(parallel)), until `differentiate.storage` spells it out
FILL = Op(Form.METHOD, "fill", writes=True)  # (array, value)
CLEAR = Op(Form.CALL, runtime.clear, writes=True)  # (contiguous array,): in tuned code only
GLOBAL = Op(Form.SPECIAL, "global")  # (Const(array),): a constant of the user's, which nothing can overwrite
PICK_VIEW = Op(Form.SPECIAL, "pick", view=True)  # (index, *arrays)
CONVERT = Op(Form.CALL, runtime.convert, view=True)  # (array, Const(type))
TRANSPOSE = Op(Form.ATTRIBUTE, "T", view=True)
RESHAPE = Op(Form.METHOD, "reshape", view=True, raises=True)  # (array, *extents)
COMMON_EXTENT = Op(Form.CALL, runtime.common_extent, raises=True)
CHECK_EXTENT = Op(Form.CALL, runtime.check_extent, raises=True)
CHECK_SIZE = Op(Form.SPECIAL, "check_size", raises=True)  # (extent,): raises as an allocation would, if it is negative

TUPLE = Op(Form.DISPLAY, tuple, aliases=True)
ITEM = Op(Form.CALL, operator.getitem, aliases=True)  # (tuple, Const(position))

THREAD_ID = Op(Form.SPECIAL, "thread_id", external=True)
THREAD_COUNT = Op(Form.CALL, runtime.thread_count, external=True)
CHUNK_START = pure(runtime.chunk_start)

NEW_TAPE = Op(Form.CALL, runtime.new_tape)
PUSH = Op(Form.CALL, runtime.push, writes=True, aliases=True)  # (tape, Const(type), value)
POP = Op(Form.CALL, runtime.pop, reads=True, writes=True, aliases=True)  # (tape, Const(type))
REWIND = Op(Form.CALL, runtime.rewind, writes=True)
NEW_LANES = Op(Form.CALL, runtime.new_lanes)  # (count,): room for one tape for each iteration of a parallel loop
OPEN_LANE = Op(Form.CALL, runtime.open_lane, writes=True, aliases=True)
LANE = Op(Form.CALL, runtime.lane, reads=True, aliases=True)
ON_TAPES = (NEW_TAPE, PUSH, POP, REWIND, NEW_LANES, OPEN_LANE, LANE)

# In scheduled code only.
PUSH_SLAB = Op(Form.CALL, runtime.push_slab, reads=True, writes=True)  # (tape, Const(type), count)
POP_SLAB = Op(Form.CALL, runtime.pop_slab, reads=True, writes=True)
CARVE = Op(Form.CALL, runtime.carve, reads=True, writes=True)  # (tape, Const(dtype), *extents)
COPY_INTO = Op(Form.CALL, runtime.copy_into, reads=True, writes=True)  # (new, old): contiguous, and alike
PUSH_LANES = Op(Form.CALL, runtime.push_lanes, reads=True, writes=True)  # (mask, tape, top, values)
READ_LANES = Op(Form.CALL, runtime.read_lanes, reads=True)  # (mask, tape, top, Const(type))
BEFORE_LANES = Op(Form.CALL, runtime.before_lanes, reads=True)
RESET = Op(Form.CALL, runtime.reset, writes=True)
HOLD = Op(Form.CALL, runtime.hold, reads=True, external=True)  # (tape, *arrays that lie on it)

NEW_CONTAINER = Op(Form.CALL, runtime.new_container)  # (Const(type),): an empty list, dict or shelf
FETCH = Op(Form.CALL, runtime.fetch, reads=True, view=True)  # (shelf, slot)
SHELVE = Op(Form.CALL, runtime.shelve, writes=True, view=True)  # (shelf, slot, item), and gives the shelf

ALLOCATIONS = (NEW_CONTAINER, EMPTY, ZEROS, NEW_TAPE, NEW_LANES)
"""Operations with no effect that still give a different result each time."""
