"""Lowers the rules of a primitive, for whichever of its arguments and results turn out to be active."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from s2s.frontend import elementwise, functions, linking, opaque
from s2s.frontend.builtins import handles
from s2s.frontend.context import Lowerer, Options, Unit
from s2s.frontend.jumps import RESULT
from s2s.frontend.templates import slots, template
from s2s.frontend.values import Tuple, Value, is_static
from s2s.ir import ops
from s2s.ir.builder import NOTHING, constant, number
from s2s.ir.nodes import Apply, Atom, Call, Const, Form, Function, Op, Program, Symbol, Var
from s2s.ir.types import is_array, is_float, shadow_type
from s2s.rules.arrays import statics
from s2s.rules.arrays.registry import Primitive

_OPTIONS = Options(checked=False, threaded=True)


@handles(statics.native)
def _native(cx: Lowerer, function: Value, *args: Value) -> Value:
    atoms = [opaque.packed(cx, arg) for arg in args]
    found = opaque.resolve(function.type, atoms, ())
    if found is None:
        cx.refuse(f"Numba cannot compile it for ({', '.join(str(atom.type) for atom in atoms)})")
    op = replace(ops.pure(function.value), reads=True, raises=True)
    return opaque.unpacked(cx, cx.apply(op, atoms, found.return_type))


@dataclass(frozen=True, eq=False)
class WrittenRules:
    """The `Function.rule` of one specialisation of a primitive. `values` has a template for each parameter and result.

    `active` holds positions among the function's parameters and then its results.
    """

    unit: Unit
    primitive: Primitive
    values: dict[str, Value]
    gives_new_arrays = True

    def declared(self) -> frozenset[int]:
        """A primitive overwrites none of its arguments."""
        return frozenset()

    def adjoint(self, active: Collection[int]) -> tuple[Program, Symbol]:
        """A function that adds to shadows. It takes those, the adjoints of the results, the parameters and the results.

        It returns the adjoints of the scalar parameters, which only choose between branches and so are zero.
        """
        cx, values, given, returned = self._start(self.primitive.adjoint, active)
        derived = _derived("d_", [*(var for var in given if is_array(var.type)), *returned])
        self._apply(cx, "d_", values, derived, returned)
        zeros = tuple(number(0, var.type) for var in given if is_float(var.type))
        return self._finish(cx, (derived.values(), slots(Tuple(tuple(values.values())))), zeros)

    def tangent(self, active: Collection[int], writes: Collection[int], directions: int) -> tuple[Program, Symbol]:
        """A function with the signature that the tangent transform gives."""
        cx, values, given, returned = self._start(self.primitive.tangent, active)
        outputs = Tuple(tuple(values[name] for name in self.primitive.results))
        patterns = Tuple(tuple(values.values())[: -len(outputs.items)])
        params = tuple(slots(patterns))
        primal = _specialised(cx.unit, self.primitive, template(patterns, "a", lambda leaf: not isinstance(leaf, Var)))
        cx.add(Call(tuple(slots(outputs)), primal.symbol, params, cx.at))
        inputs, tangents = list[Var](), list[Atom]()
        for _ in range(directions):
            derived = _derived("t_", given)
            value, count = self._apply(cx, "t_", values, derived, returned), len(outputs.items)
            parts = dict(zip(outputs.items, value.items if value and count > 1 else [value] * count, strict=True))
            inputs += derived.values()
            tangents += [_fitted(cx, var, parts[var]) for var in returned]
        return self._finish(cx, (params, inputs), (*slots(outputs), *tangents))

    def _start(self, rule: Any, active: Collection[int]) -> tuple[Lowerer, dict[str, Value], list[Var], list[Var]]:
        """A lowerer for the rule, new variables for the values, and the active parameters and results among them."""
        values = {name: template(v, name, lambda leaf: not isinstance(leaf, Var)) for name, v in self.values.items()}
        atoms, outputs = slots(Tuple(tuple(values.values()))), [values[name] for name in self.primitive.results]
        chosen = [var for k, var in enumerate(atoms) if k in active and is_float(getattr(var.type, "dtype", var.type))]
        given, returned = ([var for var in chosen if (var in outputs) is side] for side in (False, True))
        unit = self.unit.specialisations.setdefault(WrittenRules, Unit(assumptions=self.unit.assumptions))
        return Lowerer(unit, functions.frame_for(unit, rule), _OPTIONS), values, given, returned

    def _apply(
        self, cx: Lowerer, prefix: str, values: dict[str, Value], derived: dict[Var, Var], returned: list[Var]
    ) -> Value | None:
        """Lower the rule's body, unless no derivative passes through it."""
        names = cx.frame.names = dict(values)
        for name, value in values.items():
            names[prefix + name], names[f"needs_{name}"] = derived.get(value, NOTHING), constant(value in returned)
        declared = functions.signature_of(cx.frame.namespace.function).parameters
        if returned and any(var.name in declared for key, var in derived.items() if key not in returned):
            cx.block(cx.frame.body.statements)
        return cx.frame.names.get(RESULT)

    def _finish(self, cx: Lowerer, groups: Iterable[Iterable[Var]], results: tuple[Any, ...]) -> tuple[Program, Symbol]:
        """Each group of parameters may share memory."""
        sides, symbol = list(map(tuple, groups)), Symbol(cx.frame.namespace.function.__name__)
        overlaps = tuple(frozenset(var for var in side if is_array(var.type)) for side in sides)
        function = Function(sum(sides, ()), tuple(cx.statements), results, overlaps=tuple(filter(None, overlaps)))
        return {**cx.unit.functions, symbol: function}, symbol


