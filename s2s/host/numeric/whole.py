"""The gradient of a plain function that launches portable kernels on CPU threads, as one compiled program.

No recorder runs, so the launches fuse, and an array between two of them needs no shadow. If anything is raised, the
arguments are put back and the call is recorded after all.
"""

from __future__ import annotations

import functools
import inspect
import operator
import weakref
from collections.abc import Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from s2s.analysis.effects import Effects
from s2s.compiler.pipeline import Mode
from s2s.compiler.portable import kernel
from s2s.compiler.specialised import Gradients
from s2s.errors import Error
from s2s.host import arithmetic, trees
from s2s.host.keeping import pooled_copy
from s2s.host.numeric import kinds, speculation
from s2s.host.numeric.kinds import Number, Path
from s2s.host.numeric.translations import Translation, translation_of
from s2s.host.table import Args, Kwargs
from s2s.ir.nodes import Program, Store, Symbol
from s2s.ir.walk import walk
from s2s.numba_internals import fingerprint
from s2s.rules.custom import RULES

# For each way that a translation has been differentiated, the inputs whose contents matter. None if it was refused.
_READ: weakref.WeakKeyDictionary[Translation, dict[Hashable, set[int] | None]] = weakref.WeakKeyDictionary()


def value_and_gradient(function: Any, args: Args, kwargs: Kwargs, active: Sequence[int], has_aux: bool) -> Any:
    """The result and a gradient for each of `active`, or None if the call must be recorded."""
    call = _plain_call(function, args, kwargs) if kernel.exists else None
    translation = call and translation_of(*call[:2])
    if not (call and translation and translation.launches and _gives_a_number(translation, has_aux)):
        return None
    if translation.steered:
        return None
    function, given, first = call
    inputs = [kinds.follow(path, function, given) for path in translation.inputs]
    wanted = {first + k for k in active}
    chosen = tuple(k for k, path in enumerate(translation.inputs) if _argument(path) in wanted and _floats(inputs[k]))
    differentiated = tuple(args[k] for k in active)
    if not (
        _are_distinct_leaves([inputs[k] for k in chosen], differentiated) and speculation.may_run(translation, inputs)
    ):
        return None
    found = _run(translation, tuple(np.array(v) if type(v) is kinds.Listed else v for v in inputs), chosen, has_aux)
    if found is None:
        return None
    parts = {id(inputs[k]): part for k, part in zip(chosen, found[1], strict=True)}
    value = speculation.as_in_python(operator.call, found[0], translation.result)
    return value, trees.mapped(lambda leaf: _gradient(leaf, parts.get(id(leaf))), differentiated)


def _plain_call(function: Any, args: Args, kwargs: Kwargs) -> tuple[FunctionType, Args, int] | None:
    """A function with positional arguments, and where the given ones start among them."""
    count = len(args)
    while type(function) in (functools.partial, MethodType) and id(function) not in RULES:
        if type(function) is MethodType:
            function, args = function.__func__, (function.__self__, *args)
        else:
            function, args, kwargs = function.func, (*function.args, *args), function.keywords | kwargs
    if type(function) is not FunctionType or id(function) in RULES:
        return None
    if not kwargs:
        return function, args, len(args) - count
    try:
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError:
        return None
    bound.apply_defaults()
    return None if bound.kwargs else (function, bound.args, len(args) - count)


def _gives_a_number(translation: Translation, has_aux: bool) -> bool:
    result = translation.result
    if has_aux:
        result = result[0] if isinstance(result, tuple) and len(result) == 2 else ()
    return isinstance(result, Number) and result.base in "sf" and not result.ndim


def _argument(path: Path) -> int | None:
    """The argument that a path starts from."""
    step, start, key = path
    return key if step == "argument" else start and _argument(start)


def _floats(value: Any) -> bool:
    return any(map(arithmetic.is_float, value)) if type(value) is kinds.Listed else arithmetic.is_float(value)


def _are_distinct_leaves(values: list[Any], tree: Any) -> bool:
    """Whether identity tells for each value which leaf it is."""
    try:
        leaves = [leaf for leaf in trees.leaves(tree) if arithmetic.is_float(leaf)]
    except Error:
        return False
    ours, theirs = set(map(id, values)), set(map(id, leaves))
    plain = all(kinds.number(leaf) is not None for leaf in leaves)
    return plain and 0 < len(ours) == len(values) and len(theirs) == len(leaves) and ours <= theirs


def _gradient(leaf: Any, part: Any) -> Any:
    if not arithmetic.is_float(leaf):
        return None
    if isinstance(leaf, np.ndarray):
        return np.zeros_like(leaf) if part is None else part
    return arithmetic.cast(part, leaf)


def _run(translation: Translation, inputs: Args, chosen: tuple[int, ...], has_aux: bool) -> Any:
    known, key = _READ.setdefault(translation, {}), (fingerprint(inputs), chosen, has_aux)
    read = known.get(key, translation.written)
    if read is None:
        return None

    def watch(stage: str, program: Program, roots: Sequence[Symbol]) -> None:
        if stage == "parallel" and key not in known:
            known[key] = _read_by(program, roots[0])

    gradients = Gradients(speculation.compiled(translation), chosen, has_aux, Mode(watch=watch))
    before = {k: pooled_copy(inputs[k]) for k in translation.written & read}
    try:
        return gradients(inputs)
    except Exception:
        if key[0] not in gradients.entries:
            known[key] = None
        for k, copy in before.items():
            inputs[k][...] = copy
        return None


def _read_by(program: Program, root: Symbol) -> set[int]:
    """The parameters whose old contents a call may depend on. What it only stores to, another try stores again."""
    effects, function = Effects(program), program[root]
    find, used = effects.apart(function).find, set[Any]()
    for statement in walk(function.body):
        if not isinstance(statement, Store) or statement.add:
            used.update(map(find, (*effects.of(statement).reads, *effects.of(statement).writes)))
    return {k for k, param in enumerate(function.params) if find(param) in used}
