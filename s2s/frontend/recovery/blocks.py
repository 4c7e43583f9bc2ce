"""The statements of one of Numba's blocks as Python, with their temporaries folded back into expressions.

$2 = getitem(x, i)
$3 = $2 * y             =>    z = x[i] * y
z = $3
"""

from __future__ import annotations

import ast
import builtins
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from s2s.numba_internals import BYTECODE_IR as ir

_BINARY = {
    "add": ast.Add, "sub": ast.Sub, "mul": ast.Mult, "truediv": ast.Div, "floordiv": ast.FloorDiv, "mod": ast.Mod,
    "pow": ast.Pow, "matmul": ast.MatMult, "lshift": ast.LShift, "rshift": ast.RShift, "and_": ast.BitAnd,
    "or_": ast.BitOr, "xor": ast.BitXor,
}  # fmt: skip
_COMPARE = {"eq": ast.Eq, "ne": ast.NotEq, "lt": ast.Lt, "le": ast.LtE, "gt": ast.Gt, "ge": ast.GtE, "is_": ast.Is,
            "is_not": ast.IsNot}  # fmt: skip
_UNARY = {"neg": ast.USub, "pos": ast.UAdd, "invert": ast.Invert, "not_": ast.Not}
_NAMED = (ir.Const, ir.Global, ir.FreeVar)  # these are written out at each use
_DISPLAYS = {"build_tuple": ast.Tuple, "build_list": ast.List}


class Unrecoverable(Exception):
    """The bytecode uses something that is not turned back into Python."""


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(name: str, value: Any) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def placed(node: Any, line: int) -> Any:
    for part in ast.walk(node):
        if not hasattr(part, "lineno"):
            ast.copy_location(part, ast.Pass(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0))
    return node


def _op(value: Any) -> str | None:
    return value.op if isinstance(value, ir.Expr) else None


def _literal(value: Any) -> Any:
    if isinstance(value, frozenset):
        return ast.Set(list(map(_literal, value)))
    return ast.Tuple(list(map(_literal, value)), ast.Load()) if isinstance(value, tuple) else ast.Constant(value)


