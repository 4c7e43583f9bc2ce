"""The arithmetic that the recorder does on shadows. It is plain NumPy, so an outer level can differentiate it."""

from __future__ import annotations

import cmath
from typing import Any

import numpy as np

from s2s.device_arrays import LIBRARY, is_device, move, on_host
from s2s.host import devices
from s2s.host.memory import holds_floats
from s2s.runtime import repeats_elements

DOUBLE = np.dtype(float)
SCALARS = (float, complex, np.inexact)
COMPLEX = (complex, np.complexfloating)
_REAL = frozenset({float, np.float64, int})


def is_float(value: Any) -> bool:
    """Whether a value can be active."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "f" or holds_floats(value.dtype)
    return isinstance(value, SCALARS) or (bool(LIBRARY[type(value)]) and value.dtype.kind in "fc")


def is_array(value: Any) -> bool:
    """Whether a value is an array, on the host or on a device."""
    return isinstance(value, np.ndarray) or bool(LIBRARY[type(value)])


def is_complex(value: Any) -> bool:
    return value.dtype.kind == "c" if isinstance(value, np.ndarray) else isinstance(value, COMPLEX)


def fresh(scalar: Any) -> Any:
    """An equal scalar that is another object, since active scalars are known by identity."""
    if type(scalar) is float:
        return scalar * 1.0
    if isinstance(scalar, np.generic):
        return np.array(scalar)[()]
    return type(scalar)(scalar.real, scalar.imag) if isinstance(scalar, complex) else type(scalar)(scalar * 1.0)


def scale(d: Any, p: Any) -> Any:
    """`d * p`, but zero wherever either is, even if the other is infinite or NaN."""
    product = d * p
    if type(product) is not np.ndarray:
        return product if product == product or (d and p) else type(product)(0)
    factor = p if type(d) is np.ndarray else d  # a moderate one makes no NaN, in single precision either
    if (type(factor) not in _REAL or not 1e-30 < abs(factor) < 1e30) and holds_nan(product):
        product[np.isnan(product) & ((d == 0) | (p == 0))] = 0
    return product


def holds_nan(array: Any) -> bool:
    if array.size > 4096:
        return bool(np.isnan(array).any())
    flat = array if array.ndim == 1 else array.ravel()
    return cmath.isnan(flat.dot(flat))  # for complex numbers, infinities give a false alarm


def scale_back(d: Any, p: Any) -> Any:
    return scale(d, np.conjugate(p))


def same(d: Any) -> Any:
    return d


def unbroadcast(g: Any, shape: tuple[int, ...]) -> Any:
    """Sum `g` over the axes along which an array of this shape was broadcast."""
    extra = g.ndim - len(shape)
    if extra > 0:
        g = np.add.reduce(g, tuple(range(extra)))
    elif extra < 0:
        g = np.reshape(g, (1,) * -extra + np.shape(g))
    axes = tuple(axis for axis, length in enumerate(shape) if length == 1 and g.shape[axis] != 1)
    return np.add.reduce(g, axes, keepdims=True) if axes else g


def accumulate(shadow: np.ndarray, g: Any) -> None:
    """Add an adjoint to a shadow."""
    if not isinstance(shadow, np.ndarray):
        return devices.accumulate(shadow, g)
    if not isinstance(g, np.ndarray) and is_device(g):
        g = on_host(g)
    if shadow.dtype.kind != "f" and shadow.dtype.names:
        for field, part in _fields(shadow, g):
            accumulate(field, part)
        return
    if isinstance(g, np.ndarray) and g.shape != shadow.shape:
        g = unbroadcast(g, shadow.shape)
    if is_complex(g) and shadow.dtype.kind != "c":
        g = g.real
    if repeats_elements(shadow):
        np.add.at(shadow, tuple(np.indices(shadow.shape, sparse=True)), g)
    else:
        shadow += g


def scatter(shadow: np.ndarray, key: Any, g: Any) -> None:
    """`shadow[key] += g`, counting repeated indices."""
    if shadow.dtype.names:
        for field, part in _fields(shadow, g):
            scatter(field, key, part)
        return
    if is_complex(g) and shadow.dtype.kind != "c":
        g = g.real
    if isinstance(key, int) and shadow.ndim == 1:
        shadow[key] += g
    else:
        np.add.at(shadow, key, g)


def store(shadow: np.ndarray, key: Any, d: Any) -> None:
    if key is ... and (is_device(shadow) or is_device(d)):
        return move(shadow, d)
    shadow[key] = d.real if is_complex(d) and shadow.dtype.kind != "c" else d


def release(shadow: np.ndarray, key: Any) -> Any:
    """Take the adjoint out of `shadow[key]`. Of the stores to one element, only the last gets it."""
    g = np.asarray(shadow[key]).copy() if shadow.dtype.names else shadow[key].copy()
    shadow[key] = 0
    if type(key) is slice:
        return g
    parts = key if isinstance(key, tuple) else (key,)
    if g.size > 1 and any(isinstance(part, np.ndarray) and part.dtype.kind != "b" for part in parts):
        order, last = np.arange(g.size).reshape(g.shape), np.empty(shadow.shape, np.intp)
        last[key] = order
        g[last[key] != order] = 0
    return g


def total(g: Any, is_real: bool, so_far: Any) -> Any:
    """Add an adjoint or a tangent to that of a scalar."""
    if not isinstance(g, float) and is_device(g):
        g = on_host(g.sum() if g.size > 1 and hasattr(g, "get") else g)
    if isinstance(g, np.ndarray):
        g = np.add.reduce(g, None)
    if is_real and isinstance(g, COMPLEX):
        g = g.real
    return g if so_far is None else so_far + g


def cast(d: Any, like: Any) -> Any:
    """A scalar's adjoint or tangent, as a new object of the scalar's type."""
    kind = type(like) if isinstance(like, np.generic) else complex if isinstance(like, complex) else float
    return fresh(kind(0 if d is None else d))


def copy(array: np.ndarray) -> np.ndarray:
    return array.copy("K") if isinstance(array, np.ndarray) else devices.copy(array)


def _fields(shadow: np.ndarray, g: Any) -> list[tuple[np.ndarray, Any]]:
    pairs = zip(shadow.dtype.names or (), g.dtype.names, strict=True)
    return [(shadow[mine], g[theirs]) for mine, theirs in pairs if holds_floats(shadow.dtype[mine].base)]
