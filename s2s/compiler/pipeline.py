"""The passes before and after differentiation."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from s2s import cuda_adapter
from s2s.analysis.aliases import references
from s2s.analysis.decisions import Decisions
from s2s.analysis.effects import Effects
from s2s.analysis.overlaps import Overlaps
from s2s.backends.cpu import Vectors, schedule
from s2s.compiler.natives import use_natives
from s2s.errors import Error, Span
from s2s.frontend import functions
from s2s.frontend.constants import Assumptions
from s2s.frontend.context import AwaitingRecursion, Options, Unit
from s2s.frontend.kernels import Dialect
from s2s.frontend.templates import from_type, slots
from s2s.frontend.values import Tuple, Value
from s2s.ir.nodes import Function, Program, Symbol, Var
from s2s.ir.types import Type
from s2s.ir.verifier import verify
from s2s.ir.walk import reachable
from s2s.limits import room_to_compile
from s2s.numba_internals import COMPILER_LOCK, load_registries
from s2s.optimize.broadcasts import fix_small_extents
from s2s.optimize.checks import remove_needless_checks
from s2s.optimize.divisions import share_reciprocals
from s2s.optimize.equal_extents import is_broadcast, presume_equal_extents
from s2s.optimize.inline import inline
from s2s.optimize.localise import localise_arrays
from s2s.optimize.outline import outline_swapping_loops
from s2s.optimize.pairs import halve_pairs
from s2s.optimize.replacements import replace_in_place
from s2s.optimize.signatures import prune_signatures
from s2s.optimize.simplify import resimplify, simplify
from s2s.optimize.sizes import remove_size_checks
from s2s.optimize.small_states import carry_as_scalars
from s2s.optimize.snapshots import copy_what_is_reread
from s2s.optimize.subtotals import add_subtotals
from s2s.optimize.sums import gather_launched_sums
from s2s.optimize.temporaries import remove_temporaries
from s2s.optimize.threads import settle_parallel_loops
from s2s.optimize.unguarded import may_run_twice, omit_guards
from s2s.optimize.views import dissolve_views
from s2s.optimize.zeros import lower_scales
from s2s.settings import jit_disabled


def _ignore(stage: str, program: Program, roots: Sequence[Symbol]) -> None:
    pass


@dataclass(frozen=True)
class Mode:
    tuned: bool = True  # scheduled for speed, as it runs; else in the plain form that is meant to be read
    save_all: bool = False  # saves every value and replays nothing: an oracle for tests
    closed: bool = False  # only the reverse sweep that is made with it will read a tape
    guarded: bool = False  # a gradient makes no first attempt without the guards for zero adjoints
    stretches: bool = False  # a gradient makes no first attempt on the presumption that nothing is broadcast
    # A debugger is better served by scalars.
    vectors: Vectors = field(default_factory=lambda: "never" if jit_disabled() else "where faster")
    # Is shown the program and its roots when it is "lowered", "differentiated", "finished" and about to be
    # made "parallel". For `explain`.
    watch: Callable[[str, Program, Sequence[Symbol]], None] = field(default=_ignore, compare=False)


@dataclass(frozen=True)
class Primal:
    """A jitted function and its callees as simplified IR."""

    program: dict[Symbol, Function]
    root: Symbol
    names: tuple[str, ...]
    kinds: tuple[Type, ...]  # of the arguments as they are given
    params: Tuple  # a template for each argument, after any cast that a signature implies
    result: Value
    assumptions: Assumptions
    returns_at: Span | None
    presumes: bool = False  # it raises where it would have to broadcast: see `presume_equal_extents`

    @property
    def function(self) -> Function:
        return self.program[self.root]

    def positions(self, argument: int) -> range:
        """The parameters of the IR function that hold one argument."""
        sizes = [len(list(slots(pattern))) for pattern in self.params.items]
        return range(sum(sizes[:argument]), sum(sizes[: argument + 1]))


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Numba's typing context is for one thread at a time."""
    with COMPILER_LOCK, room_to_compile():
        yield


