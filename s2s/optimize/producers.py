"""Moves the loop that fills an array into the one loop that reads it, whatever its body holds.

    for i in range(n):                          for i in range(m):
        y[i] = simulate(x, i)           =>          y = simulate(x, i)
    for i in range(m):                              total += (y - data[i]) ** 2
        total += (y[i] - data[i]) ** 2

The adjoint of each element is then known as soon as the element is, so the reverse sweep need not compute it again.
An array of several axes loses one, and may lose the next in another round.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from s2s.analysis.accumulators import carried
from s2s.analysis.lasting import Lasting
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, number, type_constant
from s2s.ir.nodes import Apply, Assign, Block, Call, For, Function, If, Stmt, Var, While
from s2s.ir.types import INT, array_type, is_float
from s2s.ir.walk import map_blocks, outer_cells, reads, rename, rewrite, walk
from s2s.optimize.contraction import access_part, element_of
from s2s.optimize.work_arrays import size_checks

_LARGEST = 500  # statements in the two loops
_LIGHT = (ops.LOAD, ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.CAST, ops.SELECT)
_SHAPE_CHECKS = (ops.COMMON_EXTENT, ops.CHECK_EXTENT, ops.CHECK_SIZE)


@dataclass(frozen=True)
class _Move:
    producer: For
    reader: For
    arrays: tuple[Assign, ...]  # their allocations
    row: Var  # the first index of every load in the reader


def move_producers(facts: Lasting) -> Function:
    """One round: a loop takes part in one move. The result needs simplifying."""
    return facts.function.with_body(_block(facts.function.body, facts))


def _block(block: Block, facts: Lasting) -> list[Stmt]:
    between: dict[tuple[Any, ...], list[Assign]] = defaultdict(list)
    for allocation, users in facts.temporaries(block).items():
        if len(users) == 2 and allocation.target.type.ndim:
            between[tuple(users)].append(allocation)
    changes: dict[Stmt, list[Stmt]] = {}
    for (producer, reader), arrays in reversed(between.items()):
        if producer in changes or reader in changes or not any(is_float(s.target.type.dtype) for s in arrays):
            continue
        passed = block[block.index(producer) + 1 : block.index(reader)]
        if (move := _plan(producer, reader, arrays, facts)) and _keeps_order(move, passed, facts):
            changes |= {allocation: size_checks(allocation, facts) for allocation in arrays}
            changes[producer], changes[reader] = [], _moved(move, facts)
    within = partial(_block, facts=facts)
    return [new for s in block for new in (changes[s] if s in changes else [map_blocks(s, within)])]


def _plan(producer: Any, reader: Any, arrays: list[Assign], facts: Lasting) -> _Move | None:
    for loop in (producer, reader):
        if not isinstance(loop, For) or (loop.start, loop.step, loop.proceed) != (ZERO, ONE, None):
            return None
        if loop.backwards or loop.index.type is not INT or loop.stop.type is not INT:
            return None
    if _is_light_and_uneven(producer):
        return None
    names, polynomial = {allocation.target for allocation in arrays}, facts.integers.polynomial
    if len(producer.nested) + len(reader.nested) > _LARGEST or outer_cells(producer.body, facts.counts):
        return None
    if any(s.target.type.layout != "C" or polynomial(s.value.args[1]) != polynomial(producer.stop) for s in arrays):
        return None
    rows = _rows(reader, names)
    if _rows(producer, names) != {producer.index} or len(rows) != 1 or _outer_writes(producer, facts) != names:
        return None
    move = _Move(producer, reader, tuple(arrays), rows.pop())
    return move if _stays_in_range(move, facts) and _may_share_a_loop(move, facts) else None


def _is_light_and_uneven(producer: For) -> bool:
    """Such inner loops have little to compute again, and run faster where no reverse waits for each to end."""
    inside = set(producer.assigned)
    loops = (s for s in producer.nested if isinstance(s, (For, While)))
    uneven = [loop for loop in loops if not inside.isdisjoint(reads(loop))]
    steps = (s for loop in uneven for s in loop.nested if isinstance(s, Assign) and is_float(s.target.type))
    return bool(uneven) and all(not isinstance(s.value, Apply) or s.value.op in _LIGHT for s in steps)


def _rows(loop: For, arrays: set[Var]) -> set[Any]:
    """The first index of each use of the arrays, or None for a use that has none."""
    found = set()
    for statement in loop.nested:
        if not arrays.isdisjoint(reads(statement)):
            array, index = element_of(statement)
            found.add(index[0] if array in arrays and not getattr(statement, "atomic", False) else None)
    return found


def _outer_writes(loop: For, facts: Lasting) -> set[Var]:
    inside = set(loop.assigned)
    return {var for var in facts.effects.written(loop.body) if not facts.is_local(var, inside)}


def _same_length(move: _Move, facts: Lasting) -> bool:
    return facts.integers.polynomial(move.producer.stop) == facts.integers.polynomial(move.reader.stop)


def _stays_in_range(move: _Move, facts: Lasting) -> bool:
    """Whether the row is always one that the producer made, and is the reader's counter if the lengths agree."""
    defined, producer, reader = facts.integers.defined, move.producer, move.reader
    if move.row is reader.index:
        names = {allocation.target for allocation in move.arrays}
        return _same_length(move, facts) or any(element_of(statement)[0] in names for statement in reader.body)
    product: Any = defined.get(move.row)  # broadcasting: the counter, times whether the axis is as long as the loop
    test: Any = defined.get(product.args[1]) if ops.is_op(product, ops.MUL) else None
    if not ops.is_op(test, ops.EQ) or product.args[0] is not reader.index:
        return False
    return set(test.args) == {producer.stop, reader.stop} and _broadcasts_to(producer.stop, reader.stop, facts)


