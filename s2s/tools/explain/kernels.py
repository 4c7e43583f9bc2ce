"""`explain` for a kernel, whose threads save into arrays over the grid and update shadows that others see."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from s2s.backends import cuda
from s2s.compiler.pipeline import Mode, compiling
from s2s.differentiate.kernel_adjoint import KernelPair
from s2s.ir import kernels, ops
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Store, Symbol
from s2s.ir.types import size_in_bytes
from s2s.ir.walk import definitions, walk
from s2s.tools import probes
from s2s.tools.explain import reverse, summary, threads
from s2s.tools.explain.activity import Flows
from s2s.tools.explain.explanation import Explanation, explained
from s2s.tools.explain.notes import Note, described
from s2s.tools.kernels import Typed, python_of
from s2s.tools.text import in_bytes

_PLAIN = "a plain write, because no other thread touches that element"
_BY_BLOCK = "summed within the block and then added once, because every thread adds to the same element"
_ATOMIC = "an atomic update, because several threads may reach one element"


def kernel_explanation(typed: Typed, argnums: Any) -> Explanation:
    f, on_gpu, launch = python_of(typed.launch), typed.on_gpu, typed.configuration
    stages, name = probes.Stages(), f.__name__
    derivation = typed.derive(argnums, Mode(watch=stages))
    kernel, pair, root = derivation.kernel, derivation.pair, Symbol(name)
    assert pair is not None
    names = [typed.names[k] for k in derivation.arguments]
    with compiling():
        flows = Flows({root: kernel.function}, root)
        given = list(zip(map(kernel.function.params.index, kernel.given), typed.owners, strict=True))
        owned = {typed.names[k]: [j for j, owner in given if owner == k] for k in derivation.arguments}
        inputs = [k for own in owned.values() for k in own]
        active, notes = flows.active_lines(inputs, flows.outputs(inputs, False))
        remarks, ends = summary.dependence(owned, flows, False)
        program = {root: pair.reverse.function}
        notes += [*ends, *reverse.recomputed(flows.program, program), *reverse.loops(program)]
        count = None if launch is None else math.prod(launch.extents or (*launch.blocks, *launch.threads))
        notes += _saves(pair, count)
        on_threads = stages.seen["parallel"][0] if "parallel" in stages.seen else {}
        notes += _updates(cuda.schedule(pair.reverse, True)) if on_gpu else threads.parallel_writes(on_threads)
    each = sum(size_in_bytes(array.type.dtype) for array, _ in pair.saved)
    known = not pair.saved or (count is not None and pair.count is None)
    total = each * (count or 0) if known else None
    saving = (
        summary.saving(total)
        if known
        else f"Each thread saves {in_bytes(each)}{', or more in loops' * bool(pair.count)}."
    )
    lines = [f"{summary.title(name, names, False)}, on {'a GPU' if on_gpu else 'CPU threads'}", saving, *remarks]
    return explained(f, lines, active, notes, total, typed.derive(argnums, Mode(tuned=False)).module)


def _saves(pair: KernelPair, count: int | None) -> Iterator[Note]:
    body = pair.forward.function.body
    defined, by_name = definitions(body), {array.name: counter for array, counter in pair.saved}
    for store in (s for s in walk(body) if isinstance(s, Store) and s.array.name in by_name):
        each = size_in_bytes(store.array.type.dtype)
        size = f"{in_bytes(each)} for each thread"
        if by_name[store.array.name] is not None:
            size += " and iteration"
        elif count:
            size += f", {in_bytes(each * count)} in all"
        what = described(store.value, defined, store.at.span) if store.at.note else "the number of iterations"
        yield Note(store.at.span, "saved", f"{what}: {size}{f', because {store.at.note}' * bool(store.at.note)}")


def _updates(scheduled: Kernel) -> Iterator[Note]:
    body = scheduled.function.body
    summed = {var for var, value in definitions(body).items() if ops.is_op(value, kernels.BLOCK_SUM)}
    private = {s.target for s in walk(body) if ops.is_op(ops.applied(s), ops.EMPTY, ops.ZEROS)}  # type: ignore[union-attr]
    for statement in (s for s in walk(body) if s.at.derived):
        applied = ops.applied(statement)
        if isinstance(statement, Store) and statement.array not in private and statement.array.name.startswith("d_"):
            how = _BY_BLOCK if statement.value in summed else _ATOMIC if statement.atomic else _PLAIN
            yield Note(statement.at.span, "parallel", f"`{statement.array.name}`: {how}")
        elif applied is not None and applied.op is ops.TAKE:
            yield Note(statement.at.span, "parallel", f"`{applied.args[0].name}`: {_ATOMIC}")
        elif kernels.is_barrier(statement) and statement.at.span and not ops.is_op(applied, kernels.BLOCK_SUM):
            yield Note(statement.at.span, "parallel", "the reverse kernel has a barrier here too")