def lower(dispatcher: Any, kinds: Sequence[Type], mode: Mode, attempt: bool = False) -> Primal:
    names = tuple(functions.signature_of(dispatcher.py_func).parameters)
    given = Tuple(tuple(from_type(kind, name) for kind, name in zip(kinds, names, strict=True)))
    unit = Unit(dialect=Dialect(None, dispatcher) if cuda_adapter.is_kernel(dispatcher) else None)
    load_registries()  # the user may have registered an overload since
    try:
        found = functions.specialise(unit, *(unit.dialect or functions).jitted_callee(dispatcher, Options(), given))
    except AwaitingRecursion:
        raise Error("this recursion has no end", "Give it a path that does not recurse.", Span.of(dispatcher)) from None
    program = reachable(unit.functions, [found.symbol])
    if unit.dialect is not None:
        unit.dialect.check_solitary(program)
    verify(program)
    mode.watch("lowered", program, [found.symbol])
    program = simplify(program)
    if mode.tuned and len(program) > 1:
        program = _inlined(program, found.symbol)
    program = {s: remove_size_checks(f, mode.tuned and s is found.symbol) for s, f in program.items()}
    general = program
    if attempt and any(is_broadcast(s) for function in program.values() for s in function.nested):
        if may_run_twice(program, found.symbol, Effects(program)):
            program = _simplified_if_changed(program, {s: presume_equal_extents(f) for s, f in program.items()})
    presumes = program is not general
    if mode.tuned:
        program = _simplified_if_changed(program, gather_launched_sums(program))
        program = _simplified_if_changed(program, remove_temporaries(program))
        program = _simplified_if_changed(program, {symbol: dissolve_views(f) for symbol, f in program.items()})
        for step in (fix_small_extents, carry_as_scalars, replace_in_place) if unit.dialect is None else ():
            program = _simplified_if_changed(program, {symbol: step(f) for symbol, f in program.items()})
        program = _simplified_if_changed(program, outline_swapping_loops(program))
    program = reachable(program, [found.symbol])
    settled = settle_parallel_loops({symbol: remove_needless_checks(f) for symbol, f in program.items()})
    program = _simplified_if_changed(program, settled)
    signature = names, tuple(kinds), found.params, found.result
    return Primal(program, found.symbol, *signature, unit.assumptions, found.returns_at, presumes)


def _inlined(program: dict[Symbol, Function], root: Symbol) -> dict[Symbol, Function]:
    """Views that a callee returns may be of anything. Once it is inlined, the calls that take them can be as well."""
    gave_views = any(references(function.results) for symbol, function in program.items() if symbol is not root)
    program = resimplify(inline(program, root))
    if gave_views and len(program) > 1 and (again := inline(program, root)).keys() != program.keys():
        return resimplify(again)
    return program


def for_adjoint(primal: Primal, mode: Mode, overlaps: Overlaps = (), overwritten: Collection[int] = ()) -> Program:
    """The program to differentiate, for calls with these `overlaps` and `overwritten` arguments, as in a `Request`."""
    if not mode.tuned:
        return primal.program
    program = localise_arrays(primal.program, primal.root, overlaps, overwritten)
    program = _simplified_if_changed(program, halve_pairs(program))
    return _simplified_if_changed(program, copy_what_is_reread(program, primal.root, overlaps, overwritten))


def _simplified_if_changed(before: dict[Symbol, Function], after: Program) -> dict[Symbol, Function]:
    return before if all(function is before.get(symbol) for symbol, function in after.items()) else simplify(after)


def finish(
    program: Program,
    roots: Sequence[Symbol],
    differentiated: Collection[Symbol],
    mode: Mode,
    trusted: Collection[Var] = (),
    gradients: int = 0,
) -> dict[Symbol, Function]:
    """Simplify and schedule generated functions. `trusted` is as for `lower_scales`, `gradients` for `omit_guards`."""
    program = simplify(reachable(use_natives(reachable(program, roots), differentiated), roots))
    verify(program)
    mode.watch("differentiated", program, roots)
    if mode.tuned and len(program) > len(roots):
        program = resimplify(inline(program, *roots))
    if mode.tuned:
        decisions = Decisions(program)
        program = {symbol: share_reciprocals(function, decisions) for symbol, function in program.items()}
    program = {symbol: lower_scales(f, trusted, mode.tuned) for symbol, f in program.items()}
    program = resimplify(omit_guards(program, roots[0], gradients) if gradients else program)
    if not mode.tuned:
        program = _simplified_if_changed(program, {symbol: add_subtotals(f) for symbol, f in program.items()})
    program = prune_signatures(program, roots)
    mode.watch("finished", program, roots)
    program = schedule(program, roots, mode.vectors, mode.watch, mode.closed) if mode.tuned else program
    verify(program)
    return program
