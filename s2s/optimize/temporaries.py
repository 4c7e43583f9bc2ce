"""Computes an elementwise array where it is read, so that it needs neither memory nor a shadow.

    t = np.sin(x)                  for i in range(x.size):
    t += 1.0                =>         t = np.sin(x[i]) + 1.0
    total = np.sum(t * t)              total += t * t

Only an array that one nest of loops reads, once for each element, is removed: nothing is computed more often.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from s2s.analysis.effects import NO_EFFECT, Effects
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder
from s2s.ir.nodes import Apply, Assign, Block, For, Function, Program, Stmt, Store, Symbol, Var
from s2s.ir.types import INT, is_number
from s2s.ir.walk import cells, definitions, map_blocks, map_operands, reads, substitute, variables, walk

_LONGEST_BODY = 400  # beyond this the values no longer fit in registers, and compile time grows


@dataclass(frozen=True)
class _Nest:
    """Loops from zero, one inside the other, with plain assignments round each and no other block."""

    loops: tuple[For, ...]

    @property
    def body(self) -> Block:
        return self.loops[-1].body

    @property
    def indices(self) -> list[Var]:
        return [loop.index for loop in self.loops]

    @property
    def statements(self) -> list[Any]:
        return [s for s in walk(self.loops[:1]) if not isinstance(s, For)]

    def around(self, body: list[Stmt]) -> For:
        inner = replace(self.loops[-1], body=tuple(body))
        for loop in self.loops[-2::-1]:
            inner = replace(loop, body=tuple(inner if isinstance(s, For) else s for s in loop.body))
        return inner


def _nest(statement: Any) -> _Nest | None:
    if not isinstance(statement, For) or (statement.start, statement.step, statement.proceed) != (ZERO, ONE, None):
        return None
    others = [s for s in statement.body if not isinstance(s, Assign)]
    if all(isinstance(s, Store) for s in others):
        return _Nest((statement,))
    inner = _nest(others[0]) if len(others) == 1 else None
    return inner and _Nest((statement, *inner.loops))


def remove_temporaries(program: Program) -> dict[Symbol, Function]:
    """A function in which nothing changes stays the same object. The others need simplifying."""
    wanted = {symbol for symbol, function in program.items() if _may_gain(function)}
    effects = Effects(program) if wanted else None
    return {s: _Fuser(f, effects).run() if effects and s in wanted else f for s, f in program.items()}


def _may_gain(function: Function) -> bool:
    allocates = any(ops.is_op(ops.applied(statement), ops.EMPTY) for statement in walk(function.body))
    return allocates and not function.boundscheck and function.rule is None


class _Fuser:
    def __init__(self, function: Function, effects: Effects) -> None:
        self.function, self.effects, self.find = function, effects, effects.aliases(function).find
        self.cells, self.defined = cells(function.body), definitions(function.body)
        self.returned, self.changes = set(variables(function.results)), 0

    def run(self) -> Function:
        body = self.block(self.function.body)
        return replace(self.function, body=tuple(body)) if self.changes else self.function

    def block(self, given: Block) -> list[Stmt]:
        block: list[Any] = [map_blocks(statement, self.block) for statement in given]
        arrays = [s.target for s in block if ops.is_op(ops.applied(s), ops.EMPTY) and isinstance(s, Assign)]
        users: dict[Var, set[int]] = defaultdict(set)
        for position, statement in enumerate(block if arrays else ()):
            for var in (var for s in walk([statement]) for var in reads(s)):
                users[var].add(position)
        before = None
        while before != self.changes:
            before = self.changes
            for array in reversed(arrays):  # so that an array that two steps of a chain read has one reader by now
                while self._merge_first_two(block, array, users):
                    self.changes += 1
        return [statement for statement in block if statement is not None]

    def _merge_first_two(self, block: list[Any], array: Var, users: dict[Var, set[int]]) -> bool:
        """Move the nest that fills the array into the next that uses it, if that is its last or fills it anew."""
        if len(users[array]) < 2:
            return False
        first, second, *later = sorted(users[array])
        source, reader = _nest(block[first]), _nest(block[second])
        store = source and self._filling(source, array)
        if not (source and reader and store) or store.add or not self._is_pure(source, store):
            return False
        refill = self._filling(reader, array)
        if refill is None and (later or array in self.returned):
            return False
        axes = [source.indices.index(index) for index in store.index]
        if len(source.loops) != len(reader.loops) or not self._reads_in_step(reader, array, axes, refill):
            return False
        inputs = {var for statement in source.statements for var in self.effects.of(statement).reads}
        written = self.effects.written(s for s in block[first + 1 : second + 1] if s is not None)
        if not set(map(self.find, inputs)).isdisjoint(map(self.find, written)):
            return False
        if len(source.statements) + len(reader.statements) > _LONGEST_BODY:
            return False
        for var in {var for statement in source.statements for var in reads(statement)}:
            users[var] = users[var] - {first} | {second}
        block[first], block[second] = None, reader.around(self._expanded(reader.body, source, store))
        return True

    def _filling(self, nest: _Nest, array: Var) -> Store | None:
        """The last statement of a nest that stores each element of the array once."""
        store, extents = nest.body[-1] if nest.body else None, self.defined[array].args[1:]
        if not isinstance(store, Store) or store.array is not array or store.atomic:
            return None
        stops = {loop.index: loop.stop for loop in nest.loops}
        whole = set(store.index) == set(stops) and [stops[index] for index in store.index] == list(extents)
        return store if whole and len(stops) == len(extents) else None

    def _is_pure(self, nest: _Nest, store: Store) -> bool:
        def computes(s: Any) -> bool:
            harmless = ops.is_op(s.value, ops.LOAD) or self.effects.of(s) is NO_EFFECT
            return isinstance(s, Assign) and is_number(s.target.type) and harmless and s.target not in self.cells

        others = [statement for statement in nest.statements if statement is not store]
        used = {var for statement in others for var in reads(statement)}
        serial = not any(loop.parallel for loop in nest.loops)
        return serial and all(map(computes, others)) and store.array not in used and used.isdisjoint(self.cells)

    def _reads_in_step(self, nest: _Nest, array: Var, axes: list[int], refill: Store | None) -> bool:
        """Whether the nest only loads the array, in the order in which it was filled."""
        own = [nest.indices[depth] for depth in axes]
        for statement in nest.statements:
            if (refill and statement is refill and list(refill.index) == own) or array not in reads(statement):
                continue
            if not (isinstance(statement, Assign) and ops.is_op(statement.value, ops.LOAD) and statement in nest.body):
                return False
            index = statement.value.args[1:]
            if [atom if refill else self._unstretched(atom) for atom in index] != own:
                return False
        return True

    def _unstretched(self, index: Any) -> Any:
        """The counter behind an index that stays at zero if broadcasting stretches its axis."""
        product: Any = self.defined.get(index)
        test: Any = self.defined.get(product.args[1]) if ops.is_op(product, ops.MUL) else None
        return self._unstretched(product.args[0]) if ops.is_op(test, ops.EQ) and ONE not in test.args else index

    def _expanded(self, body: Block, source: _Nest, store: Store) -> list[Stmt]:
        """The body with each element of the array computed in place of its load, once for each index."""
        b, array = Builder(), store.array
        same: dict[Var, Any] = {}
        known: dict[Apply, Any] = {}

        def element(index: tuple[Any, ...]) -> Any:
            names: dict[Var, Any] = dict(zip(store.index, index, strict=True))
            for statement in (s for s in source.statements if s is not store):
                names[statement.target] = statement.target.fresh()
                put(Assign(names[statement.target], substitute(statement.value, names), statement.at))
            b.at = store.at
            value = b.cast(substitute(substitute(store.value, names), same), array.type.dtype)
            return b.assign(Var(array.name, value.type, array.temporary), value)

        def put(statement: Any) -> None:
            statement = map_operands(statement, lambda expr: substitute(expr, same))
            value = statement.value
            if isinstance(statement, Store):
                if statement.array is array and statement.add:
                    old = known.get(Apply(ops.LOAD, (array, *statement.index))) or element(statement.index)
                    b.at = statement.at
                    statement = replace(statement, value=b.scalar(ops.ADD, old, value), add=False)
                return b.add(statement)
            loads = ops.is_op(value, ops.LOAD) and value.args[0] is array
            indexes = ops.is_op(value, ops.MUL) and statement.target.type is INT
            if not (loads or indexes):
                return b.add(statement)
            if value not in known:
                known[value] = element(value.args[1:]) if loads else statement.target
                self.defined[statement.target] = value
                b.statements += [] if loads else [statement]
            if known[value] is not statement.target:
                same[statement.target] = known[value]

        for statement in body:
            put(statement)
        return b.statements
