"""Lowers a custom rule to the functions that the transforms would otherwise generate."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numba

from s2s.errors import Error, Span
from s2s.frontend import linking
from s2s.frontend.constants import Assumptions
from s2s.frontend.context import Frame, Lowerer, Options, Unit
from s2s.frontend.templates import fitted, slots, template
from s2s.frontend.values import Tuple, Value, describe, is_array_like, is_none, is_scalar
from s2s.ir import ops
from s2s.ir.builder import NOTHING, constant, number
from s2s.ir.nodes import Atom, Function, If, Program, Raise, Site, Symbol, Var
from s2s.ir.types import array_type, is_array, is_complex, is_float, shadow_type
from s2s.numba_internals import is_jitted
from s2s.rules.custom import CustomRule


def copied(cx: Lowerer, value: Value) -> Value:
    """The value, with each array in new memory."""
    value = cx.stored(value)
    if isinstance(value, Tuple):
        return Tuple(tuple(copied(cx, item) for item in value.items), value.cls)
    if not is_array_like(value):
        return value
    new = cx.new_array(ops.EMPTY, array_type(value.type.dtype, value.type.ndim, "C"), cx.shape(value))
    with cx.elements(cx.shape(value)) as index:
        cx.store(new, index, cx.load(value, index))
    return new


def _varies(slot: Any) -> bool:
    return isinstance(slot, Var) and is_float(slot.type.dtype if is_array(slot.type) else slot.type)


def _mirror(pattern: Value, parts: dict[Var, Atom]) -> Value:
    """A tree like the pattern, with these in place of its floats, and None in place of all else."""
    if isinstance(pattern, Tuple):
        return Tuple(tuple(_mirror(item, parts) for item in pattern.items), pattern.cls)
    return parts.get(pattern, NOTHING) if isinstance(pattern, Var) else NOTHING


@functools.lru_cache(maxsize=1024)
def _jitted(function: Any) -> Any:
    return function if is_jitted(function) else numba.njit(function)


@dataclass(frozen=True, eq=False)
class Derivatives:
    """The rule of a wrapper, whose parameters and results are the slots of `params` and `result`."""

    rule: CustomRule
    name: str
    params: Tuple
    result: Value
    assumptions: Assumptions
    frame: Frame
    options: Options
    at: Site

    def declared(self) -> frozenset[int]:
        """The positions of the parameters that the rule says are overwritten."""
        written = {slot for k in self.rule.writes for slot in slots(self.params.items[k])}
        return frozenset(k for k, slot in enumerate(slots(self.params)) if slot in written and is_array(slot.type))

    def sweeps(
        self, active: Collection[int], writes: Collection[int], contended: Collection[int]
    ) -> tuple[Program, Symbol, Symbol, tuple[Var, ...]]:
        """The forward and the reverse function, as `Pair` describes them, and what the one saves for the other."""
        if self.rule.forward is None:
            raise self._missing("reverse", f"defvjp({self.name}, forward, backward)")
        unit, params = Unit(assumptions=self.assumptions), list(slots(self.params))
        forward, reverse = Symbol(f"{self.name}_forward"), Symbol(f"{self.name}_reverse")
        cx = self._lowerer(unit)
        results, saved = self._work(cx, self.rule.forward, self.params.items, self.params, writes)
        saved = copied(cx, saved)
        atoms = [*params, *slots(self.result)]
        unseen = [k for k, atom in enumerate(atoms) if k not in active and is_array(atom.type) and _varies(atom)]
        values = [*params, *results]
        keep = Tuple((saved, Tuple(tuple(Tuple(cx.shape(values[k])) for k in unseen))))
        kept = template(keep, "saved")
        results += fitted(cx, kept, keep)
        unit.functions[forward] = Function(tuple(params), tuple(cx.statements), tuple(results), self.at)

        cx = self._lowerer(unit)
        count = len(params)
        given = {
            atom: Var(f"d_{atom.name}", shadow_type(atom.type) if is_array(atom.type) else atom.type)
            for k, atom in enumerate(atoms)
            if k in active and _varies(atom) and (k >= count or is_array(atom.type))
        }
        shapes = {atoms[k]: shape.items for k, shape in zip(unseen, kept.items[1].items, strict=True)}
        wanted = [*(params[k] for k in self.declared()), *atoms[count:]]
        seeds = {atom: self._seed(cx, atom, given.get(atom), shapes.get(atom, ())) for atom in wanted if _varies(atom)}
        for shadow in (given[params[k]] for k in self.declared() if params[k] in given):
            cx.apply(ops.FILL, (shadow, number(0, shadow.type.dtype)), NOTHING.type)
        after = [_mirror(self.params.items[k], seeds) for k in self.rule.writes]
        backward = self.rule.backward
        found = self._call(cx, backward, [copied(cx, kept.items[0]), _mirror(self.result, seeds), *after])
        if not isinstance(found, Tuple) or len(found.items) != len(self.params.items):
            remedy = f"It must return a tuple of {len(self.params.items)}: one adjoint for each argument, or None."
            raise self._fault(backward, f"returns a {describe(found)}", remedy)
        adjoints, scalars = dict(self._pairs(backward, self.params, found)), []
        for k, param in enumerate(params):
            if k in active and _varies(param) and not is_array(param.type):
                scalars.append(cx.cast(adjoints.get(param, number(0, param.type)), param.type))
            elif param in given and param in adjoints:
                self._check_shape(cx, backward, adjoints[param], given[param])
                with cx.elements(cx.shape(given[param])) as index:
                    cx.store(given[param], index, cx.load(adjoints[param], index), add=True, atomic=k in contended)
        unit.functions[reverse] = Function(
            (*given.values(), *slots(kept)), tuple(cx.statements), tuple(scalars), self.at
        )
        return unit.functions, forward, reverse, tuple(slots(kept))

    def tangent(self, active: Collection[int], writes: Collection[int], directions: int) -> tuple[Program, Symbol]:
        """The tangent function. The rule runs once for each direction, on copies for all but the last."""
        rule = self.rule.tangent
        if rule is None:
            raise self._missing("forward", f"defjvp({self.name}, rule)")
        unit, params, outputs = Unit(assumptions=self.assumptions), list(slots(self.params)), list(slots(self.result))
        cx, given, returned = self._lowerer(unit), list[Var](), list[Atom]()
        for direction in range(directions):
            shadows = {
                p: Var(f"d_{p.name}", shadow_type(p.type) if is_array(p.type) else p.type)
                for k, p in enumerate(params)
                if k in active and _varies(p)
            }
            given += shadows.values()
            tangents = {
                p: shadows[p] if k in self.declared() and p in shadows else self._seed(cx, p, shadows.get(p), None)
                for k, p in enumerate(params)
                if _varies(p)
            }
            last = direction == directions - 1
            args = Tuple(
                tuple(
                    a if last or k not in self.rule.writes else copied(cx, a) for k, a in enumerate(self.params.items)
                )
            )
            results, tangent = self._work(cx, rule, [args, _mirror(self.params, tangents)], args, writes)
            found = dict(self._pairs(rule, self.result, tangent))
            for k, (slot, value) in enumerate(zip(outputs, results, strict=True), len(params)):
                if k in active and _varies(slot):
                    part = self._seed(cx, value, found.get(slot), None)
                    if is_array(slot.type):
                        self._check_shape(cx, rule, part, value)
                    returned.append(cx.cast(part, shadow_type(slot.type) if is_array(slot.type) else slot.type))
        symbol = Symbol(f"{self.name}_tangent")
        unit.functions[symbol] = Function((*params, *given), tuple(cx.statements), (*results, *returned), self.at)
        return unit.functions, symbol

    def _lowerer(self, unit: Unit) -> Lowerer:
        cx = Lowerer(unit, self.frame, replace(self.options, parallel=False))
        cx.at = self.at
        return cx

    def _call(self, cx: Lowerer, part: Any, args: Sequence[Value]) -> Value:
        try:
            return cx.stored(linking.call_jitted(cx, constant(_jitted(part)), args, {}))
        except (Error, TypeError) as error:
            cause = f"cannot be compiled: {getattr(error, 'cause', error)}"
            raise self._fault(part, cause, "A rule that compiled code uses must be code that Numba compiles.") from None

    def _work(
        self, cx: Lowerer, part: Any, given: Sequence[Value], args: Tuple, writes: Collection[int]
    ) -> tuple[list[Atom], Value]:
        """Call the part of the rule that does the function's work, and see that it writes only what it declares."""
        arrays = list(slots(args))
        doubted = [arrays[k] for k in sorted(set(writes) - self.declared()) if is_array_like(arrays[k])]
        before = [copied(cx, array) for array in doubted]
        found = self._call(cx, part, given)
        for array, old in zip(doubted, before, strict=True):
            with cx.elements(cx.shape(old)) as index:
                was, now = cx.load(old, index), cx.load(array, index)
                with cx.nested() as body:
                    remedy = "Say so when you give the rule, with writes=(position,)."
                    self._require(cx, cx.scalar(ops.EQ, was, now), part, f"overwrites `{array.name}`", remedy)
                cx.add(If(cx.scalar(ops.EQ, was, was), tuple(body), (), cx.at))
        if not isinstance(found, Tuple) or len(found.items) != 2:
            second = "tangent" if part is self.rule.tangent else "saved"
            raise self._fault(part, f"returns a {describe(found)}", f"It must return a pair: (value, {second}).")
        value = copied(cx, found.items[0])
        if len(list(self._pairs(part, self.result, value))) != sum(map(_varies, slots(self.result))):
            raise self._fault(part, "gives None for a value", f"It must give what `{self.name}` returns.")
        return fitted(cx, self.result, value), found.items[1]

    def _seed(self, cx: Lowerer, like: Any, given: Any, shape: Sequence[Atom] | None) -> Atom:
        """A private copy of an adjoint or a tangent, or zero if there is none."""
        if given is not None:
            return copied(cx, given)
        if not is_array(like.type):
            return number(0, like.type)
        kind = array_type(like.type.dtype, like.type.ndim, "C")
        return cx.new_array(ops.ZEROS, kind, cx.shape(like) if shape is None else shape)

    def _pairs(self, part: Any, pattern: Value, given: Value) -> Iterator[tuple[Var, Atom]]:
        """Each float of a pattern with its part of what a rule gave, unless that is None."""
        if is_none(given) or not any(map(_varies, slots(pattern))):
            return
        if isinstance(pattern, Tuple) and isinstance(given, Tuple) and len(pattern.items) == len(given.items):
            for item, other in zip(pattern.items, given.items, strict=True):
                yield from self._pairs(part, item, other)
        elif isinstance(pattern, Var) and _mirrors(pattern, given):
            yield pattern, given
        else:
            remedy = "Give it the structure, the shape and the dtype of the value that it belongs to."
            raise self._fault(part, f"gives a {describe(given)} for a {describe(pattern)}", remedy)

    def _check_shape(self, cx: Lowerer, part: Any, given: Atom, like: Atom) -> None:
        for a, b in zip(cx.shape(given), cx.shape(like), strict=True):
            remedy = "Give it the shape of the value that it belongs to."
            self._require(cx, cx.scalar(ops.EQ, a, b), part, "gives an array of the wrong shape", remedy)

    def _require(self, cx: Lowerer, test: Atom, part: Any, what: str, remedy: str) -> None:
        failure = Raise(constant(Error), (constant(str(self._fault(part, what, remedy))),), cx.at)
        cx.add(If(test, (), (failure,), cx.at))

    def _fault(self, part: Any, what: str, remedy: str) -> Error:
        role = "tangent" if part is self.rule.tangent else "forward" if part is self.rule.forward else "backward"
        label = getattr(part, "__name__", type(part).__name__)
        return Error(f"`{label}`, the {role} rule of `{self.name}`, {what}", remedy, Span.of(part) or self.at.span)

    def _missing(self, mode: str, way: str) -> Error:
        return Error(
            f"`{self.name}` has a custom rule, but none for {mode} mode", f"Give it one with s2s.{way}.", self.at.span
        )


def _mirrors(slot: Var, given: Value) -> bool:
    if is_array(slot.type):
        return is_array_like(given) and (given.type.dtype, given.type.ndim) == (slot.type.dtype, slot.type.ndim)
    return is_scalar(given) and (is_complex(slot.type) or not is_complex(given.type))
