"""Finds the routine for a launch: one for each kernel, list of argument types, shape of grid and overlap."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import types

from s2s import cuda_adapter, device_arrays, numba_internals
from s2s.compiler import arguments
from s2s.compiler.kernel_lowering import Shape, lower_kernel
from s2s.compiler.kernel_routines import KernelRoutine
from s2s.compiler.pipeline import compiling
from s2s.compiler.rebuilt import first_built
from s2s.cuda_adapter import Configuration
from s2s.device_arrays import LIBRARY, is_device
from s2s.errors import Error, Span
from s2s.frontend.constants import Assumptions
from s2s.frontend.functions import signature_of
from s2s.ir.kernels import BLOCK, THREAD, Axis
from s2s.ir.types import Type, is_number
from s2s.rules.custom import RULES
from s2s.settings import jit_disabled

_MOST_KEPT = 512


@dataclass(frozen=True)
class Specialised:
    routine: KernelRoutine
    places: list[int]  # for each given parameter, its leaf of the arguments
    assumptions: Assumptions
    source: Any  # kept alive, so that no other takes its identity


_KEPT: OrderedDict[Hashable, Specialised] = OrderedDict()
_LOCK = threading.Lock()


def bound(source: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """One value for each parameter."""
    python = getattr(source, "py_func", source)
    if not kwargs and len(args) == python.__code__.co_argcount == len(signature_of(python).parameters):
        return tuple(args)
    given = signature_of(python).bind(*args, **kwargs)
    given.apply_defaults()
    return tuple(given.arguments.values())


def type_of(value: Any) -> Type:
    if is_device(value):
        layout = "A" if 0 in value.strides and value.size else device_arrays.order_of(value)
        return types.Array(numba.from_dtype(value.dtype), value.ndim, layout)
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(type_of, value)), type(value) if hasattr(value, "_fields") else None)
    return numba.typeof(value)


def tuple_type(kinds: Sequence[Type]) -> Type:
    return types.BaseTuple.from_types(kinds)


def spread_of(launch: Configuration) -> frozenset[Axis]:
    levels = (THREAD, launch.threads), (BLOCK, launch.blocks)
    return frozenset((level, axis) for level, sizes in levels for axis in range(3) if sizes[axis] > 1)


def types_of(source: Any, args: Sequence[Any]) -> tuple[Type, ...]:
    """Where the kernel has signatures, its numbers take the types of the first one whose arrays fit."""
    kinds = []
    for name, arg in zip(signature_of(getattr(source, "py_func", source)).parameters, args, strict=True):
        try:
            kinds.append(type_of(arg))
        except (ValueError, TypeError, numba.NumbaError) as error:
            cause = f"a kernel cannot take the argument `{name}`, a {type(arg).__name__}"
            raise Error(cause, "Pass arrays, numbers and tuples of them.", Span.of(source)) from error

    def fits(kind: Type, declared: Type) -> bool:
        if not isinstance(kind, types.Array):
            return is_number(kind) == is_number(declared)
        return (kind.dtype, kind.ndim) == (getattr(declared, "dtype", None), getattr(declared, "ndim", None))

    for declared in (signatures := cuda_adapter.signatures(source)):
        if all(map(fits, kinds, declared)):
            return tuple(theirs if is_number(ours) else ours for ours, theirs in zip(kinds, declared, strict=True))
    if signatures:
        raise TypeError(f"No matching definition for argument type(s) {', '.join(map(str, kinds))}")
    return tuple(kinds)


def _overlaps(flat: list[Any]) -> frozenset[frozenset[int]]:
    owners = [id(leaf) for leaf in flat if type(leaf) is np.ndarray and leaf.base is None]
    memory = {k: leaf for k, leaf in enumerate(flat) if isinstance(leaf, np.ndarray) or LIBRARY[type(leaf)]}
    if len(set(owners)) == len(memory):
        return frozenset()
    return arguments.overlapping({k: cuda_adapter.unwrapped(array) for k, array in memory.items()})


def specialised(
    source: Any, rank: int | None, launch: Configuration, args: tuple[Any, ...], flat: list[Any], on_gpu: bool
) -> Specialised:
    """`flat` are the leaves of `args`."""
    overlaps = _overlaps(flat)
    spread = frozenset() if rank is not None else spread_of(launch)
    try:
        signature = types_of(source, args) if on_gpu else numba_internals.fingerprint(args)
    except (ValueError, TypeError, numba.NumbaError):
        signature = types_of(source, args)
    source = first_built(source)
    key = (id(source), rank, spread, signature, overlaps, on_gpu, jit_disabled(), len(RULES))
    found = _KEPT.get(key)
    if found is None or not found.assumptions.hold():
        kinds = types_of(source, args)
        places = arguments.dynamic_leaves(kinds)
        groups = frozenset(frozenset(map(places.index, group)) for group in overlaps)
        shape = Shape(rank, spread, groups, on_gpu)
        with compiling():
            kernel, assumptions = lower_kernel(source, kinds, shape)
        found = Specialised(
            KernelRoutine(kernel, on_gpu, cuda_adapter.options_of(source), wary=True), places, assumptions, source
        )
        with _LOCK:
            _KEPT[key] = found
            if len(_KEPT) > _MOST_KEPT:
                _KEPT.popitem(last=False)
    return found
