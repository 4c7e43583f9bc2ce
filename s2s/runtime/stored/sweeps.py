"""The stored forward and reverse sweeps of a function, for a caller that owns the shadows."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from s2s.errors import Error
from s2s.runtime.stored.leaves import check_shadows, flat, hand_back, like, mirrored, paired, several, usable, zeros
from s2s.runtime.stored.versions import Version, machine_code


class Sweeps(Version):
    """Two compiled functions.

        function(*args, *shadows at `flowing`) -> (*outputs, *shadows at `flowing`, *saves)
        reverse(*shadows, *seeds, *values at `kept`, *saves) -> the adjoints of the active scalar arguments

    Positions count the leaves of the arguments, then the values that `result` makes the function's result from.
    `active` gives the Numba type of each shadow or adjoint, and `reverse_takes` those of the reverse function.
    """

    def __init__(
        self,
        function: Any,
        reverse: Any,
        takes: Mapping[str, Any],
        wrt: Sequence[str],
        written: Sequence[int],
        active: Mapping[int, Any],
        flowing: Sequence[int],
        kept: Sequence[int],
        outputs: int,
        saves: int,
        reverse_takes: Sequence[Any],
        result: Callable[[Sequence[Any]], Any],
    ) -> None:
        super().__init__(function, takes, wrt, written)
        self.reverse, self.reverse_takes, self.result = reverse, reverse_takes, result
        self.active, self.flowing, self.kept, self.outputs, self.saves = active, flowing, kept, outputs, saves

    def compile(self, kinds: Sequence[Any]) -> Any:
        count = sum(map(_leaf_count, self.takes.values()))
        carried = [self.active[k] for k in self.flowing if k < count]
        return machine_code(self.function, (*kinds, *carried)), machine_code(self.reverse, self.reverse_takes)

    def run(self, code: Any, args: tuple[Any, ...]) -> Any:
        values = flat(args)
        own = {k: zeros(values[k], self.active[k]) for k in self.flowing if k < len(values)}
        carried = [k for k in self.flowing if k >= len(values)]
        out = several(code[0](*args, *own.values()), self.outputs + len(carried) + self.saves)
        own.update(zip(carried, out[self.outputs :], strict=False))
        results = out[: self.outputs]
        saved = Saved(self, code[1], args, results, own, out[self.outputs + len(carried) :])
        result = self.result(results)
        return (result, saved) if self.outputs or result is not None else saved

    def pull(self, saved: Saved, shadows: Mapping[str, Any], cotangent: Any) -> Mapping[int, Any]:
        leaves, given = flat(saved.args), self.leaves_of(shadows, saved.args)
        values = [*leaves, *saved.results]
        arrays = {k: given[k] for k in self.active if k < len(leaves) and isinstance(leaves[k], np.ndarray)}
        scalars = [k for k in self.active if k < len(leaves) and k not in arrays]
        check_shadows(arrays, leaves)
        with saved.lock:
            used = {k: usable(shadow, leaves[k], self.active[k], saved.own.get(k)) for k, shadow in arrays.items()}
            seeds = _seeds(saved, len(leaves), cotangent)
            found = saved.code(*used.values(), *seeds, *(values[k] for k in self.kept), *saved.values)
            hand_back(used, arrays)
        return dict(zip(scalars, several(found, len(scalars)), strict=True))


def _leaf_count(declared: Any) -> int:
    items = declared.values() if isinstance(declared, dict) else declared
    return 1 if isinstance(declared, str) else sum(map(_leaf_count, items))


class Saved:
    """What a forward sweep leaves for its reverse sweep, which may run any number of times."""

    def __init__(self, sweeps: Sweeps, code: Any, args: Any, results: Any, own: Any, values: Any) -> None:
        self.sweeps, self.code, self.args = sweeps, code, args
        self.results, self.own, self.values = results, own, values
        self.lock = threading.Lock()  # a tape has one cursor


def reverse(owner: Any, saved: Any, shadows: Mapping[str, Any], cotangent: Any = None) -> Any:
    """Run the reverse sweep on the caller's shadows, and give the adjoints of the scalar arguments."""
    sweeps: Any = getattr(saved, "sweeps", None)
    if sweeps not in owner.versions:
        raise Error(f"`saved` is not what `{owner.name}_forward` returned")
    adjoints = sweeps.pull(saved, shadows, cotangent)
    parts = mirrored(saved.args, (like(adjoints.get(k), leaf) for k, leaf in enumerate(flat(saved.args))))
    chosen = tuple(parts[k] for k in sweeps.wrt if any(leaf is not None for leaf in flat(parts[k])))
    return chosen[0] if len(chosen) == 1 else chosen or None


def _seeds(saved: Saved, first: int, cotangent: Any) -> list[Any]:
    sweeps = saved.sweeps
    markers = [np.array(k) if k in sweeps.active else value for k, value in enumerate(saved.results, first)]
    pattern, places = sweeps.result(markers), {id(marker): k for k, marker in enumerate(markers, first)}
    given = zip(flat(pattern), paired(pattern, cotangent, "d_result"), strict=True)
    known = {places.get(id(marker)): adjoint for marker, adjoint in given if adjoint is not None}
    seeds = []
    for k in (k for k in sweeps.active if k >= first):
        value = saved.results[k - first]
        if k in known and np.shape(known[k]) != np.shape(value):
            raise Error(f"`d_result` has shape {np.shape(known[k])} where the result has {np.shape(value)}")
        if not isinstance(value, np.ndarray):
            seeds.append(type(value)(known.get(k, 0)))
            continue
        shadow = saved.own[k] if k in saved.own else zeros(value, sweeps.active[k])
        if k in known:
            shadow += known[k]
        seeds += [] if k in saved.own else [shadow]
    return seeds