def _derived(prefix: str, primals: Iterable[Var]) -> dict[Var, Var]:
    return {v: Var(prefix + v.name, shadow_type(v.type) if is_array(v.type) else v.type) for v in primals}


def _fitted(cx: Lowerer, result: Var, tangent: Value | None) -> Atom:
    """The tangent with the type of the result's shadow. None stands for zero."""
    if not is_array(result.type):
        return number(0, result.type) if tangent is None else cx.cast(tangent, result.type)
    kind = shadow_type(result.type)
    if kind.layout == "A":  # no array can be allocated without a layout
        return cx.cast(_fitted(cx, Var(result.name, kind.copy(layout="C")), tangent), kind)
    if tangent is None:
        return cx.new_array(ops.ZEROS, kind, cx.shape(result))
    whole = cx.roots.get(tangent, tangent) in (tangent, *cx.allocated) and tangent.type is kind
    return tangent if whole else elementwise.copied(cx, tangent, kind.dtype, kind.layout)


def call(cx: Lowerer, primitive: Primitive, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    def keep(value: Value) -> bool:
        return is_static(value) or (isinstance(value, Const) and isinstance(value.value, bool))

    bound = linking.bind(cx, primitive.function, [cx.stored(arg) for arg in args], kwargs)
    params = Tuple(tuple(template(value, name, keep) for name, value in bound.items()))
    return linking.emit_call(cx, _specialised(cx.unit, primitive, params), Tuple(tuple(bound.values())))


def _specialised(unit: Unit, primitive: Primitive, params: Tuple) -> functions.Specialisation:
    found = functions.specialise(unit, functions.Callee(primitive.function, _OPTIONS), params)
    function = unit.functions[found.symbol]
    if function.rule is None:
        names = functions.signature_of(primitive.function).parameters
        results = found.result.items if isinstance(found.result, Tuple) else (found.result,)
        values = dict(zip((*names, *primitive.results), (*found.params.items, *results), strict=True))
        spelt = primitive.native and Apply(Op(Form.CALL, primitive.native), found.params.items)
        unit.functions[found.symbol] = replace(function, rule=WrittenRules(unit, primitive, values), native=spelt)
    return found
