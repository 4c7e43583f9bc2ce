"""Runs a thin wrapper, and the calls that it makes. A jitted function's gradient is taken at once, fused."""

from __future__ import annotations

import contextlib
import dis
import functools
import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from s2s.compiler import arguments
from s2s.compiler.gradients import is_real_scalar
from s2s.compiler.lowered import lowered
from s2s.compiler.rebuilt import first_built
from s2s.compiler.specialised import Gradients
from s2s.host.arrays import PARTIALS
from s2s.host.calls import lookup
from s2s.host.origin import package_of
from s2s.host.rewrite import rewritten
from s2s.host.table import Args, Kwargs, load_rules
from s2s.host.thin import Unusual
from s2s.host.thin.hooks import NUMBERS, PLAIN, Syntax
from s2s.ir.nodes import Var
from s2s.numba_internals import JITTED, fingerprint
from s2s.rules.custom import RULES

Plans = dict[Hashable, tuple[Gradients, list[int], Callable[[], bool]]]
"""For a jitted call: its gradient, the leaves that it writes, and whether those still hold."""

_BARRED = ("BACKWARD", "GET_ITER", "DELETE_", "IMPORT_", "MATCH_", "BUILD_CLASS", "GENERATOR")
_VIEWS = frozenset({np.asarray, np.ascontiguousarray, np.reshape, np.ravel, np.ndarray.reshape, np.ndarray.ravel})
_OF_SHAPES = frozenset({len, np.zeros, np.ones, np.empty, np.zeros_like, np.ones_like, np.empty_like})
_TESTS = frozenset({math.isfinite, math.isnan, np.isfinite, np.isnan, int})
_LITERALS = (str, type(None), JITTED)
_MOST_FAILURES, _MOST_PLANS = 2, 64


@dataclass
class _Code:
    is_straight: bool
    cells: list[int]  # that it assigns to
    globals: list[str]
    failures: int = 0  # in a row
    is_rehearsed: bool = False


_codes: dict[int, _Code] = {}


def _read(code: CodeType) -> _Code:
    load_rules()
    found = list(dis.get_instructions(code))
    straight = not code.co_exceptiontable and not any(word in each.opname for each in found for word in _BARRED)
    cells, names = ({each.argval for each in found if each.opname == name} for name in ("STORE_DEREF", "STORE_GLOBAL"))
    weakref.finalize(code, _codes.pop, id(code), None)
    _codes[id(code)] = _Code(
        straight and "globals" not in code.co_names and package_of(code.co_filename) is None,
        [k for k, name in enumerate(code.co_freevars) if name in cells],
        list(names),
    )
    return _codes[id(code)]


def value_and_gradient(
    function: Any, args: Args, kwargs: Kwargs, argnums: Sequence[int], has_aux: bool, plans: Plans
) -> tuple[Any, tuple[Any, ...]] | None:
    """What the function returns and its gradients, or None, with no effects, if it is no thin wrapper."""
    known = _codes.get(id(function.__code__)) if type(function) is FunctionType else None
    if known is not None and known.failures >= _MOST_FAILURES:
        return None
    run, given = _Run(plans), list(args)
    for k in argnums:  # each is a variable of its own, so it is an object of its own
        if type(args[k]) is np.ndarray and args[k].dtype.kind == "f" and args[k].flags.forc and args[k].ndim:
            given[k] = args[k].view()
        elif type(args[k]) is float or type(args[k]) is np.float64:
            given[k] = args[k] * 1.0
        else:
            return None
        run.active[id(given[k])] = given[k], given[k]
    try:
        result = run.call(function, *given, **kwargs)
        value = result[0] if has_aux and type(result) is tuple and len(result) == 2 else result
        if id(value) not in run.active or type(value) is np.ndarray or (has_aux and value is result):
            raise Unusual
    except Exception:  # which the recorder raises again, if it is the user's
        run.journal.undo()
        run.first.failures += 1
        return None
    finally:
        run.cell.cell_contents = None
        if run.rehearsal is not None:
            run.rehearsal.close()
    if run.rehearsal is not None:
        run.journal.undo()
        run.first.is_rehearsed = True
        return value_and_gradient(function, args, kwargs, argnums, has_aux, plans)
    run.first.failures = 0
    for texts, options in run.journal.prints:
        print(*texts, **options)
    found, gradients = run.values.adjoints(value), []
    for k in argnums:
        if type(args[k]) is np.ndarray:
            gradients.append(found[id(given[k])] if id(given[k]) in found else np.zeros_like(args[k]))
        else:
            gradients.append(type(args[k])(found.get(id(given[k]), 0.0)))
    return result, tuple(gradients)


_NO_CODE = _Code(False, [], [], is_rehearsed=True)


