"""The adjoint in which each loop that saves is handed to a schedule, and the sweeps of those loops.

    u = loss_loop(0, n, 1, u, c)      forward:  run, u, d_u = run_loop(0, (u, d_u), (0, n, 1, c))
                                      reverse:  reverse_loop(run, (), (d_c, d_u))

A loop's own sweeps are a module apart, which is made when the loop first runs. If one step saves too much, a second
version is made, in which the time loops within the step are handed to schedules too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from numba import types

from s2s import numba_internals, runtime
from s2s.analysis.visible import visible, with_ordered_draws
from s2s.backends.loader import load
from s2s.checkpoint.allowance import run_with
from s2s.checkpoint.loops import Loop, Steps
from s2s.compiler.pipeline import Mode, compiling, finish
from s2s.differentiate.adjoint import Adjoints
from s2s.differentiate.facts import Request
from s2s.differentiate.statements import Pair, has_derivative, has_elements
from s2s.differentiate.survey import Survey, survey
from s2s.differentiate.time_loops import Outlined, outline
from s2s.emit.module import emit
from s2s.errors import Error
from s2s.ir import ops
from s2s.ir.builder import Builder, integer, number
from s2s.ir.nodes import Atom, For, Form, Function, Op, Program, Site, Stmt, Symbol, Var, While
from s2s.ir.types import Type, is_array, is_float, is_reference, machine_type, shadow_type
from s2s.ir.walk import reachable, walk
from s2s.runtime.loops import RUN
from s2s.settings import jit_disabled

_RUN_LOOP, _REVERSE_LOOP = (
    Op(Form.CALL, function, reads=True, writes=True, aliases=True, external=True, raises=True)
    for function in (runtime.run_loop, runtime.reverse_loop)
)
_SCALARS = (types.Number, types.Boolean, types.NoneType, types.UnicodeType, types.NPDatetime, types.NPTimedelta,
            types.EnumMember)  # fmt: skip
_OBJECTS = (types.Array, types.Record, types.NumPyRandomGeneratorType)
_MOVE_IT = "Move it out of the loop, or give a ceiling that holds all that the loop saves."


class Checkpointed(Adjoints):
    def __init__(
        self,
        found: Survey,
        root: Symbol,
        chosen: Collection[Stmt],
        mode: Mode,
        rerun: bool,
        entered: Stmt | None = None,
    ) -> None:
        self.refusal: Error | None = None  # for the first loop that has to stay as it is
        functions, self.outlined = outline(found.program, root, chosen, self._accepts, entered)
        super().__init__(reachable(functions, [root]), mode.save_all, rerun)
        self.mode, self.found = mode, found
        self.loops: list[Loop] = []
        self.versions: list[_Versions] = []

    def runner(self, entry: Callable[..., Any]) -> Callable[..., Any]:
        """Calls a generated function under the current budget."""
        return functools.partial(run_with, self.loops, None if self.loops else self.refusal, entry)

    def _accepts(self, steps: Function, cells: range) -> bool:
        for k, param in enumerate(steps.params):
            if not _crosses(param.type, k in cells):
                cause = f"this loop does not fit in memory, and a snapshot cannot hold its {machine_type(param.type)}"
                remedy = "Keep the loop's state in arrays and numbers, or in one list of them."
                self.refusal = self.refusal or Error(cause, remedy, steps.at.span)
                return False
        return True

    def _build(self, request: Request, pair: Pair) -> Pair:
        if request.function not in self.outlined:
            return super()._build(request, pair)
        function = self.functions[request.function]
        loop = self._describe(request, self.outlined[request.function])
        name = f"{request.function.name.removesuffix('_loop')}_checkpointed"
        pair = Pair(Symbol(f"{name}_forward"), Symbol(f"{name}_reverse"), pair.flowing, (), (Var("run", RUN),))
        self.functions[pair.forward] = _forward(function, loop, len(self.loops))
        self.functions[pair.reverse] = _reverse(function, loop, request)
        self.loops.append(loop)
        return pair

    def _describe(self, request: Request, outlined: Outlined) -> Loop:
        symbol, cells = request.function, outlined.cells
        params, does = self.functions[symbol].params, self.effects.behaviour[symbol]
        span, shift = self.functions[symbol].at.span, len(params) - cells.start
        groups = _merged([*request.overlaps, *self.effects.sharing[symbol].groups])
        memory = {k: groups.get(k, {k}) for k, param in enumerate(params) if is_reference(param.type)}
        written = {k for k, group in memory.items() if group & does.writes}
        outputs = {k for k in written if len(memory[k]) == 1 and k not in does.reads and _is_plain(params[k].type)}
        changing = {k for k, group in memory.items() if group & request.overwritten} - written
        carried = {*cells, *(written - outputs), *(k for k in changing if not memory[k].isdisjoint(cells))}
        arrays = [k for k in sorted(request.active) if k < len(params) and _has_shadow(params[k].type)]
        scalars = [k for k, p in enumerate(params) if is_float(p.type) and self._is_active(request, k, cells, shift)]
        flowing = self.effects.sharing[symbol].flowing
        active = {*arrays, *scalars}
        inner = replace(
            request, active=frozenset(active | {k + shift for k in cells if k in active}), contended=frozenset()
        )
        program, seen = reachable(self.effects.program, [symbol]), visible(self.effects.program, symbol)
        refusal = None
        if seen.unknown is not None:
            cause = f"this loop does not fit in memory, and cannot run again: `{seen.culprit}` may have any effect"
            refusal = Error(cause, _MOVE_IT, seen.unknown.at.span).called_from(span)
        for k in (k for k in sorted(carried | changing) if not _is_copied(params[k].type)):
            cause = f"this loop does not fit in memory, and cannot run again: `{params[k].name}` cannot be copied"
            refusal = refusal or Error(cause, _MOVE_IT, span)
        versions = _Versions(program, inner, self.mode, self.rerun, self.found.holds_time_loop(outlined.original))
        self.versions.append(versions)
        versions.loop = Loop(
            span=span,
            size=len(params),
            cells=cells,
            counter=cells[-1],
            proceed=outlined.proceed,
            carried=tuple(sorted(carried)),
            outputs=tuple(sorted(outputs)),
            frozen=tuple(sorted(changing - carried)),
            lists=tuple(k for k in sorted(written) if isinstance(machine_type(params[k].type), types.List)),
            flowing=tuple(k for k in arrays if k in flowing),
            fixed=tuple(k for k in arrays if k not in flowing),
            scalars=tuple(scalars),
            prints=seen.prints,
            draws=seen.draws,
            parallel=any(getattr(s, "parallel", False) for f in program.values() for s in walk(f.body)),
            interpreted=jit_disabled(),
            reusable=self.rerun,
            splits=versions.splits,
            refusal=refusal,
            steps=functools.cache(versions.compiled),
        )
        return versions.loop

    def _is_active(self, request: Request, k: int, cells: range, shift: int) -> bool:
        """Between two parts of the loop, a cell is active if it is so in the middle of the whole."""
        if k not in cells:
            return k in request.active
        flow, active = self.flows[request.function], request.active
        varies = k in active or any(a in active and b == k + shift for a, b in flow)
        return varies and (k + shift in active or any(a == k and (b in active or b < 0) for a, b in flow))


def checkpointed(ordinary: Adjoints, root: Symbol, mode: Mode, every: bool) -> Checkpointed:
    """For the program that `ordinary` has differentiated. With `every`, also time loops that save nothing."""
    found = survey(ordinary)
    loops = [s for function in found.program.values() for s in walk(function.body) if isinstance(s, (For, While))]
    chosen = {loop for loop in loops if loop in found.saving or found.holds_time_loop(loop)}
    chosen |= {loop for loop in found.ordered if every and any(found.within(loop.body))}
    return Checkpointed(found, root, chosen, mode, ordinary.rerun)


class _Versions:
    """Makes the sweeps of one loop."""

    loop: Loop

    def __init__(self, program: Program, request: Request, mode: Mode, rerun: bool, splits: bool) -> None:
        self.program, self.request, self.mode, self.rerun = with_ordered_draws(program), request, mode, rerun
        self.splits = splits

    def finished(self, split: bool) -> tuple[dict[Symbol, Function], Pair, list[Any], Checkpointed | None]:
        """The functions, the types of the two sweeps' parameters, and the adjoint that holds any loops within."""
        program, request = dict(self.program), self.request
        if split:  # a schedule runs in Python, on the caller's thread
            function = program[request.function]
            body = (replace(s, parallel=False) if isinstance(s, For) else s for s in function.body)
            program[request.function] = replace(function, body=tuple(body))
        adjoints = Adjoints(program, self.mode.save_all, self.rerun)
        if self.splits:
            adjoints.pair(request)
            found, own = survey(adjoints), [s for s in program[request.function].body if isinstance(s, (For, While))]
            inner = set(found.within(own[0].body))
            if split:
                chosen = {loop for loop in inner if found.is_time_loop(loop) or found.holds_time_loop(loop)}
                adjoints = Checkpointed(found, request.function, chosen, self.mode, self.rerun, own[0])
                adjoints.unreplayed = set(adjoints.functions[request.function].body)
            else:  # a loop that is replayed saves during the reverse sweep, where nothing could stop it
                adjoints = Adjoints(program, self.mode.save_all, self.rerun)
                adjoints.unreplayed = {*own, *(loop for loop in inner if found.holds_time_loop(loop, over_arrays=True))}
        pair = adjoints.pair(request)
        adjoints.functions[pair.forward] = self._returning_lists(adjoints.functions[pair.forward], len(pair.saved))
        roots = [pair.forward, pair.reverse]
        finished = finish(adjoints.functions, roots, adjoints.differentiated, self.mode)
        kinds = [tuple(machine_type(param.type) for param in finished[root].params) for root in roots]
        return finished, pair, kinds, adjoints if isinstance(adjoints, Checkpointed) else None

    def compiled(self, split: bool) -> Steps:
        with compiling():
            functions, pair, kinds, inner = self.finished(split)
            module = emit(functions, [pair.forward, pair.reverse], self.mode.tuned)
            sweeps = [
                numba_internals.entry_point(sweep, given) if numba_internals.is_jitted(sweep) else sweep
                for sweep, given in zip(load(module), kinds, strict=True)
            ]
        return Steps(self.loop, sweeps, pair.kept, inner.loops if inner else ())

    def _returning_lists(self, forward: Function, saved: int) -> Function:
        loop, params, end = self.loop, forward.params, len(forward.results) - saved
        shadows = dict(zip(loop.flowing, params[loop.size :], strict=True))
        lists = [var for k in loop.lists for var in (params[k], shadows.get(k)) if var is not None]
        return replace(forward, results=(*forward.results[:end], *lists, *forward.results[end:]))