class Blocks:
    def __init__(self, blocks: Iterable[Any], function: Any, inner: Callable[[CodeType, str], ast.FunctionDef]) -> None:
        self.function, self.inner = function, inner
        statements = [statement for block in blocks for statement in block.body]
        assigned = [s for s in statements if isinstance(s, ir.Assign)]
        self.times = Counter(s.target.name for s in assigned)
        self.defined = {s.target.name: s.value for s in assigned}
        self.uses = Counter(var.name for s in statements for var in s.list_vars()) - self.times
        code = function.__code__
        self.taken = {*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self.names: dict[str, str] = {}
        self.pending: dict[str, tuple[Any, int]] = {}  # expressions that their one use has yet to take, in order
        self.out: list[Any] = []

    def fresh(self, hint: str) -> str:
        name = next(name for k in range(len(self.taken), 2**62) if (name := f"{hint}_{k}") not in self.taken)
        self.taken.add(name)
        return name

    def name(self, label: str) -> str:
        """Numba's temporaries start with `$`, and its later versions of a variable have a dot."""
        if label not in self.names:
            stem = label.partition(".")[0]
            self.names[label] = label if label.isidentifier() else self.fresh(stem if stem.isidentifier() else "t")
        return self.names[label]

    def is_temporary(self, var: Any) -> bool:
        return var.name.startswith("$") and self.times[var.name] == 1

    def value(self, var: Any) -> Any:
        source = self.defined.get(var.name)
        if self.is_temporary(var) and isinstance(source, _NAMED):
            return self.expression(source)
        return self.pending.pop(var.name)[0] if var.name in self.pending else load(self.name(var.name))

    def flush(self) -> None:
        for name, (node, line) in self.pending.items():
            self.out.append(placed(assign(self.name(name), node), line))
        self.pending.clear()

    def keep_order(self, operands: list[Any]) -> None:
        """Only the latest pending expressions can be folded into the next, or they would run out of turn."""
        taken = {var.name for var in operands} & self.pending.keys()
        if taken != set(itertools.islice(reversed(self.pending), len(taken))):
            self.flush()

    def emit(self, node: Any, line: int) -> None:
        self.flush()  # what is still pending was computed first
        self.out.append(placed(node, line))

    def translate(self, statements: list[Any], last: Any) -> tuple[list[Any], Any]:
        """The statements, and the expression of the variable `last` after them."""
        self.out, skip = [], False
        for statement, following in zip(statements, [*statements[1:], None], strict=True) if statements else ():
            skip = not skip and self.statement(statement, following)
        self.keep_order([last] if last else [])
        node = None if last is None else self.value(last)
        self.flush()
        return self.out, node

    def statement(self, s: Any, following: Any) -> bool:
        """Tells whether it has taken the following statement too."""
        line = s.loc.line
        self.keep_order(s.list_vars())
        if isinstance(s, ir.Assign):
            return self.assignment(s.target, s.value, following, line)
        if isinstance(s, ir.SetItem):
            value = self.value(s.value)
            self.emit(ast.Assign([self.subscript(s.target, s.index, ast.Store())], value), line)
        elif isinstance(s, ir.SetAttr):
            value = self.value(s.value)
            self.emit(ast.Assign([ast.Attribute(self.value(s.target), s.attr, ast.Store())], value), line)
        elif isinstance(s, ir.DelItem):
            self.emit(ast.Delete([self.subscript(s.target, s.index, ast.Del())]), line)
        elif not isinstance(s, ir.Del):
            raise Unrecoverable(type(s).__name__)
        return False

    def assignment(self, target: Any, value: Any, following: Any, line: int) -> bool:
        op, temporary, uses = _op(value), self.is_temporary(target), self.uses[target.name]
        if isinstance(value, ir.Arg) or op == "null" or (temporary and isinstance(value, _NAMED)):
            return False
        if op == "make_function":
            self.emit(self.definition(target, value), line)
        elif op == "exhaust_iter":
            items = [self.fresh("item") for _ in range(value.count)]
            parts: list[Any] = [ast.Name(item, ast.Store()) for item in items]
            self.emit(ast.Assign([ast.Tuple(parts, ast.Store())], self.value(value.value)), line)
            self.emit(assign(self.name(target.name), ast.Tuple(list(map(load, items)), ast.Load())), line)
        elif op == "inplace_binop":
            stays = isinstance(following, ir.Assign) and following.value is target and uses == 1
            stays = stays and following.target.name == value.lhs.name
            name = self.name((value.lhs if stays else target).name)
            left, right = self.value(value.lhs), self.value(value.rhs)
            if not stays:
                self.emit(assign(name, left), line)
            self.emit(ast.AugAssign(ast.Name(name, ast.Store()), _BINARY[value.immutable_fn.__name__](), right), line)
            return stays
        elif temporary and uses == 1:
            self.pending[target.name] = self.expression(value), line
        else:
            node = self.expression(value)
            self.emit(assign(self.name(target.name), node) if uses or not temporary else ast.Expr(node), line)
        return False

    def definition(self, target: Any, made: Any) -> ast.FunctionDef:
        node = self.inner(made.code, self.name(target.name))
        if made.closure is not None:
            self.value(made.closure)  # the inner function names its cells itself
        defaults = made.defaults or ()
        given = ast.Tuple(list(map(self.value, defaults))) if isinstance(defaults, tuple) else self.value(defaults)
        if not isinstance(given, ast.Tuple):
            raise Unrecoverable("the defaults of an inner function")
        node.args.defaults = given.elts
        return node

    def subscript(self, owner: Any, index: Any, context: Any) -> ast.Subscript:
        def spelt(node: Any) -> Any:
            if getattr(getattr(node, "func", None), "is_slice", False) and len(node.args) > 1:
                return ast.Slice(*(None if isinstance(a, ast.Constant) and a.value is None else a for a in node.args))
            return node

        container, key = self.value(owner), self.value(index)
        key = ast.Tuple(list(map(spelt, key.elts)), ast.Load()) if isinstance(key, ast.Tuple) else spelt(key)
        return ast.Subscript(container, key, context)

    def builtin(self, value: Any) -> Any:
        """A global. Numba adds some of its own, which the function's names might hide."""
        node: Any = load(value.name)
        node.is_slice, node.is_bool = value.value is slice, value.value is bool
        if value.name not in self.function.__code__.co_names and not (node.is_slice or node.is_bool):
            hidden = value.name in self.function.__globals__ or value.name in self.taken
            if hidden or getattr(builtins, value.name, None) is not value.value:
                raise Unrecoverable(f"`{value.name}`")
        return node

    def expression(self, e: Any) -> Any:
        value = self.value
        if isinstance(e, ir.Var):
            return value(e)
        if isinstance(e, ir.Const):
            return _literal(e.value)
        if isinstance(e, (ir.Global, ir.FreeVar)):
            return self.builtin(e) if isinstance(e, ir.Global) else load(e.name)
        match _op(e):
            case "cast" | "getiter":
                return value(e.value)
            case "getattr":
                return ast.Attribute(value(e.value), e.attr, ast.Load())
            case "getitem":
                return self.subscript(e.value, e.index, ast.Load())
            case "static_getitem" if e.index_var is None:
                return ast.Subscript(value(e.value), ast.Constant(e.index), ast.Load())
            case "unary":
                return ast.UnaryOp(_UNARY[e.fn.__name__](), value(e.value))
            case "binop" if e.fn is operator.contains:
                return ast.Compare(value(e.rhs), [ast.In()], [value(e.lhs)])
            case "binop" if e.fn.__name__ in _COMPARE:
                return ast.Compare(value(e.lhs), [_COMPARE[e.fn.__name__]()], [value(e.rhs)])
            case "binop":
                return ast.BinOp(value(e.lhs), _BINARY[e.fn.__name__](), value(e.rhs))
            case "build_tuple" | "build_list":
                return _DISPLAYS[e.op](list(map(value, e.items)), ast.Load())
            case "build_set" if e.items:
                return ast.Set(list(map(value, e.items)))
            case "build_map":
                return ast.Dict([value(key) for key, _ in e.items], [value(item) for _, item in e.items])
            case "call" if e.varkwarg is None:
                function, args = value(e.func), list(map(value, e.args))
                args += [ast.Starred(value(e.vararg), ast.Load())] if e.vararg else []
                return ast.Call(function, args, [ast.keyword(name, value(arg)) for name, arg in e.kws])
        if _op(e) == "undef":  # what an inlined comprehension keeps for a name that is not yet bound
            return ast.Constant(None)
        raise Unrecoverable(_op(e) or type(e).__name__)
