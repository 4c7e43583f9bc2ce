"""One function of the IR as gast, with the comments that tie it to the user's lines."""

from __future__ import annotations

import itertools
import operator
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import gast
import numba

from s2s import runtime
from s2s.emit.expressions import BINARY, Expressions, as_difference, offset
from s2s.emit.syntax import Node, assign, attribute, call, identifier, literal, one_or_tuple, subscript, unused
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, integer
from s2s.ir.nodes import Apply, Assign, Block, Call, For, Form, Function, If, Raise, Site, Stmt, Store, Var, While
from s2s.ir.types import is_array, is_number
from s2s.ir.walk import used_variables

_LONGEST_QUOTE = 70


class FunctionWriter:
    """Each statement that it gives has its IR `site`, and may have a `comment`."""

    def __init__(self, function: Function, expr: Expressions, file: str) -> None:
        self.function, self.expr, self.file = function, expr, file
        self.header, self.tuned = expr.header, expr.tuned
        self.read = used_variables(function)
        self.last: Any = None
        self.parallel = False

    def definition(self, title: str) -> Node:
        self.header.used = set()
        function = self.function
        params = list(map(self.expr, function.params))
        body = self.block(function.body)
        if function.results:
            body.append(gast.Return(one_or_tuple(map(self.expr, function.results))))
        if function.doc:
            body.insert(0, gast.Expr(literal(function.doc)))
        self._name_variables()
        arguments = gast.arguments(
            [gast.Name(p.id, gast.Param(), None, None) for p in params], [], None, [], [], None, []
        )
        return gast.FunctionDef(title, arguments, body or [gast.Pass()], [self._decorator()], None, None, [])

    def _decorator(self) -> Node:
        options = {}
        if self.parallel:  # Numba's loop fusion can change results
            options["parallel"] = gast.Dict([literal("fusion")], [literal(False)])
        if self.expr.divides or self.tuned:
            options["error_model"] = literal("numpy")
        if self.function.boundscheck:
            options["boundscheck"] = literal(True)
        njit = self.header.imported(numba, "njit")
        return call(njit, **options) if options else njit

    def _name_variables(self) -> None:
        defined = {s.target: s.value for s in self.function.nested if type(s) is Assign}
        counters = {s.index for s in self.function.nested if type(s) is For}
        taken, tried = set(self.header.used), dict[str, int]()
        plain = (f"t{k}" for k in itertools.count(1))
        numbered = (f"d_t{k}" for k in itertools.count(1))
        params = set(self.function.params)
        for var in sorted(self.expr.names, key=lambda var: (var not in params, var.temporary)):
            unnamed = var.name == "_" and var in self.read
            hint = "k" if unnamed else var.name or _hint(var, defined.get(var))
            options = (
                itertools.chain([hint], "ijklm")
                if (var.temporary or unnamed) and var in counters
                else {"": plain, "d_": numbered}.get(hint, ())
            )
            chosen = next((o for o in options if o not in taken), None)
            chosen = chosen or unused(identifier(hint, "value"), taken, tried)
            taken.add(chosen)
            self.expr.names[var].id = chosen
        if self.parallel:
            self._avoid_numbas_names(taken)

    def _avoid_numbas_names(self, taken: set[str]) -> None:
        """For a `prange`, Numba names the versions of `total` `total_1` and so on, and fails if one is taken."""
        function, names = self.function, self.expr.names
        counts = Counter([*function.params, *function.assigned])
        versioned = {name.id for var, name in names.items() if counts[var] > 1}
        for var, name in names.items():
            stem, _, number = name.id.rpartition("_")
            if stem in versioned and number.isdigit() and var not in function.params:
                wanted = stem + number
                while wanted in taken:
                    wanted += "_"
                name.id = wanted
                taken.add(wanted)

    def block(self, block: Block) -> list[Node]:
        out = []
        for statement in block:
            comment = self._comment(statement.at)
            node = self._statement(statement)
            node.comment, node.site = comment, statement.at
            out.append(node)
        return out

    def _comment(self, at: Site) -> str:
        if at.note or at.span is None:
            return at.note
        if self.last == (at.span, at.derived):
            return ""
        self.last = at.span, at.derived
        place = (
            f"line {at.span.line}" if at.span.file == self.file else f"{os.path.basename(at.span.file)}:{at.span.line}"
        )
        quote = at.span.text if len(at.span.text) <= _LONGEST_QUOTE else at.span.text[: _LONGEST_QUOTE - 3] + "..."
        return f"{place}: {quote}" if at.derived and quote else place

    def _statement(self, statement: Stmt) -> Node:
        expr = self.expr
        if type(statement) is Assign:
            target, value = statement.target, statement.value
            return (
                self._assignment(target, value, is_number(target.type)) if target in self.read else self._effect(value)
            )
        match statement:
            case Store(array, index, value, atomic=True):
                return gast.Expr(
                    expr.helper(runtime.atomic_add, expr(array), one_or_tuple(map(expr, index)), expr(value))
                )
            case Store(array, index, value, add=add):
                place = Apply(ops.LOAD, (array, *index))
                return self._assignment(place, _sum(place, value) if add else value, True)
            case Call(_, function, args, chunks=True):
                return gast.Expr(
                    expr.helper(runtime.run_chunks, self.header.use(expr.functions[function]), *map(expr, args))
                )
            case Call(targets, function, args):
                node = expr.call_of(function, args)
                return assign(one_or_tuple(map(expr, targets)), node) if targets else gast.Expr(node)
            case Raise(exception, args):
                return gast.Raise(expr.invoke(expr(exception), args) if args else expr(exception), None)
            case If(test, (), orelse):
                return gast.If(gast.UnaryOp(gast.Not(), expr(test)), self.block(orelse) or [gast.Pass()], [])
            case If(test, then, orelse):
                return gast.If(expr(test), self.block(then), self.block(orelse))
            case While(test, body):
                return gast.While(expr(test), self.block(body) or [gast.Pass()], [])
        assert isinstance(statement, For), f"{type(statement).__name__} has no Python form"
        self.parallel |= statement.parallel
        over = expr.range(numba.prange if statement.parallel else range, *_bounds(statement))
        index, nodes = expr(statement.index), self.block(statement.body)
        if statement.proceed is not None:
            nodes.append(gast.If(gast.UnaryOp(gast.Not(), expr(statement.proceed)), [gast.Break()], []))
        return gast.For(index, over, nodes or [gast.Pass()], [], None)

    def _effect(self, value: Any) -> Node:
        if ops.is_op(value, ops.CHECK_SIZE):
            error = self.expr.helper(ValueError, literal("negative dimensions not allowed"))
            return gast.If(self.expr(Apply(ops.LT, (*value.args, ZERO))), [gast.Raise(error, None)], [])
        function = value.op.target if isinstance(value, Apply) else None
        if function is operator.setitem:
            return assign(subscript(*map(self.expr, value.args[:2])), self.expr(value.args[2]))
        if function is setattr:
            return assign(attribute(self.expr(value.args[0]), value.args[1].value), self.expr(value.args[2]))
        return gast.Expr(self.expr(value))

    def _assignment(self, target: Any, value: Any, may_augment: bool) -> Node:
        value = as_difference(value)
        if may_augment and isinstance(value, Apply) and value.op.target in BINARY:
            left, right = value.args
            if value.op in (ops.ADD, ops.MUL) and right == target:
                left, right = right, left
            if left == target:
                node = self.expr(Apply(value.op, (left, right)))
                return gast.AugAssign(node.left, node.op, node.right)
        return assign(self.expr(target), self.expr(value))


