"""Translates expressions. Each gives its source for Numba, and its kind."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from s2s.host.numeric.guards import LIMIT
from s2s.host.numeric.kinds import (
    BOOL,
    DTYPES,
    FLOAT,
    INT,
    Items,
    Kind,
    Local,
    Number,
    Outside,
    Untranslatable,
    join,
    require,
)

if TYPE_CHECKING:
    from s2s.host.numeric.program import Program
    from s2s.host.numeric.statements import Scope

Typed = tuple[Any, Kind]
SINGLE = Number("s", 0, True)

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)


def call(name: str, *args: Any) -> ast.expr:
    return ast.Call(ast.parse(name, mode="eval").body, list(args), [])


def numeric(scope: Scope, node: ast.expr, bases: str = "if", scalar: bool = False) -> tuple[Any, Number]:
    code, kind = translate(scope, node)
    if not isinstance(kind, Number) or kind.base not in bases or (scalar and kind.ndim):
        raise Untranslatable
    return code, kind


def operand(scope: Scope, node: ast.expr) -> tuple[Any, Number]:
    """A scalar, or an array of floats. Arrays of integers wrap round, so they are only indexed."""
    code, kind = numeric(scope, node, "isf")
    require(kind.base != "i" or not kind.ndim)
    return code, kind


def promoted(typed: Sequence[tuple[Any, Number]]) -> list[tuple[Any, Number]]:
    """Operands in the precision that NumPy computes in. Python's scalars take that of a single, but not in Numba."""
    typed = [(_before(typed[k + 1 :], code) if kind.ndim else code, kind) for k, (code, kind) in enumerate(typed)]
    others = [kind for _, kind in typed if kind.base != "s"]
    if len(others) == len(typed):
        return typed
    if any(kind.is_strong and kind.base == "f" and not kind.maybe_int for kind in others):
        return [widened(code, kind) for code, kind in typed]
    require(not any(kind.numpy for kind in others))
    return [(code, kind) if kind.base == "s" else (call("np.float32", code), SINGLE) for code, kind in typed]


def _before(later: Sequence[Typed], code: Any) -> Any:
    """Numba would fuse an array expression with what follows, and so read its arrays after a call has written them."""
    calls = (ast.unparse(part.func) for other, _ in later for part in ast.walk(other) if isinstance(part, ast.Call))
    pending = not isinstance(code, (ast.Name, ast.Subscript, ast.Attribute))
    return (
        call("np.copy", code) if pending and any(name.startswith(("function_", "outside_")) for name in calls) else code
    )


def widened(code: Any, kind: Number) -> tuple[Any, Number]:
    """Doubles in the place of singles."""
    if kind.base != "s":
        return code, kind
    cast = ast.Call(ast.Attribute(code, "astype", ast.Load()), [dtype_of("f")], [])
    return cast if kind.ndim else call("float", code), Number("f", kind.ndim, True)


def dtype_of(base: str) -> ast.expr:
    return ast.Attribute(ast.Name("np", ast.Load()), "bool_" if base == "b" else DTYPES[base].__name__, ast.Load())


