"""Built-in functions that pass along the items of an iterable, or call a function on them."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import operator
import types
from typing import Any

import numpy as np

from s2s.host import implicit
from s2s.host.calls import lookup, opaque, run
from s2s.host.level import Level
from s2s.host.rules.kinds import Term, composite, primitive
from s2s.host.table import Args, Kwargs, handles, named


def _takes(functions: list[Any], iterables: slice, callback: int | None = None) -> None:
    """These pass along the items of some arguments, and may call another."""

    @handles(*functions, always=True)
    def handle(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        hooks, values = level.hooks, list(args)
        values[iterables] = map(hooks.iterate, values[iterables])
        if callback is not None and len(values) > callback and values[callback] is not None:
            values[callback] = hooks.bound(values[callback])
        for name in kwargs.keys() & {"iterable", "key", "func"}:
            if kwargs[name] is not None:
                kwargs = {**kwargs, name: (hooks.iterate if name == "iterable" else hooks.bound)(kwargs[name])}
        return function(*values, **kwargs)


_MAPPINGS: list[Any] = [dict, collections.OrderedDict, collections.defaultdict]
_FIRST, _SECOND, _ALL, _REST = slice(1), slice(1, 2), slice(None), slice(1, None)
_takes([list, tuple, set, frozenset, collections.deque, enumerate, iter, any, all], _FIRST)
_takes(named(itertools, "islice cycle tee pairwise batched combinations permutations compress"), _FIRST)
_takes([itertools.combinations_with_replacement], _FIRST)
_takes([zip, itertools.chain, itertools.product, itertools.zip_longest], _ALL)
_takes([list.extend, list.__init__, set.update, set.__init__, *named(collections.deque, "extend extendleft")], _SECOND)
_takes([map, filter, *named(itertools, "filterfalse takewhile dropwhile")], _REST, callback=0)
_takes([functools.reduce], _SECOND, callback=0)
_takes([itertools.groupby], _FIRST, callback=1)
_takes([tuple.__new__, frozenset.__new__, vars(dict)["fromkeys"]], _SECOND)


@handles(*(f for kind in _MAPPINGS for f in (kind, kind.update, kind.__init__)), always=True)
def _mapping(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    first = (function not in _MAPPINGS) + (function in (collections.defaultdict, collections.defaultdict.__init__))
    return function(*args[:first], *map(level.hooks.mapping, args[first:]), **kwargs)


@handles(vars(itertools.chain)["from_iterable"], always=True)
def _flattened(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return itertools.chain.from_iterable(map(level.hooks.iterate, level.hooks.iterate(args[1])))


@handles(min, max, sorted, list.sort, always=True)
def _ordered(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if len(args) == 1 and function is not list.sort:
        args = (level.hooks.iterate(args[0]),)
    return function(*args, **(kwargs | {"key": implicit.ordering(level.hooks, kwargs.get("key"))}))


@handles(reversed, always=True)
def _reversed(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    (sequence,) = args
    if hasattr(lookup(type(sequence), "__reversed__"), "__code__"):
        return level.hooks.iterate(level.call(sequence.__reversed__))
    if isinstance(sequence, np.ndarray) or hasattr(lookup(type(sequence), "__getitem__"), "__code__"):
        return (level.hooks.getitem(sequence, index) for index in reversed(range(len(sequence))))
    return reversed(sequence)


@handles(next, *named(types.GeneratorType, "send throw close __next__"), always=True)
def _next(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    iterator = args[0]
    if hasattr(lookup(type(iterator), "__next__"), "__code__"):
        try:
            return level.call(iterator.__next__)
        except StopIteration:
            if len(args) == 1:
                raise
            return args[1]
    if isinstance(iterator, (np.flatiter, np.nditer, np.broadcast)):
        return opaque(level, function, args, kwargs)
    return function(level.hooks.iterate(iterator), *args[1:], **kwargs)


def _always(*functions: Any) -> Any:
    """A composite for a function whose arguments may yield active data only as they run."""
    return lambda rule: handles(*functions, always=True)(lambda level, _, args, kwargs: run(level, rule, args, kwargs))


@_always(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@_always(math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@_always(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    total = initial
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is None else (func or operator.add)(total, item)
        yield total


@_always(itertools.starmap)
def _starmap(function: Any, rows: Any) -> Any:
    return (function(*row) for row in rows)


@handles(math.fsum, always=True)
def _fsum(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return level.call(_exact_sum, level.call(np.array, list(level.hooks.iterate(*args)), float))


def _exact_sum(a: np.ndarray) -> float:
    return math.fsum(a)


@primitive(_exact_sum)
def _exact_sum_rule(y: Any, a: Any) -> list[Term]:
    return [Term(a, np.sum)]


@composite(math.dist)
def _dist(p: Any, q: Any) -> Any:
    return math.hypot(*[a - b for a, b in zip(p, q, strict=True)])
