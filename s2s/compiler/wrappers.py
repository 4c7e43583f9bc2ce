"""What Python does round a derivative's call, as IR, for a call from compiled code: checks, copies and assembly."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from numba import types

from s2s import runtime
from s2s.analysis.effects import Effects, is_repeatable
from s2s.compiler.arguments import overlap_refusal
from s2s.compiler.forward import tangent_primal
from s2s.compiler.gradients import Argnums, active_positions
from s2s.compiler.pipeline import Primal
from s2s.differentiate.statements import has_derivative
from s2s.errors import Error
from s2s.frontend.templates import from_type, slots, template
from s2s.frontend.values import Tuple, Value, describe
from s2s.ir import ops
from s2s.ir.builder import NOTHING, Builder, constant, number
from s2s.ir.nodes import Atom, Call, Function, If, Raise, Site, Symbol, Var
from s2s.ir.types import BOOL, Type, array_type, is_array, is_complex, is_number, is_numeric_array
from s2s.ir.walk import reachable
from s2s.optimize.simplify import simplify


def giving(primal: Primal, part: Value) -> Primal:
    """The same primal, with only this part of its result."""
    atoms = dict(zip(slots(primal.result), primal.function.results, strict=True))
    function = replace(primal.function, results=tuple(atoms[slot] for slot in slots(part)))
    return replace(primal, program={**primal.program, primal.root: function}, result=part)


def checking_overlap(primal: Primal) -> Primal:
    """Each argument is a variable of its own, which has no meaning once a write to one changes another."""
    function, b = primal.function, Builder(primal.function.at)
    written = Effects(primal.program).behaviour[primal.root].writes
    arrays = [k for k, param in enumerate(function.params) if is_numeric_array(param.type)]
    for j, k in itertools.combinations(arrays, 2):
        if j in written or k in written:
            shared = b.apply(ops.pure(runtime.overlap), (function.params[j], function.params[k]), BOOL)
            b.add(If(shared, (_failure(overlap_refusal(function, primal.root.name, j, k)),), (), b.at))
    checked = replace(function, body=(*b.statements, *function.body), overlaps=None)
    return replace(primal, program=simplify(reachable({**primal.program, primal.root: checked}, [primal.root])))


def checked_product(primal: Primal, arguments: Sequence[int], kinds: tuple[Type, ...]) -> Primal:
    """`(args, tangents) -> (value, tangent)`. It checks the tangents, and leaves them as they are."""
    made, tangent = tangent_primal(primal, arguments)
    span, count, b = primal.function.at.span, len(primal.kinds), Builder(primal.function.at)
    if len(kinds[1]) != len(arguments):
        cause = f"there are {len(kinds[1])} tangents, but the active arguments are {list(arguments)}"
        raise Error(cause, f"Pass a tuple of {len(arguments)}, one for each, or choose them with argnums.", span)
    params, given = template(primal.params, "arg", _is_fixed), from_type(kinds[1], "tangent")
    touched = {list(slots(params))[k] for k in tangent.written | tangent.exposed}
    shadows = []
    for k, wanted, part in zip(arguments, made.params.items[count:], given.items, strict=True):
        refusal = Error(
            f"the tangent of `{primal.names[k]}` does not mirror it",
            "Give it the structure, the shape and the dtype of the value that it belongs to.",
            span,
        )
        for value, shadow, seed in _triples(params.items[k], wanted, part, refusal):
            for ours, theirs in zip(_shape(b, value), _shape(b, seed), strict=True):
                b.add(If(b.scalar(ops.NE, ours, theirs), (_failure(refusal),), (), b.at))
            shared = is_array(seed.type) and (bool(touched) or seed.type is not shadow.type)
            shadows.append(b.cast(b.copy(seed, layout=shadow.type.layout) if shared else seed, shadow.type))
    result = _call(b, made, [*slots(params), *shadows])
    whole = replace(made, names=("args", "tangents"), kinds=kinds, params=Tuple((params, given)))
    return _finished(whole, made.root.name, b, result, list(slots(result)))


def dense_jacobian(primal: Primal, argnums: Argnums) -> Primal:
    """One tangent for each entry of each argument, on copies of whatever a call overwrites."""
    span, b, params = primal.function.at.span, Builder(primal.function.at), template(primal.params, "arg", _is_fixed)
    if not is_repeatable(primal.program):
        cause = f"`{primal.root.name}` prints or draws random numbers, and its Jacobian in compiled code runs it often"
        raise Error(cause, "Take the Jacobian from Python, or pass the draws in as an argument.", span)
    listed, atoms = argnums if isinstance(argnums, tuple) else (argnums,), list(slots(params))
    active_positions(primal, listed)
    written = Effects(primal.program).behaviour[primal.root].writes
    if not all(is_numeric_array(atoms[k].type) for k in written):
        raise Error(f"`{primal.root.name}` changes a container", "Take the Jacobian from Python.", span)

    def protected(values: Sequence[Atom]) -> list[Atom]:
        return [b.cast(b.copy(value), value.type) if k in written else value for k, value in enumerate(values)]

    entry = protected(atoms)
    value = _call(b, primal, atoms)
    blocks: dict[tuple[Var, Var], Atom] = {}
    for argument in listed:
        made, _ = tangent_primal(primal, [argument])
        inputs = [var for var in slots(params.items[argument]) if has_derivative(var.type)]
        for wrt in inputs:
            if is_complex(_dtype(wrt)):
                raise Error("a Jacobian in compiled code needs real arguments", "Use s2s.jvp or s2s.grad.", span)
            shape = _shape(b, wrt)
            for out in (var for var in slots(value) if has_derivative(var.type)):
                whole = (*_shape(b, out), *shape)
                dtype = _dtype(out) if is_complex(_dtype(out)) else _dtype(wrt)
                blocks[out, wrt] = b.allocate(ops.EMPTY, array_type(dtype, len(whole)), whole, "jacobian")
            with _elements(b, shape) as column:
                seeds = [
                    _unit(b, var, shadow.type, column if var is wrt else None)
                    for var, shadow in zip(inputs, slots(made.params.items[-1]), strict=True)
                ]
                outputs = (var for var in slots(value) if has_derivative(var.type))
                found = slots(_call(b, made, [*protected(entry), *seeds]).items[1])
                for out, part in zip(outputs, (var for var in found if has_derivative(var.type)), strict=True):
                    with _elements(b, _shape(b, out)) as row:
                        number_at = b.load(part, row) if is_array(part.type) else part
                        b.store(blocks[out, wrt], (*row, *column), b.cast(number_at, _dtype(blocks[out, wrt])))
        primal = replace(primal, program={**primal.program, **made.program, primal.root: primal.function})

    def block(out: Var, wrt: Var) -> Atom:
        return blocks[out, wrt] if is_array(out.type) or is_array(wrt.type) else b.load(blocks[out, wrt], ())

    wrts = Tuple(tuple(params.items[k] for k in listed)) if isinstance(argnums, tuple) else params.items[argnums]
    result = _mapped(lambda out: _mapped(lambda wrt: block(out, wrt), wrts, span), value, span)
    return _finished(replace(primal, params=params), f"jacobian_{primal.root.name}", b, result, list(slots(result)))


def _is_fixed(leaf: Value) -> bool:
    return not isinstance(leaf, Var)


def _failure(error: Error) -> Raise:
    return Raise(constant(Error), (constant(str(error)),), Site(error.span))


def _dtype(atom: Atom) -> Type:
    return atom.type.dtype if is_array(atom.type) else atom.type


def _shape(b: Builder, atom: Atom) -> tuple[Atom, ...]:
    return b.shape(atom) if is_array(atom.type) else ()


@contextlib.contextmanager
def _elements(b: Builder, shape: Sequence[Atom]) -> Iterator[list[Var]]:
    with contextlib.ExitStack() as nest:
        yield [nest.enter_context(b.loop(n)) for n in shape]


def _unit(b: Builder, like: Var, kind: Type, index: Sequence[Atom] | None) -> Atom:
    """A tangent that is one at the index, and zero everywhere else."""
    if not is_array(kind):
        return number(index is not None, kind)
    seed = b.allocate(ops.ZEROS, array_type(kind.dtype, kind.ndim, "F" if kind.layout == "F" else "C"), b.shape(like))
    if index is not None:
        b.store(seed, index, number(1, kind.dtype))
    return b.cast(seed, kind)


def _call(b: Builder, primal: Primal, args: Sequence[Atom]) -> Value:
    result = template(primal.result, "result", _is_fixed, temporary=True)
    b.add(Call(tuple(slots(result)), primal.root, tuple(args), b.at))
    return result


def _finished(primal: Primal, name: str, b: Builder, result: Value, atoms: Sequence[Atom]) -> Primal:
    root = Symbol(name)
    function = Function(tuple(slots(primal.params)), tuple(b.statements), tuple(atoms), primal.function.at)
    return replace(primal, program=simplify({**primal.program, root: function}), root=root, result=result)


def _triples(value: Value, wanted: Value, given: Value, refusal: Error) -> Iterator[tuple[Var, Var, Var]]:
    """Each float of an argument, with the tangent that is wanted and the one that is given."""
    if isinstance(wanted, Tuple) and any(slots(wanted)):
        if not isinstance(given, Tuple) or len(given.items) != len(wanted.items):
            raise refusal
        for parts in zip(value.items, wanted.items, given.items, strict=True):
            yield from _triples(*parts, refusal)
    elif isinstance(wanted, Var):
        ours, theirs = wanted.type, getattr(given, "type", None)
        if is_array(ours):
            fits = isinstance(theirs, types.Array) and (ours.dtype, ours.ndim) == (theirs.dtype, theirs.ndim)
        else:
            fits = is_number(theirs) and (is_complex(ours) or not is_complex(theirs))
        if not fits:
            raise refusal
        yield value, wanted, given


def _mapped(change: Any, pattern: Value, span: Any) -> Value:
    """A tree like the pattern, with None for each leaf that holds no floats."""
    if isinstance(pattern, Tuple):
        return Tuple(tuple(_mapped(change, item, span) for item in pattern.items), pattern.cls)
    if not isinstance(pattern, Var) and any(slots(pattern)):
        raise Error(f"a Jacobian in compiled code cannot mirror a {describe(pattern)}", "Use arrays and tuples.", span)
    return change(pattern) if isinstance(pattern, Var) and has_derivative(pattern.type) else NOTHING