def unpacked(program: Program, kind: Outside) -> list[Typed]:
    """The items of an outside tuple or list."""
    value = program.value(kind.path)
    require(type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_fields")))
    return [program.reach(("item", kind.path, k)) for k in range(len(value))]


def packed(typed: Sequence[Typed]) -> Typed:
    require(typed and not any(isinstance(kind, (Outside, Local)) or kind == () for _, kind in typed))
    return ast.Tuple([code for code, _ in typed], ast.Load()), tuple(kind for _, kind in typed)


def spread(scope: Scope, node: ast.expr) -> list[Typed]:
    """The items of a tuple, which is evaluated once for each."""
    code, kind = translate(scope, node)
    if isinstance(kind, Outside):
        return unpacked(scope.program, kind)
    if not isinstance(kind, tuple) or not kind or any(isinstance(part, ast.Call) for part in ast.walk(node)):
        raise Untranslatable
    return [(ast.Subscript(code, ast.Constant(k), ast.Load()), part) for k, part in enumerate(kind)]


def converted(code: Any, kind: Kind, to: Kind | None) -> Any:
    if not (isinstance(kind, Number) and isinstance(to, Number) and kind.base != to.base):
        return code
    return _exactly(code) if to.maybe_int else call("float", code)


def _exactly(code: Any) -> Any:
    """An integer as a float."""
    is_small = isinstance(code, ast.Constant) and code.value == float(code.value)  # type: ignore[arg-type]
    return call("float", code) if is_small else call("exact", call("float", code))


def _comparable(typed: Sequence[tuple[Any, Number]]) -> list[Any]:
    """Python compares an integer with a float exactly."""
    mixed = any(kind.base == "f" and not kind.is_strong for _, kind in typed)
    return [_exactly(code) if mixed and kind.base == "i" else code for code, kind in typed]


def condition(scope: Scope, node: ast.expr) -> Any:
    if isinstance(node, ast.BoolOp):
        return ast.BoolOp(node.op, [condition(scope, value) for value in node.values])
    code, kind = numeric(scope, node, "bisf", scalar=True)
    return code if kind.base == "b" else ast.Compare(code, [ast.NotEq()], [ast.Constant(0)])


def sequence(scope: Scope, node: ast.expr) -> Typed:
    """An expression whose items are about to be read."""
    code, kind = translate(scope, node)
    return scope.program.reach(("items", kind.path, None)) if isinstance(kind, Outside) else (code, kind)


def element(code: Any, kind: Number) -> Any:
    """An integer from an array may be narrow or huge."""
    return call("small", call("int", code)) if kind.base == "i" and not kind.ndim else code


def _factors(scope: Scope, left: ast.expr, right: ast.expr) -> list[Any]:
    """Two operands, of which one may be a truth value."""
    typed = [numeric(scope, node, "bisf") for node in (left, right)]
    require(any(kind.base != "b" for _, kind in typed) and all(k.base in "sf" or not k.ndim for _, k in typed))
    return [
        part
        for code, k in typed
        for part in ((call("int", code), replace(k, base="i")) if k.base == "b" else (code, k))
    ]


def translate(scope: Scope, node: Any) -> Typed:
    match node:
        case ast.Constant(value) if type(value) in (bool, float) or (type(value) is int and value < LIMIT):
            return node, {bool: BOOL, int: INT, float: FLOAT}[type(value)]
        case ast.Name(name):
            return scope.load(name)
        case ast.Tuple(parts):
            runs = [spread(scope, p.value) if isinstance(p, ast.Starred) else [translate(scope, p)] for p in parts]
            return packed([typed for run in runs for typed in run])
        case ast.List(parts):
            floats = [numeric(scope, part, "f", scalar=True) for part in parts]
            made = ast.List([code for code, _ in floats] or [ast.Constant(0.0)], ast.Load())
            item: Any = functools.reduce(join, [kind for _, kind in floats], None) or FLOAT
            return made if parts else ast.BinOp(made, ast.Mult(), ast.Constant(0)), Items(item, True)
        case ast.BinOp(ast.List() as left, ast.Mult(), right):
            code, kind = translate(scope, left)
            return ast.BinOp(code, ast.Mult(), numeric(scope, right, "i", scalar=True)[0]), kind
        case ast.BinOp(left, op, right) if isinstance(op, _BITWISE):
            (a, x), (b, y) = (numeric(scope, value, "bi", scalar=True) for value in (left, right))
            return ast.BinOp(a, op, b), join(x, y)
        case ast.BinOp(left, ast.MatMult(), right):
            return dot(scope, left, right)
        case ast.BinOp(left, op, right) if isinstance(op, _ARITHMETIC):
            return binary(op, *_factors(scope, left, right))
        case ast.UnaryOp(ast.Not(), value):
            return ast.UnaryOp(node.op, condition(scope, value)), BOOL
        case ast.UnaryOp(ast.USub() | ast.UAdd(), value):
            code, number = operand(scope, value)
            return ast.UnaryOp(node.op, code), replace(number, roots=frozenset())
        case ast.BoolOp(op, values):
            return ast.BoolOp(op, [numeric(scope, value, "b", scalar=True)[0] for value in values]), BOOL
        case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]) if isinstance(
            left, (ast.Name, ast.Attribute)
        ):
            kind = translate(scope, left)[1]
            is_none = isinstance(kind, Outside) and scope.program.value(kind.path) is None
            return ast.Constant(is_none == isinstance(op, ast.Is)), BOOL
        case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as op], [right]):
            typed = promoted([operand(scope, left), operand(scope, right)])
            (first, second), (x, y) = _comparable(typed), (kind for _, kind in typed)
            return ast.Compare(first, [op], [second]), Number("b", max(x.ndim, y.ndim), x.numpy or y.numpy)
        case ast.Compare(left, ops, others) if not any(
            isinstance(o, (ast.Is, ast.IsNot, ast.In, ast.NotIn)) for o in ops
        ):
            first, *rest = _comparable([numeric(scope, value, scalar=True) for value in (left, *others)])
            return ast.Compare(first, ops, rest), BOOL
        case ast.IfExp(test, body, orelse):
            if isinstance(check := condition(scope, test), ast.Constant):
                return translate(scope, body if check.value else orelse)
            then, otherwise = numeric(scope, body, "bisf"), numeric(scope, orelse, "bisf")
            both = join(then[1], otherwise[1])
            return ast.IfExp(check, converted(*then, both), converted(*otherwise, both)), both
        case ast.Attribute(value, name):
            return _attribute(scope, *translate(scope, value), name)
        case ast.Subscript():
            code, kind = subscript(scope, node)
            return element(code, kind) if isinstance(kind, Number) and kind.numpy else code, kind
        case ast.Call():
            return scope.call(node)
    raise Untranslatable


