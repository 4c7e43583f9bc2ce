"""Gives the `exp`, `log` and their like of a scalar loop a loop of their own, which can run as lanes.

    for i in range(n):                      for strip in range(0, n, 32):
        h = a + b * h               =>          for i in range(strip, end): h = a + b * h; tile[i - strip] = h
        total += log(h)                         for i in range(strip, end): total += log(tile[i - strip])

What they need from a recurrence or an inner loop comes before, and what needs them in turn comes after.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from itertools import pairwise

from s2s.analysis.accumulators import carried
from s2s.analysis.activity import closure
from s2s.analysis.interleaving import Interleaving
from s2s.backends.cpu.lanes import Lanes
from s2s.backends.cpu.lanes.variation import access, trips
from s2s.backends.cpu.splitting import LEFT_OVER
from s2s.backends.cpu.sums import Sums
from s2s.ir import ops
from s2s.ir.builder import ONE, Builder, integer
from s2s.ir.nodes import Assign, Atom, Block, Call, For, Function, Stmt, Var, While
from s2s.ir.types import INT, array_type
from s2s.ir.walk import assignments, free_variables, map_blocks, outermost_loops, reads, walk
from s2s.runtime.vector_type import fits_a_lane

_STRIP = 32
_IN_THE_CACHE = 1 << 13  # elements
_MOST_TILES = 6
_LARGEST = 250  # statements in a loop


def set_elementary_apart(choice: Lanes) -> Function:
    """The function whose lanes have been chosen, changed in loops that have none. It must be put in normal form."""

    def block(statements: Block) -> list[Stmt]:
        out: list[Stmt] = []
        for s in statements:
            if isinstance(s, For) and s.index in choice.chosen:
                out.append(s)
            else:
                out += (isinstance(s, For) and _may_gain(s, choice) and _split(s, choice)) or [map_blocks(s, block)]
        return out

    function = choice.facts.function
    return function if function.boundscheck else function.with_body(block(function.body))


def _may_gain(loop: For, choice: Lanes) -> bool:
    """A loop with inner ones must be over samples: in a time step those would dwarf one call."""
    plain = loop.step == ONE and loop.proceed is None and loop.start.type is loop.stop.type is INT
    if not plain or loop.label is LEFT_OVER or trips(loop) < _STRIP or len(loop.nested) > _LARGEST:
        return False
    if not any(map(choice.elementary.can_inline, loop.nested)):
        return False
    inner = outermost_loops(loop.body)
    return not inner or (not any(outermost_loops(s.body) for s in inner) and choice.facts.is_free(loop))


def _may_run_ahead(loop: For, facts: Interleaving) -> bool:
    """Whether nothing would show that some iterations had begun when an earlier one raised."""
    if any(facts.effects.of(s).external for s in loop.nested) or facts.failures(loop.body) - {ops.NONZERO}:
        return False
    outside = set(map(facts.aliases.find, facts.function.params))
    shown = (
        facts.aliases.find(v) in outside for s in loop.nested if not s.at.derived for v in facts.effects.of(s).writes
    )
    return not (facts.failures(loop.body) and any(shown))


class _Graph:
    """What each statement of a loop's body needs and feeds. Those that share a cell or written memory do both."""

    def __init__(self, loop: For, facts: Interleaving, sums: Sums) -> None:
        self.needs: dict[Stmt, list[Stmt]] = defaultdict(list)
        self.feeds: dict[Stmt, list[Stmt]] = defaultdict(list)
        self.scalar: set[Stmt] = set()  # those that would keep a loop from running as lanes
        self.repeatable: set[Stmt] = set()  # those that may run again in each loop that needs them
        written = set(map(facts.aliases.find, facts.effects.written(loop.body)))
        kinds = carried(loop, facts.counts).items()
        ordered = {cell for cell, k in kinds if not (k and k.is_sum and all(map(sums.may_reorder, k.steps)))}
        maker: dict[Var, Stmt] = {}
        sharing: dict[Hashable, list[Stmt]] = defaultdict(list)
        for statement in loop.body:
            inside, made = list(walk([statement])), assignments([statement])
            used, effects = [var for s in inside for var in reads(s)], list(map(facts.effects.of, inside))
            memory = written.intersection(facts.aliases.find(v) for e in effects for v in (*e.reads, *e.writes))
            cells = {var for var in (*used, *made) if facts.counts[var] > 1}
            for shared in (*cells, *((root,) for root in memory)):
                sharing[shared].append(statement)
            for var in maker.keys() & used:
                self._link(maker[var], statement)
            maker |= dict.fromkeys(made, statement)
            if memory or cells & ordered or any(map(_is_scalar, inside)):
                self.scalar.add(statement)
            elif isinstance(statement, Assign) and not cells and not effects[0].raises:
                self.repeatable.add(statement)
        for first, second in (pair for group in sharing.values() for pair in pairwise(group)):
            self._link(first, second)
            self._link(second, first)

    def _link(self, source: Stmt, user: Stmt) -> None:
        self.feeds[source].append(user)
        self.needs[user].append(source)

    def is_in_a_recurrence(self, statement: Stmt) -> bool:
        return bool(self.scalar & closure([statement], self.feeds) & closure([statement], self.needs))


