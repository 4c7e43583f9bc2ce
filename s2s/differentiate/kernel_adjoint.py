"""The adjoint of a kernel: a forward and a reverse kernel for the same grid.

    tile[t] = x[i]              d = d_y[i]; d_y[i] = 0; atomic d_tile[t + 1] += d
    barrier()           =>      barrier()
    y[i] = tile[t + 1]          atomic d_x[i] += take(d_tile[t])

One thread is differentiated like any function. Barriers mirror, and every update of a shadow that other threads see is
atomic until a back end shows that the thread owns the element.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from s2s.analysis import activity
from s2s.analysis.aliases import references
from s2s.analysis.effects import Effect
from s2s.analysis.overwrites import Overwrites
from s2s.analysis.ownership import owned, refuse_handovers
from s2s.differentiate.adjoint import Adjoints
from s2s.differentiate.again import as_source
from s2s.differentiate.facts import Facts, Request
from s2s.differentiate.kernel_extremes import with_decided_extremes
from s2s.differentiate.kernel_storage import Storage, fits_in_variables
from s2s.differentiate.kernel_tiles import loads_of, snapshot, steady_tiles
from s2s.differentiate.statements import Weaver, Woven, has_derivative
from s2s.differentiate.sweeps import Sweeps
from s2s.ir import kernels, ops
from s2s.ir.builder import ONE, ZERO, Builder, number, type_constant
from s2s.ir.kernels import Kernel, has_barrier, used_in
from s2s.ir.nodes import Apply, Block, For, Function, If, Joint, Loop, Raise, Site, Stmt, Store, Symbol, Var
from s2s.ir.types import INT, array_type, is_array, is_float
from s2s.ir.walk import free_variables, rewrite, targets, walk
from s2s.optimize.atomics import without_atomics
from s2s.optimize.dead_code import needed
from s2s.optimize.kernels import effects_of, simplified, written


@dataclass(frozen=True)
class KernelPair:
    """Positions are those among the primal's given parameters.

    count(*params, lengths)         raises each entry of `lengths` to the number of steps of one loop
    forward(*params, *saved)        if it is `racy`, it takes `lengths` last, and saves nothing beyond its arrays' ends
    reverse(*shadows, *kept, *saved)

    The shadow of a scalar is an array of one element, to which its adjoint is added.
    """

    count: Kernel | None
    forward: Kernel
    reverse: Kernel
    active: tuple[int, ...]
    kept: tuple[int, ...]  # as the forward kernel left them
    saved: tuple[tuple[Var, int | None], ...]  # each array, and the entry of `lengths` that is its first extent
    racy: bool  # the number of steps depends on the order of the threads, so it may be above the count


def active_parameters(kernel: Kernel, inputs: Collection[int]) -> list[Var]:
    """The parameters that depend on these given ones, or share memory with one that does."""
    function, symbol = kernel.function, Symbol(kernel.name)
    start = [function.params.index(kernel.given[k]) for k in inputs]
    found = Adjoints({symbol: function}).reached(symbol, start, overlapping(function))
    return [param for k, param in enumerate(function.params) if k in found and has_derivative(param.type)]


def overlapping(function: Function) -> frozenset[frozenset[int]]:
    return frozenset(frozenset(map(function.params.index, group)) for group in function.overlaps or ())


class _Facts(Facts):
    def contended(self, statement: Stmt, array: Var) -> bool:
        return any(member in self.function.params for member in self.aliases.members[self.aliases.find(array)])

    def independent(self, loop: Loop) -> bool:
        return not has_barrier(loop.body) and super().independent(loop)


class _Weaver(Weaver):
    def weave(self, statement: Any) -> Woven:
        b = Builder(Site(statement.at.span, derived=True))
        if kernels.is_barrier(statement):
            kernels.barrier(b)
            return Woven((statement,), tuple(b.statements))
        if ops.is_op(ops.applied(statement), ops.EMPTY, ops.ZEROS) and self.facts.active(statement.target):
            shadow = self.facts.d(statement.target)  # with the constant shape that a local array needs
            self.remade.add(b.assign(shadow, Apply(ops.ZEROS, (type_constant(shadow.type), *statement.value.args[1:]))))
            return Woven((statement, *b.statements))
        if ops.is_op(ops.applied(statement), ops.TAKE) and self.facts.active(statement.value.args[0]):
            array, *index = statement.value.args  # those who contend stored one value, so they have one adjoint too
            taken = self.facts.d(statement.target) if self.facts.active(statement.target) else None
            b.store(self.facts.d(array), index, taken or number(0, statement.target.type))
            return Woven((statement,), tuple(b.statements))
        return super().weave(statement)


class _Sweeps(Sweeps):
    def __init__(self, weaver: Weaver, kernel: Kernel, may_allocate: bool) -> None:
        super().__init__(weaver, False)
        self.kernel, self.may_allocate, self.tiles = kernel, may_allocate, steady_tiles(kernel)
        steady = {load for statement, arrays in self.tiles.items() for load in loads_of([statement], arrays)}
        after = self.facts.overwrites.after
        self.facts.overwrites.after = lambda s, array: None if s in steady else after(s, array)  # type: ignore[method-assign, assignment]

    def _split(self, statement: Stmt, *args: Any) -> Woven:
        woven = super()._split(statement, *args)
        needed = [array for array in self.tiles.get(statement, ()) if loads_of(woven.reverse, [array])]
        if not needed:
            return woven
        save, restore = snapshot(self.kernel, needed, statement.at)
        return Woven((*save, *woven.forward), (*restore, *woven.reverse))

    def _restarted(self, loop: Loop, without: Woven) -> None:
        """A thread's loop may hold barriers and tiles, which a second run of it knows nothing of."""

    def _replayed(self, loop: Loop, *args: Any) -> Woven | None:
        takes = any(ops.is_op(ops.applied(statement), ops.TAKE) for statement in walk(loop.body))
        found = None if takes or has_barrier(loop.body) else super()._replayed(loop, *args)
        joints = tuple(s for s in found.reverse if isinstance(s, Joint)) if found else ()
        return found if self.may_allocate or fits_in_variables(joints) else None


