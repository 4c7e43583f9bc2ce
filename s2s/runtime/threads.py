"""Parallel loops on Numba's own threads, without `parallel=True`, which is slow to compile and loses exceptions.

def chunk(k, count, x):
    for i in range(chunk_start(k, count, x.size), chunk_start(k + 1, count, x.size)): ...

run_chunks(chunk, thread_count(), thread_count(), x)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s import numba_internals
from s2s.numba_internals import Signature, call_signature
from s2s.runtime import guard, native, threading_layer
from s2s.runtime.lowering import (
    BYTES,
    INT,
    VOID,
    WORD,
    Fields,
    call_symbol,
    is_integer,
    locked,
    lowers,
    on_integers,
    private_function,
    try_lock,
    unlock,
)

# What the threads of one launch share. `failed` is the lowest chunk that has raised, or `count`; `lock` guards it.
_JOB = {
    "arguments": BYTES,
    "guard": BYTES,  # the caller's: what its chunks allocate is limited, and taken back, with the rest
    "count": WORD,
    "threads": WORD,
    "lock": WORD,
    "failed": WORD,
    "exception": numba_internals.EXCEPTION_POINTER,
    "code": INT,
}
_CHUNK = types.intp, types.voidptr  # its number, and the packed arguments
# Numba's threads run a generalised ufunc's loop: (addresses, extents, steps, data).
_WORKER = ir.FunctionType(VOID, [WORD.as_pointer(), WORD.as_pointer(), BYTES, BYTES])


def run_chunks(function: Callable[..., None], count: int, *args: Any) -> None:
    """Call `function(k, *args)` for each k below `count`. When all are done, raise what the lowest k raised.

    Compiled, the calls run in parallel, unless the threading layer cannot take another launch just then.
    So no chunk may wait for another.
    """
    errors = []
    for k in range(count):
        try:
            function(k, *args)
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]


def thread_count() -> int:
    """`numba.get_num_threads()`, in a form that can be cached."""
    return numba.get_num_threads()


def chunk_start(k: int, count: int, n: int) -> int:
    """The first of `n` iterations that chunk `k` of `count` runs, as in a `prange` on `count` threads."""
    size, longer = divmod(max(int(n), 0), max(int(count), 1))
    return int(k) * size + min(int(k), longer)


@lowers(thread_count, on_integers(types.intp))
def _thread_count(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return threading_layer.thread_count(context, builder)


@lowers(chunk_start, on_integers(types.intp))
def _chunk_start(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return emit_chunk_start(builder, *args)


def emit_chunk_start(builder: ir.IRBuilder, k: ir.Value, count: ir.Value, n: ir.Value) -> ir.Value:
    def pick(comparison: str, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(builder.icmp_signed(comparison, a, b), a, b)

    n, count = pick(">", n, WORD(0)), pick(">", count, WORD(1))
    return builder.add(builder.mul(k, builder.udiv(n, count)), pick("<", k, builder.urem(n, count)))


def _type_run_chunks(typing: Any, function: types.Type, count: types.Type, *args: types.Type) -> Signature | None:
    if not is_integer(count) or not isinstance(function, types.Dispatcher | types.Function):
        return None
    called = call_signature(function, (types.intp, *args), within=typing)
    if called is None or len(called.args) != 1 + len(args):
        return None
    return types.none(function, types.intp, *called.args[1:])


@lowers(run_chunks, _type_run_chunks)
def _run_chunks(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    module, count = builder.module, args[1]
    arguments = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, args[2:]))
    chunk = private_function(
        module,
        module.get_unique_name("s2s_chunk"),
        numba_internals.procedure_type(context, _CHUNK),
        partial(_chunk, context, signature, arguments.type),
    )
    worker = private_function(module, module.get_unique_name("s2s_worker"), _WORKER, partial(_work, context, chunk))

    job = Fields(builder, _JOB)
    job["arguments"] = builder.bitcast(arguments, BYTES)
    job["guard"] = native.call_published(context, builder, guard.CURRENT, BYTES)
    job["count"] = job["failed"] = count
    job["threads"] = WORD(1)
    job["lock"] = WORD(0)
    job["code"] = numba_internals.SUCCESS
    with builder.if_then(builder.icmp_signed(">", count, WORD(1))):
        job["threads"] = threading_layer.thread_count(context, builder)
    launch_type = ir.FunctionType(VOID, [worker.type, BYTES])
    builder.call(private_function(module, "s2s_launch", launch_type, partial(_launch, context)), [worker, job.pointer])
    numba_internals.propagate(context, builder, job["code"], job["exception"])


def _chunk(context: Any, signature: Signature, packed: ir.Type, builder: ir.IRBuilder, *parameters: ir.Value) -> None:
    """Unpack the arguments and call the function for one k, under Numba's calling convention."""
    k, arguments = numba_internals.procedure_arguments(context, builder)
    function, _, *kinds = signature.args
    called = call_signature(function, (types.intp, *kinds), within=numba_internals.typing_context_of(context))
    values = cgutils.unpack_tuple(builder, builder.load(builder.bitcast(arguments, packed)), len(kinds))
    k = context.cast(builder, k, types.intp, called.args[0])
    context.nrt.decref(builder, called.return_type, context.get_function(function, called)(builder, [k, *values]))
    numba_internals.end_procedure(context, builder)