def _forward(steps: Function, loop: Loop, number: int) -> Function:
    params, b = tuple(param.fresh() for param in steps.params), Builder(Site(loop.span))
    shadows = {k: _derived(params[k]) for k in loop.flowing}
    carried, others = (
        [var for group in (dict(enumerate(params)), shadows) for k, var in group.items() if (k in loop.cells) is side]
        for side in (True, False)
    )
    run, *results = _call(b, _RUN_LOOP, integer(number), carried, others, [Var("run", RUN)])
    return Function((*params, *shadows.values()), tuple(b.statements), (*results, run), steps.at)


def _reverse(steps: Function, loop: Loop, request: Request) -> Function:
    params, b, run = steps.params, Builder(Site(loop.span, derived=True)), Var("run", RUN)
    shadows = {k: _derived(params[k]) for k in sorted((*loop.fixed, *loop.flowing)) if has_elements(params[k].type)}
    floats = [k for k, param in enumerate(params) if is_float(param.type)]
    shift = loop.size - loop.cells.start
    seeds = {k: _derived(params[k]) for k in floats if k in loop.cells and k + shift in request.active}
    given = [seeds.get(k, number(0, params[k].type)) for k in loop.scalars]
    found = _call(b, _REVERSE_LOOP, run, given, [shadows[k] for k in (*loop.fixed, *loop.flowing) if k in shadows], [])
    adjoints: dict[int, Atom] = dict(zip(loop.scalars, found, strict=True))
    results = tuple(adjoints.get(k, number(0, params[k].type)) for k in floats if k in request.active)
    return Function((*shadows.values(), *seeds.values(), run), tuple(b.statements), results, steps.at)


