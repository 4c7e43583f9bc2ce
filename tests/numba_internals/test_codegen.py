"""Numba's code generator is as we assume."""

import ctypes
import operator
import sys

import numpy as np
import pytest
from llvmlite import ir
from numba import float64, int64, njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin

from s2s import numba_internals as internals

LOADS = []


def loaded():
    LOADS.append(True)


def compiled(result, emit, **options):
    """A jitted function of one argument, whose body `emit(context, builder, type, value)` writes."""
    body = intrinsic(lambda typing, x: (result(x), lambda context, b, _, args: emit(context, b, x, args[0])))
    return njit(**options)(lambda x: body(x))


def test_a_declared_function_and_operator():
    def width(x): ...

    class Own(types.Opaque): ...

    internals.declare(width, lambda typing, x: int64(x))
    internals.declare(operator.neg, lambda typing, x: x(x) if isinstance(x, Own) else None, is_operator=True)
    lower_builtin(width, types.Any)(lambda context, _, signature, args: context.get_constant(int64, args[0].type.width))
    assert njit(lambda x: -width(x))(np.int16(0)) == -16
    assert internals.call_signature(operator.neg, [Own("own")]).return_type == Own("own")


@pytest.mark.parametrize("checked", [False, True])
def test_what_a_context_knows(checked):
    def emit(context, builder, kind, value):
        assert internals.value_type(1.0, internals.typing_context_of(context)) is float64
        return context.get_constant(types.boolean, internals.checks_bounds(context))

    assert compiled(types.boolean, emit, boundscheck=checked)(0) is checked


def test_a_function_runs_when_code_is_loaded():
    class Store(dict):
        read, write, key = dict.get, dict.__setitem__, lambda *_: "only"

    def emit(context, builder, kind, value):
        internals.run_on_load(context, loaded)
        return value

    store = Store()
    for loads in ([], [True]):
        internals.cache_in(f := compiled(int64, emit), store)
        assert f(1) == 1 and LOADS == loads


def test_a_new_view_keeps_the_count_of_references():
    def emit(context, builder, kind, value):
        whole, part = context.make_array(kind)(context, builder, value), context.make_array(kind)(context, builder)
        (meminfo,) = internals.meminfos_in(context, builder, kind, value)
        shape = [cgutils.intp_t(2)]
        parts = {"data": whole.data, "strides": whole.strides, "itemsize": whole.itemsize}
        internals.fill_array(context, part, shape=shape, meminfo=meminfo, **parts)
        return internals.borrowed(context, builder, kind, part._getvalue())

    array, head = np.arange(3.0), compiled(float64[::1], emit)
    before = sys.getrefcount(array)
    part = head(array)
    assert part.tolist() == [0.0, 1.0] and sys.getrefcount(array) == before + 1
    del part
    assert sys.getrefcount(array) == before


def test_a_call_into_python_and_its_error():
    def emit(context, builder, kind, value):
        api = context.get_python_api(builder)
        value = internals.call_compiled(context, builder, lambda x: x - 1, int64(int64), value)
        callee = api.unserialize(api.serialize_object(chr))
        result = api.call_function_objargs(callee, [internals.boxed(context, builder, kind, value)])
        with builder.if_then(cgutils.is_null(builder, result)):
            internals.emit_pending_error(context, builder)
        return builder.ptrtoint(result, ir.IntType(64))

    previous = compiled(int64, emit)
    assert ctypes.cast(previous(ord("b")), ctypes.py_object).value == "a"
    with pytest.raises(ValueError, match="chr"):
        previous(0)


def test_a_procedure_passes_on_what_it_raises():
    def emit(context, builder, kind, value):
        procedure = ir.Function(builder.module, internals.procedure_type(context, [kind]), "procedure")
        procedure.linkage = "internal"
        inner = ir.IRBuilder(procedure.append_basic_block())
        with inner.if_then(cgutils.is_neg_int(inner, *internals.procedure_arguments(context, inner))):
            internals.emit_raise(context, inner, KeyError, "negative")
        internals.end_procedure(context, inner)
        internals.propagate(context, builder, internals.SUCCESS, internals.EXCEPTION_POINTER(None))
        raised, code, exception = internals.call_procedure(context, builder, procedure, [kind], [value])
        internals.propagate(context, builder, code, exception)
        return raised

    check = compiled(types.boolean, emit)
    assert check(1) is False
    with pytest.raises(KeyError, match="negative"):
        check(-1)