def _broadcasts_to(extent: Any, common: Any, facts: Lasting) -> bool:
    value: Any = facts.integers.defined.get(common)
    return ops.is_op(value, ops.COMMON_EXTENT) and any(
        arg == extent or _broadcasts_to(extent, arg, facts) for arg in value.args
    )


def _may_share_a_loop(move: _Move, facts: Lasting) -> bool:
    """The loop must be as fit to replay as the producer was, and as fit for threads as either."""
    producer, reader = move.producer, move.reader
    written, names = _outer_writes(reader, facts), [allocation.target for allocation in move.arrays]
    if not written.isdisjoint(names) or not all(facts.can_replay(loop, names) for loop in (producer, reader)):
        return False
    if any(facts.effects.of(s).external for s in (*producer.nested, *reader.nested)):
        return False
    alike = producer.parallel == reader.parallel and _same_length(move, facts)
    if not alike and _failures([reader], facts) - {ops.NONZERO}:  # a check may be what keeps the row in range
        return False
    if producer.parallel == reader.parallel:
        return producer.parallel or not any(getattr(s, "parallel", False) for s in reader.nested)
    serial = reader if producer.parallel else producer
    if any(isinstance(s, Call) or getattr(s, "parallel", False) for s in serial.nested):
        return False
    return reader.parallel or (
        not written and all(kind and kind.is_sum for kind in carried(reader, facts.counts).values())
    )


def _failures(block: Iterable[Stmt], facts: Lasting) -> set[Any]:
    return {getattr(ops.applied(s), "op", None) for s in walk(block) if facts.effects.of(s).raises}


def _keeps_order(move: _Move, passed: Block, facts: Lasting) -> bool:
    """Whether the producer reads the same where it goes, and the user can tell no difference if it raises."""
    effects, find, later = facts.effects, facts.aliases.find, (*passed, move.reader)
    written = set(map(find, effects.written(later)))
    if any(find(var) in written for statement in move.producer.nested for var in effects.of(statement).reads):
        return False
    if not (failures := _failures([move.producer], facts)):
        return True
    if any(effects.of(s).external for s in walk(passed)) or not written.isdisjoint(map(find, facts.function.params)):
        return False
    return (failures | _failures([move.reader], facts) | _failures(passed, facts) - {*_SHAPE_CHECKS}) == {ops.NONZERO}


def _moved(move: _Move, facts: Lasting) -> list[Stmt]:
    producer, reader, b = move.producer, move.reader, Builder(move.producer.at)
    parts: dict[Var, Var] = {}
    with b.nested() as start:
        for made in move.arrays:
            b.at, array = made.at, made.target
            kind = array_type(array.type.dtype, array.type.ndim - 1)
            part = parts[array] = Var(array.name, kind if kind.ndim else kind.dtype, array.temporary)
            rest = (n if facts.integers.never_negative(n) else b.scalar(ops.MAX, n, ZERO) for n in made.value.args[2:])
            b.assign(part, Apply(made.value.op, (type_constant(kind), *rest)) if kind.ndim else number(0, part.type))
    body = (*start, *_on_parts(producer.body, parts))
    if _failures([producer], facts) and not _same_length(move, facts):
        # The reader may leave rows out. All that stays of this loop is what could raise.
        checks = replace(producer, body=body, parallel=False)
        b.add(If(b.scalar(ops.NE, producer.stop, reader.stop), (checks,), (), producer.at))
    row = facts.integers.defined.get(move.row, move.row)
    first = (Assign(producer.index, row, producer.at), *body)
    first = rename(first, {var: var.fresh() for var in (producer.index, *producer.assigned)})
    both = (*first, *_on_parts(reader.body, parts))
    return [*b.statements, replace(reader, body=both, at=producer.at, parallel=producer.parallel or reader.parallel)]


def _on_parts(block: Block, parts: dict[Var, Var]) -> Block:
    def change(statement: Any) -> list[Stmt] | None:
        array, index = element_of(statement)
        if array not in parts:
            return None
        b = Builder(statement.at)
        access_part(b, statement, parts[array], index[1:])
        return b.statements

    return rewrite(block, change)
