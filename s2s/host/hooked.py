"""Changes a function's syntax tree so that its calls, operators and stores pass through the recorder's hooks.

y = f(a[i] * b.c)       y = hooks.call(f, hooks.binary(mul, hooks.getitem(a, i), hooks.attribute(b, "c")))
a[i] += y               hooks.update(hooks.item_place(a, i), iadd, y)
"""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import Any

HOOKS = "s2s hooks"  # no identifier, so it cannot clash with one
_NEED_THE_FRAME = {"super", "locals", "globals", "breakpoint"}


def _hook(name: str, at: Any, *args: Any, keywords: Any = ()) -> Any:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    line = {"lineno": at.lineno, "end_lineno": at.lineno, "col_offset": at.col_offset, "end_col_offset": at.col_offset}
    for key, value in line.items():
        setattr(function, key, value)
    operands: list[Any] = [arg if isinstance(arg, ast.AST) else ast.Constant(arg) for arg in args]
    return ast.copy_location(ast.Call(function, operands, list(keywords)), at)


def _truth(test: Any) -> Any:
    if isinstance(test, ast.BoolOp):
        test.values = list(map(_truth, test.values))
    plain = isinstance(test, (ast.BoolOp, ast.Compare, ast.UnaryOp, ast.Constant))
    return test if plain else _hook("truth", test, test)


def _pattern(target: ast.expr) -> Any:
    """The nesting of an assignment's target: a tuple for one that unpacks, `...` for a star, else None."""
    if isinstance(target, (ast.Tuple, ast.List)):
        return tuple(map(_pattern, target.elts))
    return ... if isinstance(target, ast.Starred) else None


class Rewriter(ast.NodeTransformer):
    def __init__(self, owner: str, recalls: Collection[ast.AST] = ()) -> None:
        self.owner, self.recalls = owner, recalls

    def mangled(self, name: str) -> str:
        private = name.startswith("__") and not name.endswith("__") and self.owner.strip("_")
        return f"_{self.owner.lstrip('_')}{name}" if private else name

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name):
            if node.func.id in _NEED_THE_FRAME or (node.func.id in ("vars", "dir") and not node.args):
                return node
        return _hook("call", node, node.func, *node.args, keywords=node.keywords)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        self.generic_visit(node)
        parts = [  # they may be parsed back
            _hook("text", node, p.value, p.conversion, p.format_spec or "") if isinstance(p, ast.FormattedValue) else p
            for p in node.values
        ]
        return parts[0] if len(parts) == 1 else _hook("joined", node, *parts)

    def visit_keyword(self, node: ast.keyword) -> Any:
        self.generic_visit(node)
        node.value = node.value if node.arg else _hook("mapping", node.value, node.value)
        return node

    def visit_Dict(self, node: ast.Dict) -> Any:
        self.generic_visit(node)
        node.values = [v if key else _hook("mapping", v, v) for key, v in zip(node.keys, node.values, strict=True)]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return _hook("binary", node, type(node.op).__name__, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            node.operand = _truth(self.visit(node.operand))
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            return node
        return _hook("unary", node, type(node.op).__name__, self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> Any:
        hook = "recalled" if node in self.recalls else "compare"
        self.generic_visit(node)
        if isinstance(node.ops[-1], (ast.In, ast.NotIn)):
            node.comparators[-1] = _hook("searchable", node, node.comparators[-1])
        if len(node.ops) > 1 or isinstance(node.ops[0], (ast.Is, ast.IsNot, ast.In, ast.NotIn)):
            return node
        return _hook(hook, node, type(node.ops[0]).__name__, node.left, node.comparators[0])

    def visit_If(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = _truth(node.test)
        return node

    visit_While = visit_IfExp = visit_Assert = visit_If

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _hook("attribute", node, node.value, self.mangled(node.attr))
        if isinstance(node.ctx, ast.Store):
            node.value = _hook("attributes", node, node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _hook("getitem", node, node.value, _key(node))
        node.value = _hook("items", node, node.value)
        return node

    def visit_Starred(self, node: ast.Starred) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _hook("iterate", node, node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        patterns = [_pattern(target) for target in node.targets]
        if len(patterns) == 1 and patterns[0] is not None:
            node.value = _hook("unpack", node, node.value, patterns[0])
        elif any(pattern is not None for pattern in patterns):  # `whole = a, b = x`: one value for each target
            node.targets = [ast.Tuple(node.targets, ast.Store())]
            node.value = _hook("unpack_each", node, node.value, tuple(patterns))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is not None:
            node.target, node.value = self.visit(node.target), self.visit(node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target, name, value = node.target, type(node.op).__name__, self.visit(node.value)
        if isinstance(target, ast.Name):
            result = _hook("in_place", node, name, ast.Name(target.id, ast.Load()), value)
            return ast.copy_location(ast.Assign([target], result), node)
        self.generic_visit(target)
        if isinstance(target, ast.Attribute):
            place = _hook("attribute_place", node, target.value, self.mangled(target.attr))
        else:
            place = _hook("item_place", node, target.value, _key(target))
        return ast.copy_location(ast.Expr(_hook("update", node, place, name, value)), node)

    def visit_For(self, node: Any) -> Any:
        self.generic_visit(node)
        node.iter = _hook("iterate", node.iter, node.iter, _pattern(node.target))
        return node

    visit_comprehension = visit_For

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        """It names the hooks even if it needs none, which tells it from a generator that was started outside."""
        self.generic_visit(node)
        node.elt = ast.copy_location(ast.BoolOp(ast.And(), [ast.Name(HOOKS, ast.Load()), node.elt]), node.elt)
        return node

    def visit_YieldFrom(self, node: ast.YieldFrom) -> Any:
        node.value = _hook("iterate", node, self.visit(node.value))
        return node

    def visit_withitem(self, node: ast.withitem) -> Any:
        self.generic_visit(node)
        pattern = node.optional_vars and _pattern(node.optional_vars)
        node.context_expr = _hook("context", node.context_expr, node.context_expr, pattern)
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        for part in [part for case in node.cases for part in ast.walk(case.pattern)]:
            if isinstance(part, ast.MatchClass) and (part.patterns or part.kwd_attrs):
                node.subject = _hook("subject", node, node.subject, part.cls, len(part.patterns), tuple(part.kwd_attrs))
        return node

    def visit_match_case(self, node: ast.match_case) -> Any:
        node.guard, node.body = node.guard and self.visit(node.guard), [self.visit(part) for part in node.body]
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        node.args.defaults = [self.visit(default) for default in node.args.defaults]
        node.args.kw_defaults = [default and self.visit(default) for default in node.args.kw_defaults]
        if not isinstance(node, ast.Lambda):
            node.decorator_list = [_hook("bound", part, self.visit(part)) for part in node.decorator_list]
        return node

    visit_Lambda = visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        inner = Rewriter(node.name)
        node.body = [inner.visit(part) for part in node.body]
        return node


def _key(node: ast.Subscript) -> Any:
    """A subscript as a value."""
    key = ast.Attribute(ast.Name(HOOKS, ast.Load()), "key", ast.Load())
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if not any(isinstance(part, ast.Slice) for part in parts):
        return node.slice
    return ast.copy_location(ast.Subscript(key, node.slice, ast.Load()), node)
