"""A function as a primitive of JAX. Its tangent and the transpose of that are the same primitive, on other calls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from s2s.errors import Error, Span
from s2s.host.origin import name_of
from s2s.interop import borrowed
from s2s.interop.calls import Adjoint, Call, Flat, Tangent, fill, split

Shapes = tuple[jax.ShapeDtypeStruct, ...]

primitive = Primitive("s2s")
primitive.multiple_results = True


def _outlines(arrays: Sequence[Any]) -> Shapes:
    arrays = [array if hasattr(array, "shape") else jax.typeof(array) for array in arrays]
    return tuple(jax.ShapeDtypeStruct(array.shape, jax.dtypes.canonicalize_dtype(array.dtype)) for array in arrays)


def _is_float(array: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(array), jnp.inexact)


class _Task:
    """A call, and the shapes of its results once they are known."""

    def __init__(self, call: Flat, results: Sequence[Any] | None = None, arrays: Sequence[Any] = ()) -> None:
        self.call, self.shapes = call, None if results is None else _outlines(results)
        self.samples = [_outlines([array])[0] if isinstance(array, jax.core.Tracer) else array for array in arrays]

    def __repr__(self) -> str:
        return f"{type(self.call).__name__.lower()}({name_of(self.call.function)})"

    def run(self, *arrays: Any) -> list[np.ndarray]:
        values = [_writable_type(np.asarray(array)) for array in arrays]
        return self._as_promised(values, borrowed.evaluated(self.call, values))

    def _as_promised(self, values: Sequence[Any], results: Sequence[Any]) -> list[np.ndarray]:
        outputs = [borrowed.in_precision_of(values, result) for result in results]
        shapes = self.shapes = self.shapes or _outlines(outputs)
        if [output.shape for output in outputs] != [shape.shape for shape in shapes]:
            raise Error(
                f"`{name_of(self.call.function)}` gives shapes {[output.shape for output in outputs]}, "
                f"but JAX was promised {[shape.shape for shape in shapes]}",
                "The shapes may not depend on the values in traced arrays. Pass a size as a static argument, or "
                "give to_jax the result's shape with result_shape=.",
                Span.of(self.call.function),
            )
        return [np.asarray(output, shape.dtype) for output, shape in zip(outputs, shapes, strict=True)]

    def promise(self) -> Shapes:
        """Only a run tells the shape of an array that a function returns. A traced argument gets made-up values."""
        if self.shapes is None:
            values = [_writable_type(_made_up(sample)) for sample in self.samples]
            try:
                with np.errstate(all="ignore"):
                    results = borrowed.numbers_from(self.call, values) or borrowed.evaluated(self.call, values)
            except Error:
                raise
            except Exception as error:
                raise Error(
                    f"`{name_of(self.call.function)}` raises {error!r} on the made-up values that tell its shapes",
                    "Give to_jax the result's shape with result_shape=, or pass that argument as a static one.",
                    Span.of(self.call.function),
                ) from error
            self._as_promised(values, results)
        assert self.shapes is not None
        return self.shapes


def _made_up(sample: Any) -> np.ndarray:
    """Floats that make no matrix singular, and integers that are valid indices."""
    if not isinstance(sample, jax.ShapeDtypeStruct):
        return np.asarray(sample, _outlines([sample])[0].dtype)
    return np.asarray(np.random.default_rng(0).uniform(0.25, 0.75, sample.shape) * _is_float(sample), sample.dtype)


def _writable_type(array: np.ndarray) -> Any:
    """JAX's memory is read-only, which to Numba is another type. `borrowed` sees to it that nothing is written."""
    if not array.ndim:
        return array[()]
    if array.flags.writeable or not array.size:
        return array if array.size else array.copy()
    return np.asarray(_Unlocked(array))


class _Unlocked:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.__array_interface__["data"][0], False)}


@primitive.def_impl
def _eagerly(*arrays: Any, task: _Task) -> list[Any]:
    return [jnp.asarray(output) for output in task.run(*map(jnp.asarray, arrays))]


