"""What `for` can run over. Everything becomes a nest of ranges, or a tuple to unroll."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import gast
from numba import types

from s2s.frontend import attributes, elementwise, indexing, opaque
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Iteration, Tuple, Value, is_array_like, is_scalar
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, constant, integer, scalar_result
from s2s.ir.nodes import Atom, Const, If, Raise
from s2s.ir.types import INT, is_array
from s2s.rules.arrays.statics import Unrolled

_SEQUENCES = (types.List, types.ListType, types.UnicodeType, types.Array)


_ENDLESS = integer(2**62)
_MODELS: list[opaque.Model] = []


def models_loops(model: opaque.Model) -> opaque.Model:
    """Register `model(cx, value)`, which gives an `Iteration`, or `NotImplemented` to pass."""
    _MODELS.append(model)
    return model


def growing(cx: Lowerer, count: Callable[[], Atom], item: Callable[[Atom], Value]) -> Iteration:
    """Over a list, whose length the loop's body may change."""
    stop = cx.apply(ops.SELECT, (cx.scalar(ops.LT, ZERO, count()), _ENDLESS, ZERO), INT, "n")

    def more(at: Sequence[Atom]) -> Atom:
        return cx.scalar(ops.LT, cx.scalar(ops.ADD, at[0], ONE), count())

    return Iteration(((ZERO, stop, ONE),), lambda at: item(at[0]), more=more)


def item_at(cx: Lowerer, nest: Iteration, index: Atom) -> Value:
    flat, index = linear(cx, nest), cx.cast(index, INT)
    wrap = cx.scalar(ops.MUL, flat.ranges[0][1], cx.scalar(ops.LT, index, ZERO))
    return NotImplemented if nest.more else flat.item([cx.scalar(ops.ADD, index, wrap)])


def displayed(cx: Lowerer, node: Any) -> Value:
    """An expression whose value is only read, so that a list written out in place can be a tuple."""
    if isinstance(node, gast.List) and node.elts and not any(isinstance(item, gast.Starred) for item in node.elts):
        return Tuple(tuple(cx.stored(displayed(cx, item)) for item in node.elts))
    return cx.lazy(node)


def over(cx: Lowerer, value: Value) -> Iteration | Tuple:
    value = opaque.present(cx, cx.stored(value))
    if isinstance(value, Iteration):
        return value
    if (found := opaque.modelled(_MODELS, cx, value)) is not NotImplemented:
        return found
    if isinstance(getattr(value, "type", None), (types.List, types.ListType)):
        return growing(cx, lambda: opaque.call(cx, constant(len), [value], {}), lambda k: indexing.get(cx, value, k))
    if isinstance(value, Tuple):
        if not value.items or value.cls is Unrolled or not indexing.homogeneous(value.items):
            return value
        length: Atom = constant(len(value.items))
    elif is_array_like(value) and value.type.ndim:
        length = cx.extent(value, 0)
    else:
        if not isinstance(getattr(value, "type", None), _SEQUENCES):
            if isinstance(getattr(value, "type", None), types.Generator):
                cause = "s2s can follow a generator only where a `for` calls it"
                cx.refuse(cause, "Write `for item in generator(...)`, or collect its items in an array first.")
            value = opaque.call(cx, constant(list), [value], {})
        length = opaque.call(cx, constant(len), [value], {})
    return Iteration(((ZERO, length, ONE),), lambda at: indexing.get(cx, value, at[0]))


def counted(cx: Lowerer, args: Sequence[Value], parallel: bool = False) -> Iteration:
    """`range(*args)`."""
    args = [opaque.present(cx, arg) for arg in args]
    state = scalar_result(range, *[arg.type for arg in args]) if all(map(is_scalar, args)) else None
    if state is None:
        cx.refuse("`range` takes one to three integers", "Convert its arguments with int().")
    bounds = [cx.cast(arg, INT) for arg in args]
    start, stop, step = (ZERO, bounds[0], ONE) if len(bounds) == 1 else (*bounds, ONE)[:3]
    if not isinstance(step, Const):
        failure = Raise(constant(ValueError), (constant("range() arg 3 must not be zero"),), cx.at)
        cx.add(If(cx.scalar(ops.EQ, step, ZERO), (failure,), (), cx.at))
    return Iteration(((start, stop, step),), lambda at: cx.cast(at[0], state.dtype), parallel, state.dtype is INT)


