"""Reads types in Numba's notation. The text is parsed, and never evaluated.

float64[:, ::1], int64, UniTuple(float32, 3), (float64, boolean), Params(float64[:], float64)
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from numba import types

from .failures import suggestion

_ALIASES = {"float": types.float64, "int": types.int64, "complex": types.complex128, "bool": types.boolean}
_NAMED = {
    name: kind
    for name, kind in (vars(types) | _ALIASES | {"str": types.unicode_type}).items()
    if isinstance(kind, (types.Number, types.Boolean, types.NoneType, types.UnicodeType)) and kind is not types.float16
}


class BadType(ValueError):
    pass


def parse_types(text: str, scope: Mapping[str, Any]) -> list[Any]:
    """The types of the arguments, from a list of them or a whole signature. `scope` has the namedtuple classes."""
    tree = _parsed(text)
    if isinstance(tree, ast.Call) and (isinstance(tree.func, ast.Subscript) or _name(tree.func) in _NAMED):
        return [_type(node, scope) for node in tree.args]
    return [_type(node, scope) for node in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]


def parse_type(text: str, scope: Mapping[str, Any]) -> Any:
    return _type(_parsed(text), scope)


def _parsed(text: str) -> ast.expr:
    try:
        return ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadType(f"it is no list of types ({getattr(error, 'msg', 'too deeply nested')})") from None


def _name(node: ast.expr) -> str:
    """`float64`, `numba.float64` and `nb.types.float64` are all the same."""
    owner = node
    while isinstance(owner, ast.Attribute):
        owner = owner.value
    return getattr(node, "attr", None) or node.id if isinstance(owner, ast.Name) else ""  # type: ignore[attr-defined]


def _type(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    def each(nodes: list[ast.expr]) -> list[Any]:
        return [_type(item, scope) for item in nodes]

    name = _name(node.func if isinstance(node, ast.Call) else node)
    match name, node:
        case _, ast.Constant(None):
            return types.none
        case _, ast.Constant(str(text)):
            return parse_type(text, scope)
        case (_, ast.Tuple(items)) | ("Tuple", ast.Call(args=[ast.Tuple(items) | ast.List(items)], keywords=[])):
            return types.Tuple(each(items))
        case _, ast.Subscript(element, axes):
            return _array(_number(element, scope), axes.elts if isinstance(axes, ast.Tuple) else [axes], node)
        case "UniTuple", ast.Call(args=[item, ast.Constant(int(count))], keywords=[]) if count <= 1000:
            return types.UniTuple(_type(item, scope), count)
        case "ListType", ast.Call(args=[item], keywords=[]):
            return types.ListType(_type(item, scope))
        case "DictType", ast.Call(args=[key, value], keywords=[]):
            return types.DictType(*each([key, value]))
        case "Array", ast.Call(args=[element, ast.Constant(int(ndim)), ast.Constant("A" | "C" | "F" as layout)]):
            match node.keywords:
                case [] | [ast.keyword("readonly", ast.Constant(False))] if ndim <= 32:
                    return types.Array(_number(element, scope), ndim, layout)
                case [ast.keyword("readonly", ast.Constant(True))] if ndim <= 32:
                    return types.Array(_number(element, scope), ndim, layout, readonly=True)
        case _, ast.Call(args=items, keywords=named) if _is_namedtuple(scope.get(name)):
            fields = scope[name]._fields
            given = dict(zip(fields, items, strict=False)) | {word.arg: word.value for word in named}
            if set(given) != set(fields) or len(items) + len(named) != len(fields):
                raise BadType(f"`{name}` needs one type for each of {', '.join(fields)}")
            return types.BaseTuple.from_types(each([given[field] for field in fields]), scope[name])
        case _, ast.Name() | ast.Attribute():
            if name in _NAMED:
                return _NAMED[name]
            raise BadType(f"`{ast.unparse(node)}` is not a type of Numba's.{suggestion(name, _NAMED)}".rstrip("."))
    raise BadType(f"`{ast.unparse(node)}` is not a type")


def _is_namedtuple(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def _number(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    kind = _type(node, scope)
    if not isinstance(kind, (types.Number, types.Boolean)):
        raise BadType(f"an array cannot hold `{ast.unparse(node)}`")
    return kind


def _array(element: Any, axes: list[ast.expr], whole: ast.expr) -> Any:
    spelt = list(map(ast.unparse, axes))
    for layout, axis in (("A", None), ("C", len(axes) - 1), ("F", 0)):
        if spelt == ["::1" if k == axis else ":" for k in range(len(axes))]:
            return types.Array(element, len(axes), layout if axes else "C")
    raise BadType(f"`{ast.unparse(whole)}` is no array type: write `:` for each axis, or `::1` for the first or last")
