"""Making arrays, views and copies, and asking about them."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from s2s.errors import Error
from s2s.host import arrays, memos
from s2s.host.arithmetic import SCALARS, is_float, same
from s2s.host.calls import KINDS, call, lookup, no_rule, opaque, run
from s2s.host.level import Level
from s2s.host.reach import touches
from s2s.host.rules.kinds import Term, Unsupported, composite, constant, primitive
from s2s.host.table import Args, Kwargs, Link, handles, load_rules, named, transparent

_A = np.ndarray

# These read only the shape and the type, or give a view.
transparent(*named(np, "shape ndim size result_type can_cast iscomplexobj isrealobj isscalar issubdtype iterable"))
transparent(*named(np, "zeros_like ones_like empty_like may_share_memory shares_memory min_scalar_type broadcast"))
transparent(np.zeros, np.ones, np.empty)  # which may be made `like=` an active array
transparent(*named(_A, "transpose swapaxes squeeze diagonal setflags __len__ __array_namespace__"), np.common_type)
transparent(*named(np, "isfortran finfo dtype"), *named(np.generic, "__array_namespace__"))

constant(*named(np, "argmax argmin argsort argpartition argwhere nonzero flatnonzero count_nonzero searchsorted"))
constant(*named(np, "nanargmax nanargmin lexsort digitize all any isclose isin"))
constant(*named(np, "iscomplex isreal isposinf isneginf array2string array_str array_repr format_float_scientific"))
constant(*named(_A, "argmax argmin argsort argpartition nonzero searchsorted all any __repr__ __str__ __format__"))
constant(np.linalg.matrix_rank, np.format_float_positional)


@handles(np.array_equal, np.array_equiv, np.allclose)
def _equal(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if len(args) > 1:
        memos.check_comparison(level, args[0], args[1], whole=True)
    return function(*args, **kwargs)


def _dispatched(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """A NumPy function that has no entry: follow its implementation, which is mostly Python."""
    if not touches(level, args, kwargs):
        return level.lower(function, *args, **kwargs)
    if load_rules():
        return call(level, function, args, kwargs)
    if not hasattr(function._implementation, "__code__"):
        return opaque(level, function, args, kwargs)
    return call(level, function._implementation, args, kwargs)


KINDS.append((type(np.concatenate), _dispatched))


@handles(_A.view, _A.getfield)
def _view(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    array, view = args[0], function(*args, **kwargs)
    if array.dtype != view.dtype and not _same_parts(array.dtype, view.dtype):
        raise level.refuse(
            Error(
                f"the bits of an active {array.dtype} array are read as {view.dtype}",
                "Convert with astype, or view s2s.stop_gradient(x).",
            )
        )
    return view


def _same_parts(a: np.dtype, b: np.dtype) -> bool:
    def parts(dtype: np.dtype) -> set[Any]:
        if dtype.names:
            return set().union(*(parts(dtype[name].base) for name in dtype.names))
        return {np.finfo(dtype).dtype if dtype.kind in "fc" and dtype.isnative else dtype}

    return len(parts(a) | parts(b)) == 1


@handles(np.lib.stride_tricks.as_strided, np.broadcast_to, np.lib.stride_tricks.sliding_window_view)
def _strided(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if not args:
        return function(
            **{**kwargs, **{k: level.call(np.asanyarray, kwargs[k]) for k in kwargs.keys() & {"x", "array"}}}
        )
    return function(level.call(np.asanyarray, args[0]), *args[1:], **kwargs)


@handles(*named(np, "array asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite"))
def _array(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    options = dict(kwargs)
    source = args[0] if args else options.pop("object" if function is np.array else "a")
    if np.dtype(args[1] if len(args) > 1 else options.get("dtype")).kind == "O" and _holds_only_objects(source):
        return function(source, *args[1:], **options)
    source = _resolved(level, source)
    result = level.lower(function, source, *args[1:], **options)
    if result is source or (isinstance(source, _A) and level.memory.is_active(result)) or not result.size:
        return result
    if result.dtype.kind in "SU" or (result.dtype.kind == "O" and not _holds_only_objects(source)):
        raise no_rule(level, function, f"to make an array of dtype {result.dtype}")
    if not is_float(result):
        return result
    if result.dtype.names and not isinstance(source, _A):
        raise no_rule(level, function, "to make records; store the fields one by one")
    leaves = list(_active_leaves(level, source, ()))
    if leaves and not leaves[0][0]:
        level.define(result, [Link(leaves[0][2], same, same)])
    elif leaves:
        shadow = level.activate(result)
        for path, leaf, source_shadow in leaves:
            level.stored(shadow, (0,) * (result.ndim - len(path) - np.ndim(leaf)) + path, source_shadow)
    return result


def _holds_only_objects(source: Any) -> bool:
    """Whether an array of objects would hold the very items of `source`, and no new scalars."""
    if isinstance(source, (list, tuple)):
        return all(map(_holds_only_objects, source))
    return not isinstance(source, _A) or not is_float(source)


def _resolved(level: Level, source: Any) -> Any:
    """Nested lists of numbers and arrays, with everything else that NumPy would look into turned to those."""
    if isinstance(source, (int, float, complex, str, np.generic)) and not isinstance(source, np.void):
        return source
    if isinstance(source, _A):
        return _resolved(level, source.tolist()) if source.dtype.kind == "O" else source
    if isinstance(source, (list, tuple, deque)):
        parts = [_resolved(level, part) for part in source]
        return tuple(parts) if isinstance(source, tuple) else parts
    if isinstance(source, np.flatiter):
        return level.call(source.base.flatten)
    if isinstance(source, np.void):
        return np.asarray(source)
    if not touches(level, (source,)):
        return source
    if lookup(type(source), "__array__") is not None:
        return level.call(source.__array__)
    if operator.length_hint(source) and hasattr(source, "__getitem__") and not isinstance(source, dict):
        return _resolved(level, list(level.hooks.iterate(source)))
    if hasattr(source, "__float__") or hasattr(source, "__array_interface__"):
        raise no_rule(level, np.array, f"inside a {type(source).__name__}")
    return source


def _active_leaves(level: Level, source: Any, path: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Any, Any]]:
    if isinstance(source, (list, tuple)):
        for index, part in enumerate(source):
            yield from _active_leaves(level, part, (*path, index))
    elif (shadow := level.find(source)) is not None:
        yield path, source, shadow


@primitive(_A.copy, _A.astype, _A.__copy__, _A.__array__)
def _copy(y: Any, a: Any, *options: Any, **keywords: Any) -> list[Term]:
    return [Term(a)]


@composite(_A.__deepcopy__)
def _deepcopy(a: Any, memo: Any) -> Any:
    return a.copy("K")


@composite(_A.__array_wrap__)
def _array_wrap(a: Any, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
    return array[()] if return_scalar else array.view(type(a))


@handles(np.ndenumerate, always=True)
def _enumerate(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    array = level.call(np.asarray, *args, *kwargs.values())
    return ((index, arrays.getitem(level, array, index)) for index in np.ndindex(array.shape))


@handles(_A.__getitem__)
def _getitem(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    result = arrays.getitem(level, arrays.bare(args[0]), args[1])
    return arrays.dressed(level, function(*args), result) if arrays.is_plain(type(args[0])) else result


@composite(_A.__setitem__)
def _setitem(a: Any, key: Any, value: Any) -> None:
    a.view(_A)[key] = value


@handles(*named(np, "float16 float32 float64 longdouble complex64 complex128 clongdouble"))
def _scalar_type(level: Level, kind: Any, args: Args, kwargs: Kwargs) -> Any:
    if len(args) > 1:
        args = (level.call(complex, *args),)
    if isinstance(args[0], SCALARS):
        return arrays.elementwise(level, kind, arrays.PARTIALS[float], args)
    return arrays.getitem(level, level.call(np.asarray, args[0], kind), ())


constant(*named(np, "int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool_"))


@composite(_A.item)
def _item(a: Any, *index: Any) -> Any:
    if not index and a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    key = index[0] if len(index) == 1 else index or 0
    element = a[key] if isinstance(key, tuple) else a.flat[key]
    if a.dtype.names:
        raise Unsupported("records")
    return complex(element) if a.dtype.kind == "c" else float(element)


@composite(_A.tolist)
def _tolist(a: Any) -> Any:
    if a.dtype.kind == "O":
        return list(a) if a.ndim == 1 else [row.tolist() for row in a]
    return [row.tolist() for row in a] if a.ndim > 1 else [a.item(k) for k in range(a.size)] if a.ndim else a.item()


@handles(np.nditer)
def _nditer(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Without buffers it yields views, which need no rule."""
    flags = args[1] if len(args) > 1 else kwargs.get("flags")
    if len(args) > 3 or "op_dtypes" in kwargs or {"buffered", "copy_if_overlap", "common_dtype"} & set(flags or ()):
        raise no_rule(level, function, "whose rule does not cover buffers and conversions")
    many = isinstance(args[0], (list, tuple))
    operands = [part if part is None else level.call(np.asarray, part) for part in (args[0] if many else args[:1])]
    made = level.lower(function, operands, *args[1:], **kwargs)
    return level.unbuffered.setdefault(id(made), made)