def kernel_pair(kernel: Kernel, inputs: Collection[int], may_allocate: bool) -> KernelPair:
    """A thread that `may_allocate`, as one on the CPU may, can replay a loop and keep its values to itself."""
    kernel = _as_source(kernel)
    active = active_parameters(kernel, inputs)
    refuse_handovers(kernel, active)
    kernel = simplified(with_decided_extremes(kernel, active))
    active = [param for param in active if param in kernel.function.params]
    facts, forward, reverse = _sweeps(kernel, active, may_allocate)
    storage, totals = Storage(kernel.rank), Builder(Site(None, derived=True))
    forward, reverse = storage.forward(forward), storage.reverse(reverse)

    start, shadows = Builder(totals.at), {param: facts.d(param) for param in active}
    for param in (param for param in active if is_float(param.type)):
        start.assign(facts.d(param), number(0, param.type))
        shadows[param] = Var(f"d_{param.name}", array_type(param.type, 1))
        totals.store(shadows[param], [ZERO], facts.d(param), add=True, atomic=True)
    given = [shadows[param] for param in kernel.given if param in shadows]
    roles: dict[Var, Any] = {
        param: role for param, role in kernel.supplied.items() if not isinstance(role, kernels.Shared)
    }
    for param, role in kernel.shared.items():
        roles.update({param: role, **({shadows[param]: replace(role, zeroed=True)} if param in shadows else {})})
    groups = kernel.function.overlaps or ()
    overlaps = (*groups, *(frozenset(shadows[param] for param in group if param in shadows) for group in groups))
    body = (*start.statements, *reverse, *totals.statements)
    function = Function((*given, *kernel.given, *storage.arrays, *roles), body, (), kernel.function.at, overlaps)
    backward = simplified(Kernel(f"{kernel.name}_reverse", function, roles, kernel.spread))

    used = used_in(backward.function.body)
    kept, saved = [p for p in kernel.given if p in used], [array for array in storage.arrays if array in used]
    backward = replace(
        backward, function=replace(backward.function, params=(*given, *kept, *saved, *backward.supplied))
    )
    forward = rewrite(forward, lambda s: [] if getattr(s, "array", None) in storage.arrays.keys() - used else None)
    counters = list(dict.fromkeys(counter for array in saved if (counter := storage.arrays[array])))
    lengths = Var("lengths", array_type(INT, 1))
    report = storage.report(lengths, counters)
    count, racy = _counting(kernel, (*forward, *report), lengths, saved) if counters else (None, False)
    if racy:
        forward = (*rewrite(forward, lambda s: _within_bounds(s, storage)), *report)
    return KernelPair(
        count,
        _extended(kernel, "forward", forward, [*saved, *[lengths] * racy]),
        backward.pruned(),
        tuple(k for k, param in enumerate(kernel.given) if param in shadows),
        tuple(map(kernel.given.index, kept)),
        tuple((array, counters.index(counter) if (counter := storage.arrays[array]) else None) for array in saved),
        racy,
    )


