"""Turns each parallel loop into a serial function that does one chunk, and a launch of it on Numba's threads.

    for i in prange(n):             total_parts = scratch_zeros(chunks)
        total += a[i]         =>    run_chunks(loss_chunk, chunks, chunks, n, a, total_parts)
                                    for chunk in range(chunks):
                                        total += total_parts[chunk]

This compiles much faster than `parallel=True`, carries exceptions out, and adds in the same order on every call.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from s2s import runtime
from s2s.analysis.accumulators import carried
from s2s.analysis.dependence import Footprint
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.backends.cpu.sharing import Relaxer, Strategy
from s2s.backends.cpu.triangles import leaning, triangle_start
from s2s.backends.cpu.work import chunk_count
from s2s.ir import ops
from s2s.ir.builder import ONE, TRUE, ZERO, Builder, constant, integer, number
from s2s.ir.nodes import Apply, Assign, Atom, Call, For, Form, Function, If, Op, Program, Stmt, Symbol, Var
from s2s.ir.types import BOOL, INT, NONE, array_type
from s2s.ir.walk import assignments, free_variables, rename, rewrite, with_definitions
from s2s.runtime.lowering import is_flat_floats

_CHEAP = (ops.EXTENT, ops.TRIPS, ops.ADD, ops.SUB, ops.MUL, ops.GLOBAL)
_CACHE_LINES = 16  # elements of padding, so that the copies of two threads share no cache line
_MERGED_BY_THREADS = 30_000  # elements
_RUN_CHUNKS = Op(Form.CALL, runtime.run_chunks, reads=True, writes=True)


def outline_parallel_loops(program: Program) -> dict[Symbol, Function]:
    functions, effects = dict(program), Effects(program)
    relaxer = Relaxer(functions, effects)
    for symbol, function in program.items():

        def change(loop: Any, symbol: Symbol = symbol, function: Function = function) -> list[Stmt] | None:
            if not (isinstance(loop, For) and loop.parallel):
                return None
            sums = carried(loop, assignments(function.body))
            if not all(kind and kind.is_sum for kind in sums.values()):
                return [replace(loop, parallel=False)]
            integers, aliases = Integers(function.body), effects.aliases(function)
            strategy = relaxer.strategy(loop, Footprint(loop, integers, effects), aliases)
            launch = _Launch(loop, strategy, list(sums), integers, program)
            chunk = Symbol(f"{symbol.name}_chunk")
            functions[chunk] = replace(launch.function(aliases), boundscheck=function.boundscheck)
            return launch.statements(chunk)

        functions[symbol] = replace(function, body=rewrite(function.body, change))
    return functions


class _Launch:
    def __init__(self, loop: For, strategy: Strategy, sums: list[Var], integers: Integers, program: Program) -> None:
        self.loop, self.strategy, self.integers, self.program = loop, strategy, integers, program
        self.sums = {cell: Var(f"{cell.name}_parts", array_type(cell.type, 1)) for cell in sums}
        self.copies = {a: Var(f"{a.name}_copies", array_type(a.type.dtype, a.type.ndim + 1)) for a in strategy.private}
        self.blocks, self.trips, self.phase = Var("chunks", INT), Var("trips", INT), Var("phase", INT)
        self.inputs: list[Var] = []

    def function(self, aliases: Any) -> Function:
        loop, b, chunk = self.loop, Builder(self.loop.at), Var("chunk", INT)
        block = b.scalar(ops.ADD, b.scalar(ops.MUL, chunk, integer(2)), self.phase) if self.strategy.reach else chunk
        own = {var: var.fresh() for var in (*self.sums, *self.copies)}
        for cell in self.sums:
            b.assign(own[cell], number(0, cell.type))
        for array in self.copies:
            with b.nested() as others:
                b.assign(own[array], self._copy(b, array, b.scalar(ops.SUB, chunk, ONE)))
            b.add(If(b.scalar(ops.EQ, chunk, ZERO), (Assign(own[array], array, b.at),), tuple(others), b.at))
        ends = (self._start(b, k) for k in (block, b.scalar(ops.ADD, block, ONE)))
        start, stop = (b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, end, loop.step)) for end in ends)
        b.add(
            replace(loop, start=start, stop=stop, body=rename(self.strategy.body, own), parallel=False, backwards=False)
        )
        for cell, parts in self.sums.items():
            b.store(parts, [block], own[cell])
        body = self._with_cheap_inputs(b.statements)
        self.inputs = [var for var in free_variables(body) if var is not chunk]
        groups: dict[Var, set[Var]] = {}
        for var in self.inputs:
            groups.setdefault(aliases.find(var), set()).add(var)
        overlaps = tuple(frozenset(group) for group in groups.values() if len(group) > 1)
        return Function((chunk, *self.inputs), tuple(body), (), loop.at, overlaps)

    def _start(self, b: Builder, block: Atom) -> Atom:
        """Blocks that take turns need a least length, so they stay equal."""
        if not self.strategy.reach and (sign := leaning(self.loop, self.integers)):
            return triangle_start(b, block, self.blocks, self.trips, sign)
        return b.apply(ops.CHUNK_START, (block, self.blocks, self.trips), INT)

    def _with_cheap_inputs(self, body: list[Stmt]) -> list[Stmt]:
        """Compute extents again inside the chunk, where LLVM can then see what they are."""
        defined = {var: value for var, value in self.integers.defined.items() if ops.is_op(value, *_CHEAP)}
        cheap = {var: value for var, value in defined.items() if var.type is INT or value.op is ops.GLOBAL}
        return list(with_definitions(body, cheap, self.loop.at))

    def _copy(self, b: Builder, array: Var, k: Atom) -> Atom:
        """A thread's copy, with the shape and layout of the array. The thread zeroes it itself."""
        kind, transposed = array_type(array.type.dtype, array.type.ndim), array.type.layout == "F"
        copy = b.apply(ops.view(("i",)), (self.copies[array], k), kind) if kind.ndim else None
        if copy is None:
            row = b.apply(
                ops.view(("a:b:",)), (self.copies[array], k, b.scalar(ops.ADD, k, ONE)), self.copies[array].type
            )
            self._clear(b, row)
            return b.cast(b.apply(ops.RESHAPE, (row, b.apply(ops.TUPLE, (), None)), kind), array.type)
        self._clear(b, copy)
        copy = b.apply(ops.view((":b:",)), (copy, b.extent(array, kind.ndim - 1 if transposed else 0)), kind)
        return b.apply(ops.TRANSPOSE, (copy,), array.type) if transposed else b.cast(copy, array.type)

    def _clear(self, b: Builder, copy: Var) -> None:
        with b.nested() as body:
            b.apply(ops.CLEAR, (copy,), NONE)
        b.add(If(b.scalar(ops.EQ, self.phase, ZERO) if self.strategy.reach else TRUE, tuple(body), (), b.at))

    def statements(self, function: Symbol) -> list[Stmt]:
        loop, strategy, b = self.loop, self.strategy, Builder(self.loop.at)
        b.assign(self.trips, Apply(ops.TRIPS, (loop.start, loop.stop, loop.step)))
        count = chunk_count(b, loop, self.trips, strategy, self.integers, self.program)
        clashes = [b.apply(ops.pure(runtime.overlap), pair, BOOL) for pair in strategy.must_differ]
        clashes += [b.apply(ops.pure(runtime.repeats_elements), (a,), BOOL) for a in strategy.must_not_repeat]
        for clash in clashes:
            count = b.apply(ops.SELECT, (clash, ONE, count), INT, "chunks")
        b.assign(self.blocks, b.scalar(ops.MUL, count, integer(2)) if strategy.reach else count)
        for parts in self.sums.values():
            b.assign(parts, b.allocate(ops.EMPTY, parts.type, [self.blocks]))
        others = b.scalar(ops.SUB, count, ONE)
        for array, copies in self.copies.items():
            shape = list(b.shape(array)[:: -1 if array.type.layout == "F" else 1])
            if shape:
                padding = b.scalar(ops.FLOORDIV, integer(_CACHE_LINES), b.scalar(ops.MAX, b.product(shape[1:]), ONE))
                shape[0] = b.scalar(ops.ADD, shape[0], padding)
            b.assign(copies, b.allocate(ops.EMPTY, copies.type, [others, *shape]))
        for phase in range(2 if strategy.reach else 1):
            b.assign(self.phase, integer(phase))
            b.add(Call((), function, (count, *self.inputs), b.at, chunks=True))
        with b.loop(self.blocks, "chunk") as k:
            for cell, parts in self.sums.items():
                b.assign(cell, b.scalar(ops.ADD, cell, b.load(parts, [k])))
        for array, copies in self.copies.items():
            self._merge(b, array, copies, count)
        return b.statements

    def _merge(self, b: Builder, array: Var, copies: Var, count: Atom) -> None:
        order = -1 if array.type.layout == "F" else 1
        shape: Sequence[Atom] = b.shape(array)[::order]
        if is_flat_floats(array.type):
            large = b.scalar(ops.LT, integer(_MERGED_BY_THREADS), b.product(shape))
            chunks = b.apply(ops.SELECT, (large, count, ONE), INT, "chunks")
            b.apply(_RUN_CHUNKS, (constant(runtime.add_copies), chunks, chunks, array, copies), NONE)
            return
        with ExitStack() as nest:
            k, *index = (nest.enter_context(b.loop(n)) for n in (b.scalar(ops.SUB, count, ONE), *shape))
            b.store(array, index[::order], b.load(copies, [k, *index]), add=True)