def length(cx: Lowerer, bounds: tuple[Atom, Atom, Atom]) -> Atom:
    return cx.apply(ops.TRIPS, bounds, INT, "n")


def linear(cx: Lowerer, nest: Iteration) -> Iteration:
    """The same items, over one range that counts from zero."""
    if len(nest.ranges) == 1 and (nest.ranges[0][0], nest.ranges[0][2]) == (ZERO, ONE):
        return nest
    lengths = [length(cx, bounds) for bounds in nest.ranges]

    def item(at: Sequence[Atom]) -> Value:
        rest, index = at[0], []
        for axis in reversed(range(len(lengths))):
            start, _, step = nest.ranges[axis]
            position = cx.scalar(ops.MOD, rest, lengths[axis]) if axis else rest
            rest = cx.scalar(ops.FLOORDIV, rest, lengths[axis])
            index.append(cx.scalar(ops.ADD, start, cx.scalar(ops.MUL, position, step)))
        return nest.item(index[::-1])

    return Iteration(((ZERO, cx.product(lengths), ONE),), item)


def enumerated(cx: Lowerer, value: Value, start: Value = ZERO) -> Value:
    inner = over(cx, value)

    def count(position: Atom) -> Atom:
        return elementwise.apply(cx, ops.ADD.target, (position, cx.cast(start, INT))) if start != ZERO else position

    if isinstance(inner, Tuple):
        return Tuple(tuple(Tuple((count(constant(k)), item)) for k, item in enumerate(inner.items)))
    flat = linear(cx, inner)
    return Iteration(flat.ranges, lambda at: Tuple((count(at[0]), flat.item(at))), more=flat.more, once=True)


def zipped(cx: Lowerer, *values: Value) -> Value:
    parts = [over(cx, value) for value in values]
    if any(isinstance(part, Tuple) for part in parts):
        if not all(isinstance(value, Tuple) for value in values):
            cx.refuse("Numba cannot zip a tuple whose items differ in type")
        return Tuple(tuple(Tuple(items) for items in zip(*(value.items for value in values), strict=False)))
    flat = [linear(cx, part) for part in parts if isinstance(part, Iteration)]
    shortest = flat[0].ranges[0][1]
    for other in flat[1:]:
        shortest = cx.scalar(ops.MIN, shortest, other.ranges[0][1], name="n")
    tests = [part.more for part in flat if part.more]

    def more(at: Sequence[Atom]) -> Atom:
        return functools.reduce(lambda a, b: cx.scalar(ops.pure(operator.and_), a, b), [test(at) for test in tests])

    bounds = ((ZERO, shortest, ONE),)
    goes_on = more if tests else None
    return Iteration(bounds, lambda at: Tuple(tuple(part.item(at) for part in flat)), more=goes_on, once=True)


def mapped(cx: Lowerer, function: Callable[[Sequence[Value]], Value], *values: Value) -> Value:
    """`map`, with a function that lowers one call."""
    nest = zipped(cx, *values)
    if isinstance(nest, Tuple):
        return NotImplemented
    return Iteration(nest.ranges, lambda at: function(nest.item(at).items), more=nest.more, once=True)


def indices(cx: Lowerer, *shape: Value) -> Iteration:
    """`np.ndindex(*shape)`."""
    extents = shape[0].items if len(shape) == 1 and isinstance(shape[0], Tuple) else shape
    return Iteration(tuple((ZERO, cx.cast(n, INT), ONE) for n in extents), lambda at: Tuple(tuple(at)), once=True)


def indexed(cx: Lowerer, array: Value) -> Value:
    """`np.ndenumerate(array)`."""
    if not is_array(getattr(array, "type", None)):
        return NotImplemented
    flat = attributes.get(cx, array, "flat")
    return Iteration(flat.ranges, lambda at: Tuple((Tuple(tuple(at)), flat.item(at))), once=True)