@handles(np.nditer.__getitem__)
def _operand(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return function(*args) if id(args[0]) in level.unbuffered else opaque(level, function, args, kwargs)


transparent(*named(np.nditer, "iternext reset close"))


@handles(np.fromiter, always=True)
def _fromiter(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return run(level, _from_items, args, kwargs)


def _from_items(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter) if count < 0 else [item for _, item in zip(range(count), iter, strict=False)]
    if len(items) < count:
        raise ValueError(f"iterator too short: Expected {count} but iterator had only {len(items)} items.")
    return np.array(items, np.dtype(dtype).base)


@composite(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if np.dtype(dtype).kind not in "fc":
        raise Unsupported("an integer dtype")
    start, stop = (0, start) if stop is None else (start, stop)
    return np.asarray(start + step * np.arange(max(int(np.ceil((stop - start) / step)), 0), dtype=float), dtype)


class _Converter:
    """Stands for the helper with which NumPy's Python code turns its arguments to arrays and wraps its results."""

    def __init__(self, values: Any) -> None:
        self.values, self.arrays = values, [np.asarray(value) for value in values]
        self.scalar_input = tuple(not isinstance(value, _A) and not np.ndim(value) for value in values)

    def __getitem__(self, index: int) -> Any:
        return self.arrays[index]

    def as_arrays(self, subok: bool = True, pyscalars: str = "convert_if_no_array") -> Any:
        keep = pyscalars == "preserve" or (pyscalars != "convert" and not all(self.scalar_input))
        pairs = zip(self.values, self.arrays, strict=True)
        return tuple(value if keep and type(value) in (int, float, complex) else array for value, array in pairs)

    def result_type(self, extra_dtype: Any = None, ensure_inexact: bool = False) -> Any:
        extras = [extra_dtype] * (extra_dtype is not None) + [1.0] * ensure_inexact
        return np.result_type(*self.as_arrays(pyscalars="preserve"), *extras)

    def wrap(self, array: Any, to_scalar: Any = None) -> Any:
        array = np.asarray(array)
        return array[()] if to_scalar or to_scalar is None and not array.ndim else array


@composite(*named(np._core._multiarray_umath, "_array_converter"))  # type: ignore[attr-defined]
def _converter(*values: Any) -> Any:
    return _Converter(values)


@composite(*named(getattr(np._core._multiarray_umath, "_array_converter", None), "wrap"))  # type: ignore[attr-defined]
def _wrap(self: Any, array: Any, to_scalar: Any = None) -> Any:
    return _Converter(()).wrap(array, to_scalar)


@composite(np.broadcast_arrays)
def _broadcast_arrays(*args: Any, subok: bool = False) -> Any:
    values = [np.asarray(value) for value in args]
    shape = np.broadcast_shapes(*[value.shape for value in values])
    return tuple(value if value.shape == shape else np.broadcast_to(value, shape) for value in values)


@composite(np.linspace, operands="start stop")
def _linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    gap = stop - start
    fractions, step = np.linspace(0, 1, num, endpoint, retstep=True, dtype=np.finfo(np.result_type(gap, 1.0)).dtype)
    y = fractions.reshape(-1, *[1] * np.ndim(gap)) * gap + start
    if endpoint and num > 1:
        y[-1] = stop
    y = np.asarray(np.moveaxis(y, 0, axis), dtype)
    return (y, step * gap) if retstep else y


@composite(np.vectorize.__call__)
def _vectorized(self: Any, *args: Any, **kwargs: Any) -> Any:
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    varied = [key for key in given if key not in self.excluded]

    def apply(*row: Any) -> Any:
        values = given | dict(zip(varied, row, strict=True))
        return self.pyfunc(*[values[k] for k in range(len(args))], **{name: values[name] for name in kwargs})

    if self.signature is not None or not varied:
        return self._vectorize_call(apply, [given[key] for key in varied])
    inputs = np.broadcast_arrays(*[given[key] for key in varied])
    results = [apply(*row) for row in zip(*[a.ravel().tolist() for a in inputs], strict=True)]
    columns = list(zip(*results, strict=True)) if isinstance(results[0], tuple) else [results]
    kinds = self.otypes or [np.asarray(column[0]).dtype for column in columns]
    outputs = [np.array(column, kind).reshape(inputs[0].shape) for column, kind in zip(columns, kinds, strict=True)]
    return tuple(outputs) if isinstance(results[0], tuple) else outputs[0]
