"""The derivative of each operation of the IR that has one, as IR."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from s2s import runtime
from s2s.ir import kernels, ops
from s2s.ir.builder import Builder, constant, number, scalar_result
from s2s.ir.folding import fold
from s2s.ir.nodes import Apply, Atom, Const, Form, Op
from s2s.ir.types import BOOL, INT, Type, is_complex, is_float, is_integer, is_number, real_type, unify
from s2s.rules.scalars import CONJUGATES, PARTIALS, Growth, Rule

_SCALE_FOR = {Growth.REGULAR: ops.SCALE_REGULAR, Growth.FADING: ops.SCALE_FADING, Growth.SINGULAR: ops.SCALE}
_NO_DERIVATIVE = {
    kernels.BLIND_ATOMIC,
    kernels.BARRIER,
    ops.EXTENT,
    ops.EMPTY,
    ops.ZEROS,
    ops.GLOBAL,
    ops.UNDEFINED,
    ops.NEW_CONTAINER,
}
_PRODUCT = PARTIALS[operator.mul].partials
_RULES: dict[Op, Rule] = {
    ops.CAST: Rule((lambda m, y, x, kind: 1, None), Growth.REGULAR),
    kernels.FMA: Rule((lambda m, y, a, b, c: b, lambda m, y, a, b, c: a, lambda m, y, a, b, c: 1), Growth.REGULAR),
    ops.REAL: PARTIALS[np.real],
    ops.IMAG: PARTIALS[np.imag],
    ops.SELECT: Rule(
        (None, lambda m, y, c, a, b: m.where(c, 1, 0), lambda m, y, c, a, b: m.where(c, 0, 1)), Growth.FADING
    ),
    **dict.fromkeys((*ops.SCALES, ops.PRODUCT), Rule(_PRODUCT, Growth.SINGULAR)),
}


def rule_for(applied: Apply) -> Rule | None:
    op = applied.op
    if op in _RULES:
        return _RULES[op]
    if op is ops.PICK:
        count = len(applied.args) - 1
        hits = (lambda m, y, at, *_, k=k: m.where((at == k) | (at == k - count), 1, 0) for k in range(count))
        return Rule((None, *hits), Growth.FADING)
    if op.form is not Form.CALL or op.keywords or not all(is_number(arg.type) for arg in applied.args):
        return None
    if op.target in CONJUGATES:
        return PARTIALS[operator.pos]
    return PARTIALS.get(op.target) if op == ops.pure(op.target) or op is ops.NONZERO else None


def differentiable_operands(applied: Apply) -> Sequence[Any] | None:
    """The operands that the result has a derivative in, or None if the operation has no rule."""
    if applied.op.view or applied.op in _NO_DERIVATIVE:
        return ()
    if applied.op is ops.LOAD:
        return applied.args[:1]
    rule = rule_for(applied)
    return None if rule is None else [arg for arg, p in zip(applied.args, rule.partials, strict=False) if p]


def is_antilinear(op: Op) -> bool:
    return op.form is Form.CALL and op.target in CONJUGATES


def partials(builder: Builder, result: Atom, applied: Apply, wanted: Sequence[bool]) -> list[tuple[Atom, Op, Atom]]:
    """Emit the partials in the wanted operands. Gives each operand, the product that applies it, and the partial."""
    op, args = applied.op, applied.args
    rule = rule_for(applied)
    assert rule is not None
    terms = Terms(builder, real_type(result.type), getattr(op.target, "__module__", None) == "math")
    chosen, scale = rule.partials, _SCALE_FOR[rule.growth]
    if op == ops.MUL and args[0] is args[1]:
        chosen = (lambda m, y, a, b: 2 * a, None)
    elif op.target in (operator.pow, np.power, math.pow) and _is_natural(args[1]):
        chosen, scale = (lambda m, y, a, b: args[1].value * a ** (int(args[1].value) - 1), None), ops.SCALE_REGULAR
    elif op == ops.DIV and isinstance(args[1], Const) and args[1].value != 0:
        scale = ops.SCALE_REGULAR
    elif op in (*ops.SCALES, ops.PRODUCT):
        scale = ops.PRODUCT
    found = []
    for arg, partial, want in zip(args, chosen, wanted, strict=False):
        if want and partial is not None:
            value = partial(terms, Term(terms, result), *(Term(terms, other) for other in args))
            found.append((arg, scale, terms.floating(value)))
    return found


def _is_natural(atom: Any) -> bool:
    return isinstance(atom, Const) and not is_complex(atom.type) and 1 <= atom.value < 2**31 and atom.value % 1 == 0


class Terms:
    """The namespace `m` of the table of partials, for code in the precision of one operation."""

    def __init__(self, builder: Builder, precision: Type, prefer_math: bool) -> None:
        self.builder, self.precision, self.prefer_math = builder, precision, prefer_math
        self._known: dict[tuple[Any, ...], Term] = {}

    def floating(self, value: Any) -> Atom:
        """The value as a float. Python's numbers and integers take our precision, so that float32 stays float32."""
        if not isinstance(value, Term):
            complex_type = types.complex64 if self.precision is types.float32 else types.complex128
            return number(value, complex_type if isinstance(value, complex) else self.precision)
        return value.atom if is_float(value.atom.type) else self.builder.cast(value.atom, self.precision)

    def call(self, function: Any, *args: Any, exact: Sequence[int] = ()) -> Term:
        """Apply a function. The operands at the `exact` positions may stay integers."""
        whole = function is not operator.truediv and all(map(_is_whole, args)) and function.__module__ == "_operator"
        atoms = tuple(
            (arg.atom if isinstance(arg, Term) else constant(arg))
            if _is_whole(arg) and (whole or k in exact)
            else self.floating(arg)
            for k, arg in enumerate(args)
        )
        if function is operator.truediv and any(is_complex(atom.type) for atom in atoms):
            function = np.divide  # the operator raises on a complex zero
        if (function, atoms) not in self._known:
            known = fold(function, atoms, scalar_result(function, *[atom.type for atom in atoms]))
            self._known[function, atoms] = Term(self, known or self.builder.scalar(ops.pure(function), *atoms))
        return self._known[function, atoms]

    def __getattr__(self, name: str) -> Any:
        def apply(*args: Any) -> Term:
            real = not any(map(self.iscomplexobj, args))
            in_math = self.prefer_math and real and hasattr(math, name)
            return self.call(getattr(math if in_math else np, name), *args, exact=(1,) if name == "ldexp" else ())

        return apply

    def iscomplexobj(self, value: Any) -> bool:
        return is_complex(self.floating(value).type) if not _is_whole(value) else False

    def digamma(self, x: Term) -> Term:
        return self.polygamma(0, x)

    def polygamma(self, order: Any, x: Term) -> Term:
        value = self.call(runtime.polygamma, order, x, exact=(0,))
        return Term(self, self.builder.cast(value.atom, self.precision))

    def where(self, test: Term, a: Any, b: Any) -> Any:
        if isinstance(test.atom, Const):
            return a if test.atom.value else b
        sides = self.floating(a), self.floating(b)
        kind = unify(sides[0].type, sides[1].type)
        return Term(
            self, self.builder.apply(ops.SELECT, (test.atom, *(self.builder.cast(s, kind) for s in sides)), kind)
        )


