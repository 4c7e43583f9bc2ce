"""How generated code hands a checkpointed loop to its schedule, which runs in Python and calls back for the steps.

    run, u, d_u = run_loop(0, (u, d_u), (0, steps, 1, c))
    d_c, = reverse_loop(run, (0.0,), (d_u,))

Each gives values of the types of its first tuple. `run` is an array whose life is that of the snapshots.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s import numba_internals
from s2s.numba_internals import Signature
from s2s.runtime import native
from s2s.runtime.lowering import WORD, lowers

RUN = types.Array(types.intp, 1, "C")


def run_loop(number: int, carried: tuple[Any, ...], others: tuple[Any, ...]) -> tuple[Any, ...]:
    """Run a loop of the current table forward, under the current ceiling. Gives the run, then what it carries."""
    return importlib.import_module("s2s.checkpoint.compiled").run(number, carried, others)


def reverse_loop(run: Any, adjoints: tuple[Any, ...], shadows: tuple[Any, ...]) -> tuple[Any, ...]:
    """Reverse a run. Gives the adjoints of the scalars before the loop, from those after it."""
    return importlib.import_module("s2s.checkpoint.compiled").reverse(run, adjoints, shadows)


def described_loop(**description: Any) -> Any:
    """An entry of a table of loops, from generated source."""
    return importlib.import_module("s2s.checkpoint.stored").described(**description)


def under_ceiling(memory: int, function: Callable[..., Any], loops: Sequence[Any]) -> Callable[..., Any]:
    """A generated function, to be called with this ceiling and this table of loops."""
    return importlib.import_module("s2s.checkpoint.stored").Ceiling(memory, function, loops)


def _with_lists(function: Callable[..., Any], args: Sequence[Any], lists: Sequence[tuple[int, int, int]]) -> Any:
    """Python gets copies of Numba's lists. Two names for one list share a copy, and all the copies go back."""
    given, copies = [args[0], list(args[1]), list(args[2])], dict[int, Any]()
    for part, k, identity in lists:
        given[part][k] = copies.setdefault(identity, given[part][k])
    return function(*given), tuple(copies[identity] for _, _, identity in lists)


def _refill(items: Any, source: Any) -> None:
    items.clear()
    items.extend(source)


def _plain(kind: types.BaseTuple) -> types.Type:
    return types.Tuple([types.unliteral(item) for item in kind])


def _type_call(leading: tuple[types.Type, ...], typing: Any, first: Any, like: Any, others: Any) -> Signature:
    given = (types.unliteral(first), _plain(like), _plain(others))
    return Signature(types.Tuple([*leading, *given[1]]), given, None)


def _box(context: Any, builder: ir.IRBuilder, api: Any, kind: types.Type, value: ir.Value) -> ir.Value:
    if isinstance(kind, types.BaseTuple) and not isinstance(kind, types.BaseNamedTuple):
        items = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        return _tuple(api, [_box(context, builder, api, *item) for item in items])
    boxed = cgutils.alloca_once(builder, api.pyobj)
    unset = cgutils.is_null(builder, builder.extract_value(value, 0)) if _is_list(kind) else cgutils.false_bit
    with builder.if_else(unset) as (placeholder, real):
        with placeholder:
            builder.store(api.list_new(WORD(0)), boxed)
        with real:
            if _is_list(kind):  # Numba would give the list that this one came from, without its changes
                value = builder.insert_value(value, api.pyobj(None), 1)
            context.nrt.incref(builder, kind, value)
            builder.store(numba_internals.boxed(context, builder, kind, value), boxed)
    return builder.load(boxed)


def _tuple(api: Any, items: list[ir.Value]) -> ir.Value:
    packed = api.tuple_new(len(items))
    for k, item in enumerate(items):
        api.tuple_setitem(packed, k, item)
    return packed


def _is_list(kind: types.Type) -> bool:
    return isinstance(kind, types.List)


def _call(function: Any, context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> Any:
    native.import_on_load(context)
    api = context.get_python_api(builder)
    lists = [
        (part, k, kind, builder.extract_value(args[part], k))
        for part in (1, 2)
        for k, kind in enumerate(signature.args[part])
        if _is_list(kind)
    ]
    state = api.gil_ensure()
    places = [
        _tuple(api, [*map(api.long_from_ssize_t, (WORD(part), WORD(k), builder.ptrtoint(meminfo, WORD)))])
        for part, k, _, value in lists
        for meminfo in [builder.extract_value(value, 0)]
    ]
    callee, *given = (api.unserialize(api.serialize_object(f)) for f in (_with_lists, function))
    given += [_box(context, builder, api, types.Tuple(signature.args), cgutils.make_anonymous_struct(builder, args))]
    given += [_tuple(api, places)]
    returned = api.call_function_objargs(callee, given)
    for boxed in (callee, *given):
        api.decref(boxed)
    with builder.if_then(cgutils.is_null(builder, returned), likely=False):
        api.gil_release(state)
        numba_internals.emit_pending_error(context, builder)
    result = api.to_native_value(signature.return_type, api.tuple_getitem(returned, 0))
    failed = result.is_error
    for position, (_, _, kind, value) in enumerate(lists):
        changed = api.to_native_value(kind, api.tuple_getitem(api.tuple_getitem(returned, 1), position))
        failed = builder.or_(failed, changed.is_error)
        is_set = cgutils.is_not_null(builder, builder.extract_value(value, 0))
        with builder.if_then(builder.not_(changed.is_error)):
            with builder.if_then(is_set):
                numba_internals.call_compiled(context, builder, _refill, types.none(kind, kind), value, changed.value)
            changed.cleanup()
            context.nrt.decref(builder, kind, changed.value)
    api.decref(returned)
    api.gil_release(state)
    with builder.if_then(failed, likely=False):
        numba_internals.emit_pending_error(context, builder)
    return result.value


lowers(run_loop, partial(_type_call, (RUN,)))(partial(_call, run_loop))
lowers(reverse_loop, partial(_type_call, ()))(partial(_call, reverse_loop))