def _as_source(kernel: Kernel) -> Kernel:
    """A kernel that is a derivative itself, or calls one, in the forms that users write."""
    if not any(statement.at.derived for statement in walk(kernel.function.body)):
        return kernel
    kernel = kernel.with_body(without_atomics(kernel.function.body, owned(kernel)))
    return simplified(kernel, lambda program: as_source(program, keep_takes=True))


def _sweeps(kernel: Kernel, active: list[Var], may_allocate: bool) -> tuple[Facts, Block, Block]:
    """The body is taken as one iteration of a loop, so that a thread may be replayed in place of saving its values."""
    once, symbol, function = Var("thread", INT), Symbol(kernel.name), kernel.function
    function = as_source({symbol: function}, keep_takes=True)[symbol]
    if not has_barrier(function.body):
        function = replace(function, body=(For(once, ZERO, ONE, ONE, function.body, function.at),))
    adjoints = Adjoints({symbol: function})
    assert adjoints.functions[symbol] is function
    request = Request(symbol, frozenset(map(function.params.index, active)), overlapping(function))
    facts = _Facts(request, adjoints.effects, activity.flows(adjoints.effects))
    local = [s.target for s in walk(function.body) if ops.is_op(ops.applied(s), *ops.ALLOCATIONS)]  # type: ignore[union-attr]
    alone = not any(kernels.is_barrier(s) or kernels.orders_threads(ops.applied(s)) for s in walk(function.body))
    facts.overwrites = Overwrites(function, facts.aliases, adjoints.effects, [*kernel.shared, *local], alone)
    sweeps = _Sweeps(_Weaver(facts, adjoints.pair, False), kernel, may_allocate)
    woven = sweeps.recovered(sweeps.woven(function.body))
    forward, reverse = (
        rewrite(block, lambda s: s.body if once in targets(s) else None) for block in (woven.forward, woven.reverse)
    )
    return facts, forward, reverse


def _extended(kernel: Kernel, suffix: str, body: Block, more: list[Var]) -> Kernel:
    function = replace(kernel.function, params=(*kernel.given, *more, *kernel.supplied), body=body)
    return simplified(replace(kernel, name=f"{kernel.name}_{suffix}", function=function))


def _counting(kernel: Kernel, body: Block, lengths: Var, saved: list[Var]) -> tuple[Kernel, bool]:
    """What of the forward kernel the step counts rest on, and whether they depend on the order of the threads."""
    whole = _extended(
        kernel, "count", rewrite(body, lambda s: [] if getattr(s, "array", 0) in saved else None), [lengths]
    )
    function, effects = whole.function, effects_of(whole.function)

    def sliced(barriers: bool) -> Function:
        def essential(statement: Stmt, effect: Effect) -> bool:
            return (
                lengths in effect.writes or isinstance(statement, Raise) or barriers and kernels.is_barrier(statement)
            )

        return replace(function, body=needed(function.body, (), effects.of, essential, effects.aliases(function).find))

    part = sliced(False)
    if written(part) != [lengths] or has_barrier(part.body):
        part = sliced(True)
    updates = [s for s in walk(part.body) if kernels.is_atomic(s) or getattr(s, "atomic", False)]
    racy = any(lengths not in references(free_variables([update])) for update in updates)
    return simplified(replace(whole, function=part)), racy


def _within_bounds(store: Stmt, storage: Storage) -> list[Stmt] | None:
    if not (isinstance(store, Store) and is_array(store.array.type) and storage.arrays.get(store.array)):
        return None
    b = Builder(store.at)
    fits = b.scalar(ops.LT, store.index[0], b.extent(store.array, 0))
    return [*b.statements, If(fits, (store,), (), store.at)]