class _Run(Syntax):
    """The first call is a rehearsal, in which no jitted function runs. So to give up late wastes little."""

    first = _NO_CODE
    running: tuple[int, ...] = ()
    rehearsal: contextlib.ExitStack | None = None
    assigned: tuple[Callable[[], Any], ...] = ()  # each reads a global or a cell that the call may have changed

    def __init__(self, plans: Plans) -> None:
        Syntax.__init__(self)
        self.plans, self.cell = plans, CellType(self)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind = type(function)
        if id(function) in RULES:
            raise Unusual
        if kind is FunctionType and function is not np.ones:
            if (code := id(function.__code__)) in (outer := self.running):  # recursion is a loop
                raise Unusual
            self.running = (*outer, code)
            result = self._entered(function)(*args, **kwargs)
            self.running = outer
            return result
        if kind is JITTED:
            return self._jitted(function, args, kwargs)
        if function is float and len(args) == 1 and type(args[0]) is float:
            return args[0]
        if kind is MethodType:
            return self.call(function.__func__, function.__self__, *args, **kwargs)
        if kind is functools.partial:
            return self.call(function.func, *function.args, *args, **function.keywords | kwargs)
        if kind is BuiltinMethodType and type(function.__self__) in (np.ndarray, list):
            return self.call(getattr(type(function.__self__), function.__name__), function.__self__, *args, **kwargs)
        if type(method := lookup(kind, "__call__")) is FunctionType:
            return self.call(method, function, *args, **kwargs)
        return self._built_in(function, args, kwargs)

    def _entered(self, function: FunctionType) -> FunctionType:
        code = _codes.get(id(function.__code__)) or _read(function.__code__)
        if self.first is _NO_CODE:
            self.first = code
        if not code.is_straight or self.first.failures >= _MOST_FAILURES:
            raise Unusual
        for k in code.cells:
            cell = function.__closure__[k]  # type: ignore[index]
            self.journal.steps.append((setattr, cell, "cell_contents", cell.cell_contents))
            self.assigned += (functools.partial(getattr, cell, "cell_contents"),)
        for name in code.globals:
            self.journal.store(function.__globals__, name, function.__globals__[name])
            self.assigned += (functools.partial(function.__globals__.get, name),)
        return rewritten(function, self.cell)

    def _built_in(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if function is print and self.has_called and PLAIN.issuperset(map(type, (*args, *kwargs.values()))):
            return self.journal.prints.append((args, kwargs))
        if function is list.append:
            function(*args, **kwargs)
            return self.journal.steps.append((args[0].pop,))
        if function in _VIEWS and type(args[0]) is np.ndarray:
            active, result = self.reads_active(args[:1]), function(*args, **kwargs)
            return self.values.view(result, args[0]) if active else result
        if function in _OF_SHAPES and type(args[0]) in (np.ndarray, int, tuple, list):
            return function(*args, **kwargs)
        if kwargs:
            raise Unusual
        if function is np.ndarray.fill:
            return self.setitem(args[0], ..., *args[1:])
        if function in _TESTS and len(args) == 1 and type(args[0]) in NUMBERS:
            return function(*args)
        if function is np.dot or function is np.ndarray.dot:
            return self.dot(*args)
        if function is np.sum or function is np.ndarray.sum or function is np.ndarray.copy:
            (array,) = args
            active, result = self.reads_active(args), function(array)
            if active and (type(array) is not np.ndarray or array.dtype != float):
                raise Unusual
            return self.values.define(result, [(array, 1.0)]) if active else result
        if len(args) != len(PARTIALS[function]):
            raise Unusual
        return self.operate(function, *args)

    def _jitted(self, function: Any, args: Args, kwargs: Kwargs) -> float:
        if kwargs or len(args) != function.py_func.__code__.co_argcount:
            args = arguments.bound(function, args, kwargs)
        argnums = []
        for k, value in enumerate(args):
            if id(value) in self.active:
                argnums.append(k)
            elif type(value) is np.ndarray:
                self.journal.reading(value)
            elif type(value) not in NUMBERS:
                if self.reads_active([leaf for leaf in arguments.leaves(value) if type(leaf) not in _LITERALS]):
                    raise Unusual
        if not argnums or self.journal.spoiled:
            raise Unusual
        for read in self.assigned:  # Numba would take it as constant
            if id(held := read()) in self.active or type(held) not in PLAIN:
                raise Unusual
        key = function, fingerprint(args), *argnums
        plan = self.plans.get(key)
        if plan is None or not plan[2]():
            plan = self._plan(key, function, args, tuple(argnums))
        for place in plan[1]:
            self.overwriting(array := arguments.leaves(args)[place])
            self.journal.spoiled.append(array)
        self.has_called = True
        if not self.first.is_rehearsed:
            self.rehearsal = self.rehearsal or contextlib.ExitStack()
            self.rehearsal.enter_context(np.errstate(all="ignore"))
            return self.values.define(math.sqrt(0.5), [])  # any number in the domain of the usual functions
        value, gradients = plan[0](args)
        return self.values.define(value, [(args[k], part) for k, part in zip(argnums, gradients, strict=True)])

    def _plan(self, key: Hashable, function: Any, args: Args, argnums: tuple[int, ...]) -> Any:
        if arguments.is_variadic(function):
            raise Unusual
        function = first_built(function)
        source = lowered(function, args)
        primal = source.primal
        gives_number = isinstance(primal.result, Var) and is_real_scalar(primal.result)
        if not gives_number or not source.repeatable:
            raise Unusual
        if len(self.plans) >= _MOST_PLANS:
            self.plans.clear()
        written = [place for k, place in enumerate(source.places) if k in source.written]
        plan = self.plans[key] = Gradients(function, argnums, False), written, primal.assumptions.hold
        return plan
