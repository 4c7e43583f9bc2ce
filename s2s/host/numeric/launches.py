"""Translates launches of portable kernels on NumPy's arrays, each to a call of a jitted function that makes it.

launch = k.configure(ndrange=n)          launch = (n,)
launch(out, x)                     =>    outside_0((out, x, launch[0], None))
"""

from __future__ import annotations

import ast
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import njit

from s2s.compiler import launches
from s2s.compiler.portable import Launch, kernel
from s2s.host.numeric import jitted
from s2s.host.numeric.expressions import Typed, numeric, packed, translate, unpacked
from s2s.host.numeric.kinds import BOOL, INT, Configured, Kind, Outside, Untranslatable, require

if TYPE_CHECKING:
    from s2s.host.numeric.statements import Scope

_GRID = ("ndrange", "group")


def is_kernel(scope: Scope, kind: Kind) -> bool:
    return isinstance(kind, Outside) and type(scope.program.value(kind.path)) is kernel


def is_launched(scope: Scope, kind: Kind) -> bool:
    """Whether calling this launches a kernel."""
    made_outside = isinstance(kind, Outside) and type(scope.program.value(kind.path)) in (kernel, Launch)
    return made_outside or isinstance(kind, Configured)


def configure(scope: Scope, owner: Any, args: list[ast.expr], keywords: dict[Any, ast.expr]) -> Typed:
    given = dict(zip(_GRID, args, strict=False)) | keywords
    require(len(given) == len(args) + len(keywords) and {"ndrange"} <= given.keys() <= {*_GRID})
    code, sizes = packed([_sizes(scope, given[name]) for name in _GRID if name in given])
    return code, Configured(scope.program.assumed[owner.path], sizes)


def launch(scope: Scope, code: Any, kind: Kind, args: list[ast.expr], keywords: dict[Any, ast.expr]) -> Typed:
    if is_kernel(scope, kind):
        code, kind = configure(scope, kind, [], {name: keywords.pop(name) for name in _GRID if name in keywords})
    elif isinstance(kind, Outside):
        code, kind = _configured_outside(*scope.program.assumed[kind.path])
    require(isinstance(code, (ast.Name, ast.Tuple)))  # or else it would be evaluated twice
    assert isinstance(kind, Configured)
    try:
        given = launches.bound(kind.source, args, keywords)
    except TypeError:
        raise Untranslatable from None
    passed = [jitted.argument(scope, node) for node in given]
    for k, part in enumerate(kind.sizes):
        size = code.elts[k] if isinstance(code, ast.Tuple) else ast.Subscript(code, ast.Constant(k), ast.Load())
        passed.append(jitted.with_example(scope.program, size, part))
    codes, examples, leaves = zip(*passed, strict=True)
    scope.program.launches = True
    whole = ast.Tuple(list(codes), ast.Load()), examples, [roots for each in leaves for roots in each]
    return jitted.call_with(scope.program, _launcher(kind.source), [whole])


def is_on_host(scope: Scope, args: list[ast.expr]) -> Typed:
    """`isinstance(x, np.ndarray)`, by which host code tells NumPy's arrays from a device's."""
    require(len(args) == 2 and isinstance(args[0], (ast.Name, ast.Attribute)))
    asked = translate(scope, args[1])[1]
    require(isinstance(asked, Outside) and scope.program.value(asked.path) is np.ndarray)
    return ast.Constant(numeric(scope, args[0], "bisf")[1].ndim > 0), BOOL


def _sizes(scope: Scope, node: ast.expr) -> Typed:
    code, kind = translate(scope, node)
    if isinstance(kind, Outside):
        require(type(scope.program.value(kind.path)) is tuple)
        return packed(unpacked(scope.program, kind))
    return code, kind


def _configured_outside(source: Any, rank: int | None, extents: tuple[int, ...], threads: tuple[int, ...]) -> Typed:
    require(rank is not None)
    grid = tuple(sizes[: len(extents)][::-1] if rank else sizes[0] for sizes in (extents, threads))
    return ast.parse(repr(grid), mode="eval").body, Configured(source, ((INT,) * rank if rank else INT,) * 2)


@functools.lru_cache(maxsize=256)
def _launcher(source: Any) -> Any:
    launched = kernel(source)

    def launch(args: tuple[Any, ...]) -> None:
        launched(*args)

    return njit(launch)