def binary(op: ast.operator, a: Any, left: Number, b: Any, right: Number) -> Typed:
    exponent = b if isinstance(op, ast.Pow) and isinstance(b, ast.Constant) and right == INT else None
    (a, left), (b, right) = promoted([(a, left), (b, right)])
    if left.base == "s":
        require(not isinstance(op, ast.FloorDiv))
        code, ndim = ast.BinOp(a, op, exponent or b), max(left.ndim, right.ndim)
        return code if ndim else call("np.float32", code), Number("s", ndim, True)
    whole = left.base == right.base == "i" and not isinstance(op, ast.Div)
    maybe_int = not isinstance(op, ast.Div) and all(side.base == "i" or side.maybe_int for side in (left, right))
    numpy, strong = left.numpy or right.numpy, left.is_strong or right.is_strong
    kind = Number("i" if whole else "f", max(left.ndim, right.ndim), numpy)
    kind = replace(kind, maybe_int=maybe_int and not whole, maybe_python=numpy and not strong)
    if whole and isinstance(op, (ast.Pow, ast.Mult)):
        product = call("power" if isinstance(op, ast.Pow) else "times", a, b)
        return call("narrow", product) if kind.numpy else product, kind
    if kind.maybe_int:
        a, b = converted(a, left, kind), b if isinstance(op, ast.Pow) else converted(b, right, kind)
    elif isinstance(op, ast.Pow):
        a = converted(a, left, kind)
    require(whole or not isinstance(op, ast.FloorDiv))  # Python rounds it with more care
    code = ast.BinOp(a, op, b)
    if whole and not isinstance(op, (ast.FloorDiv, ast.Mod)):
        return call("narrow" if kind.numpy else "small", code), kind
    if kind.maybe_int:
        return call("exact", code), kind
    return (call("finite", code) if isinstance(op, ast.Pow) and not kind.is_strong else code), kind


