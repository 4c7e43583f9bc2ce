"""What statements and functions read, write and do to the world outside."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from s2s.analysis.aliases import Aliases, Sharing, references
from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Call, Function, Program, Raise, Stmt, Store, Symbol, Var
from s2s.ir.walk import callees, reachable, recursive, walk

T = TypeVar("T")


class Effect(NamedTuple):
    reads: tuple[Var, ...] = ()
    writes: tuple[Var, ...] = ()
    external: bool = False
    raises: bool = False


NO_EFFECT = Effect()


@dataclass(frozen=True)
class Behaviour:
    """The effect of a call, in terms of the positions of its arguments."""

    reads: frozenset[int] = frozenset()
    writes: frozenset[int] = frozenset()
    external: bool = False
    raises: bool = False
    reads_thread_id: bool = False


def is_repeatable(program: Program) -> bool:
    """Whether a call neither prints nor draws."""
    operations = (ops.applied(s) for function in program.values() for s in walk(function.body))
    return not any(a and a.op.external and a.op not in (ops.THREAD_ID, ops.THREAD_COUNT) for a in operations)


def fixed_point(program: Program, nothing: T, summarise: Callable[[Function, dict[Symbol, T]], T]) -> dict[Symbol, T]:
    """A summary of each function from those of its callees. Recursive ones grow from `nothing` until they settle."""
    ordered = reachable(program, program)
    summaries = dict.fromkeys(ordered, nothing)
    repeat = bool(recursive(program))
    while True:
        before = dict(summaries)
        for symbol, function in ordered.items():
            summaries[symbol] = summarise(function, summaries)
        if not repeat or summaries == before:
            return summaries


class Effects:
    """The aliases and effects of every function in a program."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._apart: dict[Function, Aliases] = {}
        self._latest: Aliases | None = None  # one pass after another asks, while none changes the function
        self.sharing: dict[Symbol, Sharing] = fixed_point(program, Sharing(), self._share)
        self.behaviour: Mapping[Symbol, Behaviour] = {}
        self.behaviour = fixed_point(program, Behaviour(), self._behave)

    @staticmethod
    def of_calls(program: Program) -> Effects:
        """Enough for `aliases`, `of` and `written`: it leaves out the functions that nothing calls."""
        return Effects(reachable(program, [symbol for function in program.values() for symbol in callees(function)]))

    def apart(self, function: Function) -> Aliases:
        """The aliases within a function of the program, if no two arguments share memory."""
        return self._apart[function]

    def aliases(self, function: Function) -> Aliases:
        """The aliases within a function, for any arguments that it allows."""
        if self._latest is None or self._latest.function is not function:
            self._latest = Aliases(function, self.sharing, function.overlaps)
        return self._latest

    def of(self, statement: Stmt) -> Effect:
        """The effect of the statement itself, without those nested in it."""
        if type(statement) is Assign:
            value = statement.value
            if type(value) is not Apply:
                return NO_EFFECT
            op = value.op
            if op is ops.LOAD:
                return Effect(value.args[:1] if type(value.args[0]) is Var else ())
            if not (op.reads or op.writes or op.external or op.raises):
                return NO_EFFECT
            memory = tuple(references(value.args[:1] if op is ops.PUSH else value.args))
            return Effect(memory if op.reads else (), memory if op.writes else (), op.external, op.raises)
        if type(statement) is Store:
            return Effect((), (statement.array,))
        if isinstance(statement, Call):
            callee = self.behaviour[statement.function]
            reads, writes = (tuple(statement.args[k] for k in sorted(side)) for side in (callee.reads, callee.writes))
            return Effect(reads, writes, callee.external, callee.raises)
        return Effect(tuple(references(statement.args)), raises=True) if isinstance(statement, Raise) else NO_EFFECT

    def written(self, block: Iterable[Stmt]) -> list[Var]:
        writers = [s for s in walk(block) if type(s) is not Assign or (type(s.value) is Apply and s.value.op.writes)]
        return list(dict.fromkeys(var for statement in writers for var in self.of(statement).writes))

    def overwritten(self, symbol: Symbol) -> frozenset[int]:
        """Its `writes`, but for a parameter whose name only passes to new arrays, as in `x = 2 * x` in a loop."""
        function, places = self.program[symbol], self.behaviour[symbol].writes
        written, may_alias = self.written(function.body) if places else [], self._apart[function].may_alias
        return frozenset(k for k in places if any(may_alias(function.params[k], var) for var in written))

    def _share(self, function: Function, known: dict[Symbol, Sharing]) -> Sharing:
        self._apart[function] = Aliases(function, known, ())
        if getattr(function.rule, "gives_new_arrays", False):
            results = enumerate(function.results, len(function.params))
            new = frozenset(k for k, result in results if references([result]))
            return Sharing(new=new, allocating=new)
        return self._apart[function].sharing()

    def _behave(self, function: Function, known: dict[Symbol, Behaviour]) -> Behaviour:
        self.behaviour = known
        find = self._apart[function].find
        reads, writes = set[Var](), set[Var]()
        external = raises = thread_id = False
        for statement in function.nested:
            effect = self.of(statement)
            if effect is not NO_EFFECT:
                reads.update(map(find, effect.reads))
                writes.update(map(find, effect.writes))
                external, raises = external or effect.external, raises or effect.raises
                inherits = isinstance(statement, Call) and known[statement.function].reads_thread_id
                thread_id = thread_id or inherits or ops.is_op(ops.applied(statement), ops.THREAD_ID)

        def positions(classes: set[Var]) -> frozenset[int]:
            return frozenset(k for k, param in enumerate(function.params) if find(param) in classes)

        return Behaviour(positions(reads), positions(writes), external, raises or function.boundscheck, thread_id)