def _work(context: Any, chunk: ir.Function, builder: ir.IRBuilder, *parameters: ir.Value) -> None:
    """Run the chunks of some consecutive threads. The first "address" is the number of the first of them."""
    addresses, extents, _, data = parameters
    job = Fields(builder, _JOB, data)
    first = builder.load(addresses)
    start, stop = (
        emit_chunk_start(builder, t, job["threads"], job["count"])
        for t in (first, builder.add(first, builder.load(extents)))
    )
    own = call_symbol(builder, guard.ADOPT, BYTES, job["guard"])
    with cgutils.for_range(builder, stop, start=start) as loop:
        args = loop.index, job["arguments"]
        raised, code, exception = numba_internals.call_procedure(context, builder, chunk, _CHUNK, args)
        with builder.if_then(raised, likely=False):
            with locked(builder, job.address("lock")):
                with builder.if_then(builder.icmp_signed("<", loop.index, job["failed"])):
                    job["failed"], job["code"], job["exception"] = loop.index, code, exception
    call_symbol(builder, guard.ADOPT, BYTES, own)
    builder.ret_void()


def _launch(context: Any, builder: ir.IRBuilder, worker: ir.Value, data: ir.Value) -> None:
    """Run a job on the threading layer, or on this thread where a launch is needless or would abort the process."""
    job, layer = Fields(builder, _JOB, data), threading_layer.table(builder)
    threads = job["threads"]
    address, extent, step = (cgutils.alloca_once_value(builder, value) for value in (WORD(0), threads, WORD(1)))

    def run_here_if(condition: ir.Value) -> None:
        with builder.if_then(condition):
            builder.call(worker, [address, extent, BYTES(None), data])
            builder.ret_void()

    run_here_if(builder.icmp_signed("<=", threads, WORD(1)))
    exclusive = cgutils.is_not_null(builder, layer["exclusive"])
    with builder.if_then(exclusive):
        # A thread that Python does not know is one of the layer's own, inside a `prange`.
        run_here_if(cgutils.is_null(builder, call_symbol(builder, "PyGILState_GetThisThreadState", BYTES)))
        run_here_if(builder.not_(try_lock(builder, layer.address("busy"))))

    # A chunk needs the GIL to print, so let go of it, whether or not this thread holds it.
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    state = python.save_thread()
    pointers = [builder.bitcast(pointer, BYTES) for pointer in (worker, address, extent, step, data)]
    builder.call(layer["parallel_for"], [*pointers, WORD(0), WORD(1), threads])
    with builder.if_then(exclusive):
        unlock(builder, layer.address("busy"))
    python.restore_thread(state)
    python.gil_release(gil)
    builder.ret_void()
