"""What the forward sweep saves, and how many bytes that comes to.

    saved_x = empty(n)    =>    log[0] += 8 * n
    push(tape, y)         =>    log[2] += 8

All that the log does not rest on is then dropped, so a count usually takes far less than a call.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from s2s import runtime
from s2s.analysis.effects import Effect, Effects
from s2s.api.derivation import Derivation
from s2s.errors import Span
from s2s.ir import ops
from s2s.ir.builder import Builder, integer
from s2s.ir.nodes import Call, For, Function, Program, Raise, Stmt, Store, Symbol, Var, While
from s2s.ir.types import is_array, is_number, is_numeric_array, size_in_bytes
from s2s.ir.walk import assignments, definitions, map_blocks, reachable, targets, walk
from s2s.optimize.dead_code import needed
from s2s.optimize.inline import inline
from s2s.optimize.signatures import prune_signatures
from s2s.optimize.simplify import simplify
from s2s.tools import probes
from s2s.tools.explain.notes import Note, described, is_users
from s2s.tools.probes import LOG
from s2s.tools.text import in_bytes, listed

_HEADER = 80  # about what a reference to an array takes on a tape


@dataclass(frozen=True, eq=False)
class Saved:
    statement: Stmt  # allocates its array, or pushes it
    holder: Var
    span: Span | None
    what: str
    reason: str
    each: int  # bytes
    arrays: tuple[Var, ...] = ()  # one whose size multiplies them, and which the statement has made or keeps alive


def _is_holder(var: Any) -> bool:
    if not isinstance(var, Var):
        return False
    return var.type is runtime.TAPE or (is_array(var.type) and (var.name.startswith("saved_") or _is_copy(var)))


def _is_copy(array: Var) -> bool:
    """See `optimize.snapshots`."""
    return array.temporary and array.name.endswith("_copy")


def _saves(function: Function, called_at: Span | None) -> Iterator[Saved]:
    defined, statements = definitions(function.body), list(walk(function.body))
    stores = {s.array.name: s for s in reversed(statements) if isinstance(s, Store) and s.at.note}
    results = {var for s in statements if isinstance(s, Call) for var in s.targets}
    for statement, applied in ((s, ops.applied(s)) for s in statements):
        if ops.is_op(applied, ops.EMPTY, ops.ZEROS) and _is_holder(holder := targets(statement)[0]):
            own = (s for s in statements if isinstance(s, Store) and s.array is holder)
            store = next(own, None) or stores.get(holder.name)
            if _is_copy(holder) and ops.is_op(applied, ops.ZEROS):  # the shadow of a copy
                continue
            if _is_copy(holder):
                what, size = f"a copy of `{holder.name.removesuffix('_copy')}`", size_in_bytes(holder.type.dtype)
                reason = "this loop reads it many times, and it is overwritten later"
                yield Saved(statement, holder, statement.at.span or called_at, what, reason, size, (holder,))
            elif store is not None and is_numeric_array(holder.type):
                at, size = store.at if store.at.note else statement.at, size_in_bytes(holder.type.dtype)
                what = described(store.value, defined, at.span)
                yield Saved(statement, holder, at.span or called_at, what, at.note, size, (holder,))
        elif applied is not None and applied.op is ops.PUSH and not _is_holder(value := applied.args[2]):
            span, what, kind = statement.at.span or called_at, described(value, defined, statement.at.span), value.type
            if is_numeric_array(kind) and (value in results or ops.is_op(defined.get(value), ops.EMPTY, ops.ZEROS)):
                what = f"the array `{value.name}`" if is_users(value, statement.at.span) else "a temporary array"
                yield Saved(
                    statement, applied.args[0], span, what, statement.at.note, size_in_bytes(kind.dtype), (value,)
                )
            else:
                what, size = (what, size_in_bytes(kind)) if is_number(kind) else (f"which array {what} is", _HEADER)
                yield Saved(statement, applied.args[0], span, what, statement.at.note, size)


class Saves:
    def __init__(self, program: Program, root: Symbol) -> None:
        self.program, self.root = reachable(program, [root]), root
        lines, self.effects = probes.callers(self.program, root), Effects(self.program)
        self.own = {symbol: list(_saves(function, lines[symbol])) for symbol, function in self.program.items()}
        self.slots = {saved: 2 * k for k, saved in enumerate(s for own in self.own.values() for s in own)}
        self.renewed = {loop: found for symbol in self.program for loop, found in self._renewed(symbol)}

    def _renewed(self, symbol: Symbol) -> Iterator[tuple[Stmt, list[Saved]]]:
        """Each loop, with the saves in it that last for one iteration only."""
        function = self.program[symbol]
        aliases = self.effects.apart(function)
        for loop in (s for s in walk(function.body) if isinstance(s, (For, While))):
            inside, statements = assignments(loop.body), set(walk(loop.body))

            def is_local(holder: Var, inside: Any = inside) -> bool:
                return all(var in inside for var in aliases.members[aliases.find(holder)] if _is_holder(var))

            found = [saved for saved in self.own[symbol] if saved.statement in statements and is_local(saved.holder)]
            for call in (s for s in walk(loop.body) if isinstance(s, Call)):
                if all(map(is_local, filter(_is_holder, call.targets))):
                    found += [
                        saved for callee in reachable(self.program, [call.function]) for saved in self.own[callee]
                    ]
            if found:
                yield loop, list(dict.fromkeys(found))

    def peaks(self, derivation: Derivation, args: Sequence[Any]) -> dict[Saved, int]:
        """The most bytes that each holds at once."""
        if not self.slots:
            return {}
        by_statement = {saved.statement: saved for saved in self.slots}
        marked = {s: replace(f, body=self._with_resets(f.body)) for s, f in self.program.items()}
        program = probes.with_log(marked, lambda s: self._count(by_statement[s]) if s in by_statement else None)
        log = probes.run(_sliced(program, self.root), self.root, derivation, args, 2 * len(self.slots))
        return {saved: log[slot + 1] for saved, slot in self.slots.items()}

    def _with_resets(self, block: Any) -> Any:
        out: list[Stmt] = []
        for statement in block:
            before, start = Builder(), Builder()
            for saved in self.renewed.get(statement, ()):
                place = [integer(self.slots[saved])]
                start.store(LOG, place, before.load(LOG, place))
            out += before.statements
            out.append(map_blocks(statement, lambda inner, s=start: (*s.statements, *self._with_resets(inner))))  # type: ignore[misc]
        return tuple(out)

    def _count(self, saved: Saved) -> list[Stmt]:
        b, applied = Builder(), ops.applied(saved.statement)
        live, peak = [integer(self.slots[saved])], [integer(self.slots[saved] + 1)]
        allocated = applied is not None and applied.op is not ops.PUSH
        extents = applied.args[1:] if allocated else [n for array in saved.arrays for n in b.shape(array)]  # type: ignore[union-attr]
        b.store(LOG, live, b.product([integer(saved.each), *extents]), add=True)
        b.store(LOG, peak, b.scalar(ops.MAX, b.load(LOG, peak), b.load(LOG, live)))
        return b.statements

    def notes(self, peaks: dict[Saved, int] | None) -> list[Note]:
        brief = {saved for found in self.renewed.values() for saved in found}
        groups: dict[Any, list[Saved]] = defaultdict(list)
        for saved in self.slots:
            groups[saved.span, saved.reason, saved in brief].append(saved)
        notes = []
        for (span, reason, is_brief), group in groups.items():
            whats = listed(_counted(*pair) for pair in Counter(saved.what for saved in group).items())
            if peaks is not None:
                size = in_bytes(sum(peaks[saved] for saved in group))
            else:
                each = in_bytes(sum(saved.each for saved in group))
                whole = group[0].arrays and ops.is_op(ops.applied(group[0].statement), ops.PUSH)
                size = f"{each} {'an element' if whole else 'each time'}"
            lasting = ", reused by each iteration of an outer loop" * is_brief
            notes.append(Note(span, "saved", f"{whats}: {size}{lasting}{f', because {reason}' * bool(reason)}"))
        return notes


def _counted(what: str, count: int) -> str:
    return what if count == 1 else f"{what} ({count} of them)"


def _sliced(program: dict[Symbol, Function], root: Symbol) -> dict[Symbol, Function]:
    """Only what the log rests on, and the checks that keep that within its arrays."""
    program = simplify(inline(simplify({**program, root: replace(program[root], results=())}), root))
    effects, function = Effects(program), program[root]

    def essential(statement: Stmt, effect: Effect) -> bool:
        checks = isinstance(statement, Raise) or ops.is_op(ops.applied(statement), ops.COMMON_EXTENT, ops.CHECK_EXTENT)
        return checks or LOG in effect.writes

    body = needed(function.body, (), effects.of, essential, effects.aliases(function).find)
    return prune_signatures(simplify(reachable({**program, root: replace(function, body=body)}, [root])), [root])
