"""The adjoint of blocks, branches and loops.

Code is differentiated in one of two ways. *Split* code has a forward part and a reverse part that run apart, so the
reverse must recover the values that it needs. *Joint* code has its reverse right behind it, where they are still at
hand. A loop is split, unless its iterations can be replayed as joint code, or its adjoints are known before it starts,
so that the two sweeps fuse into one loop:

    for i in range(n):                    for i in range(n):
        total += f(x[i])          =>          total += f(x[i])
    return total                              d_x[i] += df(x[i])
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from s2s.differentiate import copies
from s2s.differentiate.recover import Plan, Recovery, bytes_of, slice_for, without_check
from s2s.differentiate.replay import Ghost
from s2s.differentiate.rescaling import rescaled, worth_rescaling
from s2s.differentiate.seeds import early_seeds, sums_of
from s2s.differentiate.statements import Weaver, Woven
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, number
from s2s.ir.nodes import Apply, Assign, Block, Call, For, If, Joint, Loop, Save, Site, Stmt, Store, Var, While
from s2s.ir.types import BOOL, INT, is_array, is_float, is_number
from s2s.ir.walk import COMPOUND, assignments, blocks, free_variables, outer_cells, reads, rename, targets, walk

Haunt = Callable[[Iterable[Stmt]], Block]
_MOST_STEPS = 6  # operations that cost about as much as a value on a tape
_MOST_TERMS = 16  # each looks through all that follows it


class Sweeps:
    def __init__(
        self, weaver: Weaver, save_all: bool, unreplayed: Collection[Stmt] = (), may_copy: bool = False
    ) -> None:
        self.unreplayed, self.may_copy = unreplayed, may_copy and not save_all
        self.weaver, self.facts, self.save_all = weaver, weaver.facts, save_all
        self.recovery = Recovery(weaver, save_all)
        self.may_rescale = False  # only for a whole gradient, whose caller heeds the flag
        self.rejected: Var | None = None  # the flag of `rescaling`, once a sum is rescaled
        self._done: dict[tuple[Stmt, bool], Woven] = {}
        self._homes = _homes(self.facts.function.body)

    def woven(self, block: Block, seeds: Sequence[Stmt] = (), in_cache: Collection[Stmt] = ()) -> Woven:
        """The two parts of a block, before anything is recovered."""
        parts = [self._split(statement, statement in in_cache) for statement in block]
        reverse = (statement for part in reversed(parts) for statement in part.reverse)
        return Woven(tuple(s for part in parts for s in part.forward), (*self._declare(block), *seeds, *reverse))

    def loops(self) -> list[tuple[Loop, Woven]]:
        """Each loop that has a reverse, as split code."""
        return [(s, woven) for (s, _), woven in self._done.items() if isinstance(s, (For, While)) and woven.reverse]

    def recovered(self, woven: Woven) -> Woven:
        return self.recovery.apply(woven, self.recovery.plan(woven, in_cache=False))

    def joint(
        self, block: Block, seeds: Sequence[Stmt] = (), haunt: Haunt = tuple, in_loop: bool = False
    ) -> list[Stmt]:
        """A block followed by its reverse. `haunt` is applied to all forward code."""
        parts = [self._split(statement, in_loop) for statement in block]
        start = [*self._declare(block), *seeds]
        last = max((k for k, s in enumerate(block) if isinstance(s, COMPOUND) and parts[k].reverse), default=None)
        ahead = None if last is None or self.save_all else self._ahead_of(block[last:], parts[last + 1 :], start)
        end = None if ahead is None else last
        early = {} if self.save_all else self._early(block, parts, start, end, haunt, in_loop)
        head = self._declare(block) if early else []
        start = start[len(head) :]
        forward = [early[k] if k in early else haunt(part.forward) for k, part in enumerate(parts[:end])]
        parts = [Woven(part.forward) if k in early else part for k, part in enumerate(parts)]
        if last is None or ahead is None:
            return [*head, *chain(*forward), *start, *_reverse(parts)]
        fused, after = self._fused(block[last], haunt, in_loop), parts[last + 1 :]
        return [
            *head,
            *chain(*forward),
            *haunt(ahead),
            *start,
            *_reverse(after),
            fused,
            *haunt(_forward(after)),
            *_reverse(parts[:last]),
        ]

    def _early(
        self, block: Block, parts: Sequence[Woven], start: list[Stmt], end: int | None, haunt: Haunt, in_loop: bool
    ) -> dict[int, Sequence[Stmt]]:
        """By position, the loops before `end` that can fuse with their reverses where they stand, and how they do."""
        facts, found = self.facts, dict[int, Sequence[Stmt]]()
        loops = [(k, s) for k, s in enumerate(block[:end]) if isinstance(s, (For, While)) and parts[k].reverse]
        for k, loop in loops[-_MOST_TERMS:]:
            context = block[k:], parts[k + 1 :], start, self.recovery
            if seeds := early_seeds(*context):
                fused = self._fused(loop, haunt, in_loop)
                found[k] = (*haunt(seeds[0]), *seeds[1], fused, *_zeroed(sums_of(loop, facts)))
            elif self.may_rescale and block is facts.function.body and not found:
                if (wholes := worth_rescaling(loop, facts)) and (seeds := early_seeds(*context, finished=True)):
                    (factor,), self.rejected = sums_of(loop, facts), Var("rejected", BOOL)
                    one = Assign(factor, number(1, factor.type), Site(loop.at.span, derived=True))
                    scaling = rescaled(wholes, factor, self.rejected, loop, facts)
                    fused = self._fused(loop, haunt, in_loop)
                    found[k] = (one, fused, *seeds[0], *seeds[1], *scaling, *_zeroed([factor]))
        return found

    def _fused(self, node: Any, haunt: Haunt, in_loop: bool) -> Stmt:
        in_loop = in_loop or not isinstance(node, If)
        inner = [(Joint(tuple(self.joint(block, (), haunt, in_loop)), node.at),) for block in blocks(node)]
        return If(node.test, inner[0], inner[1], node.at) if isinstance(node, If) else replace(node, body=inner[0])

    def _ahead_of(self, tail: Block, after: Sequence[Woven], start: list[Stmt]) -> list[Stmt] | None:
        """What must run early for the reverse of `tail[1:]` to come before `tail[0]`. None if it cannot."""
        facts, forward = self.facts, _forward(after)
        if not isinstance(tail[0], If) and not facts.independent(tail[0]):  # type: ignore[arg-type]
            return None
        reverse = [*start, *_reverse(after)]
        early = slice_for(free_variables(reverse), forward)
        changed = set(map(facts.aliases.find, facts.effects.written(tail)))
        for statement in early:
            applied = ops.applied(statement)
            allocates = applied is not None and applied.op in ops.ALLOCATIONS
            stale = (
                any(facts.aliases.find(var) in changed for var in facts.effects.of(statement).reads)
                if applied
                else False
            )
            if not self.recovery.repeatable(statement) or allocates or stale:
                return None
        # An early load would skip the checks that guard it.
        checks = any(isinstance(s, (*COMPOUND, Call)) for s in forward)
        guarded = checks and any(is_array(var.type) for s in (*early, *reverse) for var in reads(s))
        return None if guarded else [without_check(statement) for statement in early]

    def _declare(self, block: Block) -> list[Stmt]:
        facts = self.facts
        own = [var for var in self._homes[id(block)] if is_float(var.type) and facts.active(var)] if block else []
        return _zeroed(map(facts.d, own))

    def _split(self, statement: Stmt, in_cache: bool = False) -> Woven:
        key = statement, in_cache and isinstance(statement, For)
        if key not in self._done:
            if isinstance(statement, If):
                self._done[key] = self._branch(statement)
            elif isinstance(statement, (For, While)):
                woven = self._loop(statement, key[1])
                self._done[key] = (self.may_copy and not key[1] and self._from_copies(statement, woven)) or woven
            else:
                self._done[key] = self.weaver.weave(statement)
        return self._done[key]

    def _branch(self, node: If) -> Woven:
        then, orelse = (self.recovered(self.woven(block)) for block in (node.then, node.orelse))
        forward = If(node.test, then.forward, orelse.forward, node.at)
        reverse = If(node.test, then.reverse, orelse.reverse, Site(node.at.span, derived=True))
        return Woven((forward,), (reverse,) if then.reverse or orelse.reverse else ())

    def _loop(self, loop: Loop, in_cache: bool) -> Woven:
        body = self.woven(loop.body)
        if not body.reverse:
            return Woven((replace(loop, body=body.forward),))
        plan = self._with_invariants_again(loop, body, self.recovery.plan(body, in_cache))
        nested = any(isinstance(statement, Save) for statement in walk(body.forward))
        worth_trying = not self.save_all and loop not in self.unreplayed and (nested or (plan.saved and not in_cache))
        replayed = self._replayed(loop, None if nested else plan.bytes) if worth_trying else None
        if in_cache and not replayed and (rows := [s for s in loop.body if self._fills_a_row(s, loop)]):
            body = self.woven(loop.body, in_cache=rows)
            plan = self._with_invariants_again(loop, body, self.recovery.plan(body, in_cache))
        body = replayed or self.recovery.apply(body, plan)
        if not self.save_all and loop not in self.unreplayed and (restarted := self._restarted(loop, body)):
            return restarted

        b, r, label = Builder(loop.at), Builder(Site(loop.at.span, derived=True)), object()
        if loop.proceed is None:
            assert isinstance(loop, For)
            b.add(replace(loop, body=body.forward, label=label))
            shape = loop
        else:
            count = b.assign(Var("trips", INT), ZERO)
            self.facts.cells.add(count)
            b.add(replace(loop, body=(*body.forward, Assign(count, Apply(ops.ADD, (count, ONE)), loop.at))))
            trips = Var("trips", INT)
            b.add(Assign(trips, count, Site(loop.at.span, note="the loop's length depends on data")))
            shape = For(Var("_", INT), ZERO, trips, ONE, (), loop.at)
            if isinstance(loop, For):
                shape = replace(
                    loop, stop=r.scalar(ops.ADD, loop.start, r.scalar(ops.MUL, trips, loop.step)), proceed=None
                )
        r.add(replace(shape, body=body.reverse, at=r.at, label=label, backwards=not self.facts.independent(loop)))
        return Woven(tuple(b.statements), tuple(r.statements))

    def _fills_a_row(self, inner: Stmt, outer: Loop) -> bool:
        """A recurrence cannot run as vectors, so its costly results are worth a few more tables like its own."""
        if not isinstance(inner, For) or not isinstance(outer, For) or self.facts.independent(inner):
            return False
        polynomial = self.facts.integers.polynomial
        stores = (s for s in inner.body if isinstance(s, Store))
        moved_by = ({var for atom in s.index for term in polynomial(atom) for var in term} for s in stores)
        return any({inner.index, outer.index} <= counters for counters in moved_by)

    def _with_invariants_again(self, loop: Loop, body: Woven, plan: Plan) -> Plan:
        """However costly, what is the same in every iteration is computed once for the reverse loop."""
        varying, steady = {*targets(loop), *assignments(body.forward)}, set[Var]()
        for statement in body.forward if plan.saved and not self.save_all else ():
            if self.recovery.repeatable(statement) and varying.isdisjoint(reads(statement)):
                steady.update(targets(statement))
                varying.difference_update(targets(statement))
        return Plan(plan.saved - steady, plan.recomputed | steady) if plan.saved & steady else plan

    def _from_copies(self, loop: Loop, without: Woven) -> Woven | None:
        if not (isinstance(loop, For) and any(isinstance(statement, Save) for statement in walk(without.forward))):
            return None
        if not copies.may_gain(without, loads := copies.copyable(loop, self.facts)):
            return None
        done, self._done = self._done, {}  # what is woven now holds only with the copies
        with self.facts.overwrites.sparing(load for own in loads.values() for load in own):
            woven = self._loop(loop, False)
        self._done = done
        return copies.with_copies(loop, without, woven, loads, self.facts)

    def _restarted(self, loop: Loop, without: Woven) -> Woven | None:
        """Where inactive scalars are all that order the iterations, the reverse can step them on again, unsaved."""
        facts = self.facts
        cells = [cell for cell in outer_cells(loop.body, facts.counts) if cell not in facts.activity]
        if not cells or not all(is_number(cell.type) for cell in cells) or getattr(loop, "parallel", False):
            return None
        if not any(isinstance(statement, Save) for statement in without.forward) or not facts.independent(loop):
            return None
        ghost, at = Ghost(loop, self.weaver, cells), Site(loop.at.span, derived=True)
        found = ghost.finish((replace(self._fused(loop, ghost, True), at=at),)) if ghost.possible() else None
        if found is None or found[1] or _arithmetic(found[0]) > _arithmetic(without.reverse) + _MOST_STEPS:
            return None
        own = {cell: cell.fresh() for cell in cells}
        start = (Assign(own[cell], facts.first_values[cell], at) for cell in cells)
        return Woven((loop,), (*start, *rename(found[0], own)))

    def _replayed(self, loop: Loop, limit: int | None) -> Woven | None:
        ghost = Ghost(loop, self.weaver)
        found = ghost.finish(tuple(self.joint(loop.body, (), ghost, in_loop=True))) if ghost.possible() else None
        if found is None or (limit is not None and bytes_of(found[1]) >= limit):
            return None
        forward, restores = list[Stmt](), list[Stmt]()
        for statement in loop.body:
            forward.append(statement)
            for var in (var for var in targets(statement) if var in found[1]):
                save, restore = self.recovery.keep(statement, var)
                forward.append(save)
                restores.insert(0, restore)
        return Woven(tuple(forward), (*restores, Joint(found[0], loop.at)))


def _arithmetic(block: Block) -> int:
    return sum(isinstance(s, Assign) and isinstance(s.value, Apply) and is_float(s.target.type) for s in walk(block))


def _zeroed(adjoints: Iterable[Var]) -> list[Stmt]:
    return [Assign(var, number(0, var.type), Site(None, derived=True)) for var in adjoints]


def _forward(parts: Sequence[Woven]) -> list[Stmt]:
    return [statement for part in parts for statement in part.forward]


def _reverse(parts: Sequence[Woven]) -> list[Stmt]:
    return [statement for part in reversed(parts) for statement in part.reverse]


def _homes(body: Block) -> dict[int, list[Var]]:
    """By the identity of each block, the variables whose adjoints live for just that block."""
    homes: dict[int, list[Var]] = defaultdict(list)
    owner: dict[Var, Block] = {}
    _note_owners(body, owner)
    for var, block in owner.items():
        homes[id(block)].append(var)
    return homes


def _note_owners(block: Block, owner: dict[Var, Block]) -> None:
    for statement in block:
        for var in targets(statement):
            owner.setdefault(var, block)
        for inner in blocks(statement):
            _note_owners(inner, owner)
        if isinstance(statement, If):  # what both branches assign belongs to the block round them
            then, orelse = ({s.target for s in side if isinstance(s, Assign)} for side in statement.blocks)
            owner.update(dict.fromkeys(then & orelse, block))