def _sum(place: Apply, value: Any) -> Apply:
    return Apply(ops.SUB, (place, value.args[0])) if ops.is_op(value, ops.NEG) else Apply(ops.ADD, (place, value))


def _hint(var: Var, value: Any) -> str:
    """A name for a temporary, from what it holds."""
    first = value.args[0] if isinstance(value, Apply) and value.args else None
    if isinstance(first, Var) and first.name.removeprefix("d_"):
        op = value.op
        if op is ops.LOAD:
            return "_".join(_words(value.args))
        if op.form is Form.ATTRIBUTE:
            return f"{first.name}_{op.target}"
        named = op.form is Form.CALL and getattr(op.target, "__module__", "") in ("math", "numpy", "builtins")
        if named and len(value.args) == 1:
            return f"{op.target.__name__}_{first.name}"
    return "array" if is_array(var.type) else ""


def _words(args: Any) -> Iterator[str]:
    return (arg.name for arg in args if isinstance(arg, Var) and arg.name)


def _bounds(loop: For) -> tuple[Any, Any, Any]:
    start, stop, step = loop.start, loop.stop, loop.step
    if not loop.backwards or loop.parallel:
        return start, stop, step
    if step in (ONE, integer(-1)):
        return offset(stop, -step.value), offset(start, -step.value), integer(-step.value)
    last = Apply(ops.MUL, (offset(Apply(ops.TRIPS, (start, stop, step)), -1), step))
    return Apply(ops.ADD, (start, last)), Apply(ops.SUB, (start, step)), Apply(ops.NEG, (step,))