@primitive.def_abstract_eval
def _abstractly(*_: Any, task: _Task) -> list[Any]:
    return [jax.core.ShapedArray(shape.shape, shape.dtype) for shape in task.promise()]


def _called_back(*arrays: Any, task: _Task) -> Any:
    return jax.pure_callback(task.run, list(task.promise()), *arrays)


def _tangents(arrays: Sequence[Any], tangents: Sequence[Any], task: _Task) -> tuple[Any, Any]:
    outputs = primitive.bind(*arrays, task=task)
    active = [k for k, tangent in enumerate(tangents) if type(tangent) is not ad.Zero and _is_float(arrays[k])]
    floats = [k for k, output in enumerate(outputs) if _is_float(output)] if active else []
    found = [ad.Zero(jax.typeof(output).to_tangent_aval()) for output in outputs]
    if floats:
        tangent = _Task(Tangent(task.call, len(arrays), len(outputs), active, floats), [outputs[k] for k in floats])
        given = [*arrays, *map(jax.lax.stop_gradient, outputs), *(tangents[k] for k in active)]
        for k, part in zip(floats, primitive.bind(*given, task=tangent), strict=True):
            found[k] = part
    return outputs, found


def _transposed(seeds: Sequence[Any], *arrays: Any, task: _Task) -> list[Any]:
    """JAX's adjoint of a complex number is the conjugate of ours."""
    call = task.call
    if not isinstance(call, Tangent) or any(map(ad.is_undefined_primal, arrays[: call.count])):
        raise Error(f"JAX cannot transpose `{name_of(call.function)}` itself", "Use jax.vjp.", Span.of(call.function))
    args, results, directions = call.parts(arrays)
    linear = [k for k, direction in enumerate(directions) if ad.is_undefined_primal(direction)]
    live = [k for k, seed in enumerate(seeds) if type(seed) is not ad.Zero]
    inputs = [call.inputs[k] for k in linear]
    adjoint = Adjoint(call.inner, call.count, call.results, inputs, [call.outputs[k] for k in live])
    given = [*args, *results, *(jnp.conj(seeds[k]) for k in live)]
    adjoints = primitive.bind(*given, task=_Task(adjoint, [args[k] for k in inputs])) if live else []
    found = dict(zip(linear, map(jnp.conj, adjoints), strict=bool(live)))
    return [None] * (len(args) + len(results)) + [found.get(k) for k in range(len(directions))]


def _batched(arrays: Sequence[Any], axes: Sequence[Any], task: _Task) -> tuple[Any, Any]:
    """One call for each item of the batch."""
    mapped = {k: jnp.moveaxis(arrays[k], axis, 0) for k, axis in enumerate(axes) if axis is not None}

    def one(items: dict[int, Any]) -> list[Any]:
        return primitive.bind(*[items.get(k, array) for k, array in enumerate(arrays)], task=task)

    count = len(next(iter(mapped.values())))
    if not count or any(isinstance(array, jax.core.Tracer) for array in arrays):
        outputs = jax.lax.map(one, mapped)
    else:
        rows = [one({k: array[n] for k, array in mapped.items()}) for n in range(count)]
        outputs = [jnp.stack(column) for column in zip(*rows, strict=True)]
    return outputs, [0] * len(outputs)


mlir.register_lowering(primitive, mlir.lower_fun(_called_back, multiple_results=True), cacheable=False)
ad.primitive_jvps[primitive] = _tangents
ad.primitive_transposes[primitive] = _transposed
batching.primitive_batchers[primitive] = _batched


def wrapped(function: Any, result_shape: Any) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def in_jax(*args: Any, **kwargs: Any) -> Any:
        arrays: list[Any] = []
        call = Call(function, *split((args, kwargs), lambda leaf: isinstance(leaf, (jax.Array, np.ndarray)), arrays))
        leaves: list[Any] = []
        if result_shape is not None:
            given = result_shape(*args, **kwargs) if callable(result_shape) else result_shape
            call.result = split(given, lambda leaf: hasattr(leaf, "shape"), leaves)
        outputs = primitive.bind(*arrays, task=_Task(call, leaves or None, arrays))
        return fill(call.result, outputs)

    return in_jax