def _derived(var: Var) -> Var:
    return Var(f"d_{var.name}", shadow_type(var.type) if is_array(var.type) else var.type)


def _call(
    b: Builder, op: Op, first: Atom, like: Sequence[Atom], others: Sequence[Atom], leading: list[Var]
) -> list[Var]:
    results = [*leading, *(Var(getattr(atom, "name", ""), atom.type) for atom in like)]
    groups = [b.apply(ops.TUPLE, group, types.Tuple([atom.type for atom in group])) for group in (like, others)]
    whole = b.apply(op, (first, *groups), types.Tuple([var.type for var in results]), "results")
    return [b.assign(var, b.apply(ops.ITEM, (whole, integer(k)), var.type)) for k, var in enumerate(results)]


def _merged(groups: Sequence[frozenset[int]]) -> dict[int, set[int]]:
    merged: dict[int, set[int]] = {}
    for group in groups:
        whole = set(group).union(*(merged.get(k, ()) for k in group))
        merged.update(dict.fromkeys(whole, whole))
    return merged


def _has_shadow(kind: Type) -> bool:
    return is_array(kind) and has_derivative(kind)


def _is_plain(kind: Type) -> bool:
    return isinstance(machine_type(kind), types.Array)


def _crosses(kind: Type, inside: bool) -> bool:
    """Whether a value can go to Python and back. A container that is `inside` a cell or a tuple loses its identity."""
    kind = machine_type(kind)
    if isinstance(kind, types.BaseTuple):
        return all(_crosses(part, True) for part in kind)
    if isinstance(kind, types.List):
        return not inside and _crosses(kind.dtype, True)
    containers = (types.ListType, types.DictType, types.ClassInstanceType)
    return isinstance(kind, (*_SCALARS, *_OBJECTS)) or (not inside and isinstance(kind, containers))


def _is_copied(kind: Type) -> bool:
    """Whether a snapshot can hold all that a value of this type leads to."""
    if isinstance(kind, (types.ListType, types.DictType)):
        return not is_reference(kind.value_type if isinstance(kind, types.DictType) else kind.dtype)
    return not isinstance(kind, types.ClassInstanceType)
