"""The floats of a tree as one flat vector: the two sides of a Jacobian."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s.device_arrays import is_device
from s2s.errors import Error, Span
from s2s.host import trees
from s2s.host.origin import located, name_of


class Layout:
    """Where each float leaf of a tree lies in a flat vector."""

    def __init__(self, tree: Any) -> None:
        self.tree = trees.mapped(trees.outline, tree)
        self.leaves = [leaf for leaf in trees.leaves(self.tree) if leaf is not None]
        if any(map(is_device, self.leaves)):
            raise located(
                Error("a Jacobian cannot mirror a device array", "Pass and return host arrays, or use s2s.jvp.")
            )
        ends = list(itertools.accumulate((getattr(leaf, "size", 1) for leaf in self.leaves), initial=0))
        self.spans, self.size = list(map(slice, ends, ends[1:])), ends[-1]
        self.dtypes = [np.result_type(leaf) for leaf in self.leaves]
        self.is_complex = any(dtype.kind == "c" for dtype in self.dtypes)
        if any(dtype.names for dtype in self.dtypes):
            raise located(Error("a Jacobian cannot mirror a structured array", "Pass its fields as arrays."))
        self.has_single = any(np.finfo(dtype).bits < 64 for dtype in self.dtypes)
        self.dtype = np.result_type(*self.dtypes) if self.dtypes else np.dtype(float)

    def split(self, vector: np.ndarray) -> list[Any]:
        """A value for each leaf."""
        parts = (
            (vector[span] if dtype.kind == "c" else vector[span].real).astype(dtype, copy=False)
            for span, dtype in zip(self.spans, self.dtypes, strict=True)
        )
        return [
            part.reshape(leaf.shape) if isinstance(leaf, np.ndarray) else part[0]
            for part, leaf in zip(parts, self.leaves, strict=True)
        ]

    def join(self, parts: Sequence[Any], into: np.ndarray) -> None:
        """The inverse of `split`. None stands for zero."""
        for part, span, leaf in zip(parts, self.spans, self.leaves, strict=True):
            into[span].reshape(np.shape(leaf))[...] = 0 if part is None else part

    def filled(self, parts: Sequence[Any]) -> Any:
        remaining = iter(parts)
        return trees.mapped(lambda leaf: None if leaf is None else next(remaining), self.tree)


def layout_of(tree: Any) -> Layout:
    """That of one array is kept, since a solver asks for it at every step."""
    array = tree[0] if type(tree) is tuple and len(tree) == 1 else tree
    return _of_array(array.shape, array.dtype, array is tree) if type(array) is np.ndarray else Layout(tree)


@functools.lru_cache(64)
def _of_array(shape: tuple[int, ...], dtype: np.dtype[Any], bare: bool) -> Layout:
    array = np.broadcast_to(np.zeros((), dtype), shape)
    return Layout(array if bare else (array,))


def dtype_of(inputs: Layout, outputs: Layout) -> np.dtype[Any]:
    """That of the inputs, as for a gradient, but complex if the result is."""
    return np.result_type(inputs.dtype, np.complex64) if outputs.is_complex else inputs.dtype


def check_complex(f: Any, inputs: Layout, outputs: Layout) -> None:
    if inputs.is_complex and outputs.is_complex:
        cause = f"`{name_of(f)}` maps complex numbers to complex numbers, which in general no one complex matrix"
        remedy = "Pass the real and imaginary parts as arguments of their own, or use s2s.jvp."
        raise located(Error(f"{cause} describes", remedy, Span.of(f)))