def _is_whole(value: Any) -> bool:
    return not is_float(value.atom.type) if isinstance(value, Term) else isinstance(value, int)


class Term:
    """An atom on which Python's operators emit IR."""

    def __init__(self, terms: Terms, atom: Atom) -> None:
        self.terms, self.atom = terms, atom

    def __neg__(self) -> Term:
        return self.terms.call(operator.neg, self)

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, int) and exponent in (0, 1):
            return self if exponent else 1
        return self.terms.call(operator.pow, Term(self.terms, self.terms.floating(self)), exponent, exact=(1,))

    def __sub__(self, other: Any) -> Term:
        unsigned = is_integer(self.atom.type) and not self.atom.type.signed or self.atom.type is BOOL
        left = Term(self.terms, self.terms.builder.cast(self.atom, INT)) if unsigned else self
        return self.terms.call(operator.sub, left, other)

    def __and__(self, other: Term) -> Term:
        if isinstance(self.atom, Const):
            return other if self.atom.value else self
        return self.terms.call(operator.and_, self, other)


for _name in ("add", "mul", "truediv", "eq", "lt", "or_"):
    _function = getattr(operator, _name)
    setattr(Term, f"__{_name.rstrip('_')}__", lambda a, b, f=_function: a.terms.call(f, a, b))
for _name in ("add", "sub", "mul", "truediv"):
    _function = getattr(operator, _name)
    setattr(Term, f"__r{_name}__", lambda b, a, f=_function: b.terms.call(f, a, b))
