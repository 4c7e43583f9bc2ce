"""The simplifier for kernels, and the form that they take after the front end.

tile = shared_array(4)                  (tile is a parameter)
_ = atomic.add(y, cuda.grid(1), v)  =>  i = cuda.grid(1)
                                        y[i] += v, atomically
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from s2s.analysis.aliases import references
from s2s.analysis.effects import Effects
from s2s.errors import Error
from s2s.ir import kernels, ops
from s2s.ir.builder import Builder, integer
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Apply, Assign, Const, Function, Site, Stmt, Symbol, Var
from s2s.ir.types import is_float
from s2s.ir.verifier import verify
from s2s.ir.walk import rewrite, walk
from s2s.optimize.simplify import simplify

_SYMBOL = Symbol("kernel")


def effects_of(function: Function) -> Effects:
    return Effects({_SYMBOL: function})


def written(function: Function) -> list[Var]:
    """The parameters whose memory a kernel may change."""
    effects = effects_of(function)
    find = effects.aliases(function).find
    changed = set(map(find, effects.written(function.body)))
    return [param for param in references(function.params) if find(param) in changed]


def fenced(function: Function, arrays: Any = None) -> Function:
    """Make each barrier read and write all that other threads may write, so that no pass moves an access across it."""
    value = Apply(kernels.BARRIER, tuple(written(function) if arrays is None else arrays))
    body = rewrite(function.body, lambda s: [replace(s, value=value)] if _is(s, kernels.BARRIER) else None)
    return replace(function, body=body)


def simplified(kernel: Kernel, passes: Callable[..., Any] = simplify) -> Kernel:
    function = fenced(replace(kernel.function, body=_positions_first(kernel)))
    function = passes({_SYMBOL: function})[_SYMBOL]
    verify({_SYMBOL: function})
    return replace(kernel, function=fenced(function, ())).pruned()


def _is(statement: Stmt, *candidates: Any) -> bool:
    return ops.is_op(ops.applied(statement), *candidates)


def _positions_first(kernel: Kernel) -> tuple[Stmt, ...]:
    found: Any = [s for s in walk(kernel.function.body) if _is(s, kernels.POSITION)]
    first = {
        s.value: replace(s, target=s.target.fresh()) for s in sorted(found[::-1], key=lambda s: not s.target.temporary)
    }

    def change(statement: Any) -> list[Stmt] | None:
        if not _is(statement, kernels.POSITION):
            return None
        return [replace(statement, value=first[statement.value].target)]

    body = rewrite(kernel.function.body, change)
    return (*(first[value] for value in dict.fromkeys(s.value for s in found)), *body)


def with_shared_parameters(kernel: Kernel, zeroed: bool) -> Kernel:
    """Also checks that no array needs an allocation at run time. Constants must have been folded."""
    arrays: dict[Any, Var] = {}
    roles: dict[Var, kernels.Role] = {}
    named: dict[Any, Var] = {}

    def change(statement: Any) -> list[Stmt] | None:
        value: Any = ops.applied(statement)
        if _is(statement, ops.EXTENT) and (role := roles.get(named.get(value.args[0]))) and role.shape:  # type: ignore[arg-type, union-attr]
            return [replace(statement, value=integer(role.shape[value.args[1].value]))]  # type: ignore[union-attr]
        if _is(statement, ops.NEW_TAPE, ops.NEW_CONTAINER):
            cause = "this needs a list, a dict or a stack of saved values, and a kernel cannot allocate"
            remedy = "Use a local array. For the derivative of a loop of varying length, use s2s.jvp."
            raise Error(cause, remedy, statement.at.span or kernel.function.at.span)
        if not _is(statement, kernels.SHARED, ops.EMPTY, ops.ZEROS):
            return None
        extents = value.args[len(value.args) - statement.target.type.ndim :]
        if not all(isinstance(extent, Const) for extent in extents):
            cause = "this makes an array whose shape is no constant, and a kernel cannot allocate"
            raise Error(cause, "Use a local or shared array of constant shape, or pass one in.", statement.at.span)
        if value.op is not kernels.SHARED:
            return None
        shape = tuple(int(extent.value) for extent in extents)
        key = shape != (0,) and value.args[0].value, statement.target.type, shape  # all dynamic ones are one
        array = named[statement.target] = arrays.setdefault(key, Var(statement.target.name, statement.target.type))
        roles[array] = kernels.Shared(None if shape == (0,) else shape, zeroed)
        return [Assign(statement.target, array, Site(statement.at.span))]

    return kernel.with_body(rewrite(kernel.function.body, change), roles)


def with_atomic_stores(kernel: Kernel) -> Kernel:
    """An atomic sum whose old value nothing reads is an ordinary `+=`, whose derivatives are known."""
    used = kernels.used_in(kernel.function.body)

    def change(statement: Any) -> list[Stmt] | None:
        if not kernels.is_atomic(statement) or statement.target in used or not is_float(statement.target.type):
            return None
        array, name, index, values = kernels.atomic_parts(statement.value)
        if name not in ("add", "sub"):
            return None
        b = Builder(statement.at)
        b.store(array, index, values[0] if name == "add" else b.scalar(ops.NEG, values[0]), add=True, atomic=True)
        return b.statements

    return kernel.with_body(rewrite(kernel.function.body, change))


def mentioned(kernel: Kernel) -> frozenset[kernels.Axis]:
    """The indices by which a kernel tells its threads apart."""
    found = {kernels.position_of(ops.applied(statement)) for statement in walk(kernel.function.body)}
    return frozenset(
        (level, axis)
        for level in (kernels.THREAD, kernels.BLOCK)
        for axis in range(3)
        if (level, axis) in found or ("grid", axis) in found
    )