def dot(scope: Scope, left: ast.expr, right: ast.expr) -> Typed:
    (a, x), (b, y) = numeric(scope, left, "f"), numeric(scope, right, "f")
    require(1 <= x.ndim <= 2 and 1 <= y.ndim <= 2)
    return call("np.dot", a, b), Number("f", x.ndim + y.ndim - 2, True)


def _attribute(scope: Scope, code: Any, kind: Kind, name: str) -> Typed:
    if isinstance(kind, Outside) and not name.startswith("__"):
        return scope.program.reach(("attribute", kind.path, name))
    if not isinstance(kind, Number) or not kind.ndim or name not in ("shape", "size", "ndim", "T"):
        raise Untranslatable
    result = ast.Attribute(code, name, ast.Load())
    return result, (INT,) * kind.ndim if name == "shape" else kind if name == "T" else INT


def subscript(scope: Scope, node: ast.Subscript) -> Typed:
    literal = not any(isinstance(part, (ast.Name, ast.Slice)) for part in ast.walk(node.slice))
    code, kind = (translate if literal else sequence)(scope, node.value)
    if isinstance(kind, Items):
        key = _in_bounds(scope, numeric(scope, node.slice, "i", scalar=True)[0], code, 0)
        return ast.Subscript(code, key, ast.Load()), kind.item
    require(not isinstance(kind, Local))
    if not isinstance(kind, Number):
        try:
            key = ast.literal_eval(node.slice)
            if isinstance(kind, Outside):
                return scope.program.reach(("item", kind.path, key))
            assert isinstance(kind, tuple)
            return ast.Subscript(code, ast.Constant(range(len(kind))[key]), ast.Load()), kind[key]
        except (ValueError, IndexError, TypeError):
            raise Untranslatable from None
    keys = _keys(scope, node.slice)
    require(0 < len(keys) <= kind.ndim)
    keys = [_in_bounds(scope, key, code, axis) for axis, key in enumerate(keys)]
    ndim = kind.ndim - sum(not isinstance(key, ast.Slice) for key in keys)
    result = ast.Subscript(code, ast.Tuple(keys, ast.Load()) if len(keys) > 1 else keys[0], ast.Load())
    return result, Number(kind.base, ndim, True, kind.roots if ndim else frozenset())


def _in_bounds(scope: Scope, key: Any, owner: Any, axis: int) -> Any:
    """An index with a check of its own, where Numba makes none."""
    if isinstance(key, ast.Slice) or not scope.program.launches:
        return key
    require(not any(isinstance(part, ast.Call) for part in ast.walk(owner)))  # it is evaluated twice
    shape = ast.Attribute(owner, "shape", ast.Load())
    return call("in_bounds", key, ast.Subscript(shape, ast.Constant(axis), ast.Load()) if axis else call("len", owner))


def _keys(scope: Scope, node: ast.expr) -> list[Any]:
    if isinstance(node, ast.Constant) and node.value is ...:
        return [ast.Slice()]
    if isinstance(node, (ast.Name, ast.Attribute)) and not isinstance(kind := translate(scope, node)[1], Number):
        require(not isinstance(kind, Outside) or type(scope.program.value(kind.path)) is tuple)
        typed = spread(scope, node)
        require(all(isinstance(part, Number) and part.base == "i" and not part.ndim for _, part in typed))
        return [code for code, _ in typed]
    return [_index(scope, part) for part in (node.elts if isinstance(node, ast.Tuple) else [node])]


def _index(scope: Scope, node: Any) -> Any:
    if isinstance(node, ast.Slice):
        return ast.Slice(*(part and _index(scope, part) for part in (node.lower, node.upper, node.step)))
    code = numeric(scope, node, "i", scalar=True)[0]
    guarded = isinstance(code, ast.Call) and getattr(code.func, "id", "") == "small"
    return code.args[0] if guarded else code  # the check of bounds does as well