def _is_scalar(statement: Stmt) -> bool:
    applied = ops.applied(statement)
    if applied is None:
        return isinstance(statement, (For, While, Call))
    return applied.op in ops.ALLOCATIONS or applied.op.aliases or (applied.op.reads and applied.op is not ops.LOAD)


def _split(loop: For, choice: Lanes) -> list[Stmt] | None:
    if not _may_run_ahead(loop, choice.facts):
        return None
    graph = _Graph(loop, choice.facts, choice.sums)
    calls = [s for s in loop.body if any(map(choice.elementary.can_inline, walk([s])))]
    varying = closure((s for s in loop.body if loop.index in free_variables([s]) or s in graph.scalar), graph.feeds)
    onwards = closure((s for s in calls if s in varying and not graph.is_in_a_recurrence(s)), graph.feeds)
    last = closure(onwards & graph.scalar, graph.feeds)
    middle, rest = onwards - last, set(loop.body) - onwards
    first = rest & closure(rest - graph.repeatable, graph.feeds)
    repeated = {s: [t for t in graph.needs[s] if t in rest and t not in first] for s in loop.body}
    if first.isdisjoint(closure(middle, graph.needs)):
        first, last = set(), first | last
    parts = [closure(part, repeated) for part in (first, middle, last) if part]
    bodies = [[s for s in loop.body if s in part] for part in parts]
    if not middle or len(parts) < 2:
        return None
    checked = [k for k, body in enumerate(bodies) if choice.facts.failures(body)]
    ahead = (s for body in bodies[: max(checked, default=0)] for s in walk(body))
    return _in_strips(loop, bodies) if all(_is_predictable(s, loop, choice.facts) for s in ahead) else None


def _is_predictable(statement: Stmt, loop: For, facts: Interleaving) -> bool:
    """Whether it may run before an earlier check: no data can send it out of bounds, or round and round."""
    atoms = reads(statement) if isinstance(statement, For) else (access(statement) or (None, ()))[1]
    used = (var for atom in atoms for term in facts.integers.polynomial(atom) for var in term)
    counted = all(var in facts.integers.loops or var not in loop.assigned for var in used)
    return counted and not isinstance(statement, (While, Call))


def _in_strips(loop: For, bodies: list[list[Stmt]]) -> list[Stmt] | None:
    """A value that one body takes from an earlier one passes through a tile."""
    made = [assignments(body) for body in bodies]
    taken = [[v for v in free_variables(body) if any(v in own for own in made[:k])] for k, body in enumerate(bodies)]
    passed = list(dict.fromkeys(var for wanted in taken for var in wanted))
    if len(passed) > _MOST_TILES or not all(fits_a_lane(var.type) for var in passed):
        return None
    b, strip = Builder(loop.at), Var("strip", INT)
    tiles = {
        v: b.allocate(ops.EMPTY, array_type(v.type, 1), [integer(_STRIP)], f"{v.name or 'value'}_tile") for v in passed
    }
    length = _strip_length(b, loop, bodies)
    with b.nested() as whole:
        end = b.scalar(ops.ADD, strip, b.scalar(ops.MIN, b.scalar(ops.SUB, loop.stop, strip), length), name="end")
        for body, own, wanted in zip(bodies, made, taken, strict=True):
            with b.nested() as inner:
                place = b.scalar(ops.SUB, loop.index, strip)
                for var in wanted:
                    b.assign(var, b.load(tiles[var], [place]))
                b.statements += body
                for var in (var for var in passed if var in own):
                    b.store(tiles[var], [place], var)
            b.add(replace(loop, start=strip, stop=end, body=tuple(inner), label=None))
    b.add(For(strip, loop.start, loop.stop, length, tuple(whole), loop.at, backwards=loop.backwards))
    return b.statements


def _strip_length(b: Builder, loop: For, bodies: list[list[Stmt]]) -> Atom:
    """Shorter where the last loop goes through long rows again, which should then still be in the cache."""
    first, last = (outermost_loops(tuple(body)) for body in (bodies[0], bodies[-1]))
    steady = [s for s in first if isinstance(s, For) and {loop.index, *loop.assigned}.isdisjoint(reads(s))]
    if not steady or not last or steady[0].step != ONE:
        return integer(_STRIP)
    fitting = b.scalar(ops.FLOORDIV, integer(_IN_THE_CACHE), b.scalar(ops.MAX, b.trips(steady[0]), ONE))
    return b.scalar(ops.MAX, b.scalar(ops.MIN, fitting, integer(_STRIP)), ONE, name="length")
