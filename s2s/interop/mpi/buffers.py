"""mpi4py's ways to name a buffer, such as `a`, `[a, MPI.DOUBLE]` and `[a, count, column_type]`, as NumPy indices."""

from __future__ import annotations

import gc
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from s2s.errors import Error
from s2s.host import arithmetic
from s2s.host.level import Level
from s2s.interop.mpi import wire
from s2s.interop.mpi.messages import is_active


class Items(NamedTuple):
    """The elements of a buffer that a call reads or writes, in the order that they travel in."""

    flat: np.ndarray
    key: Any  # a slice, or an array of indices
    size: int

    def part(self, start: int, size: int) -> Items:
        if isinstance(self.key, slice):
            return Items(self.flat, slice(self.key.start + start, self.key.start + start + size), size)
        return Items(self.flat, self.key[start : start + size], size)

    def blocks(self, count: int) -> list[Items]:
        if self.size % count:
            raise ValueError(f"message: cannot infer count, {self.size} entries are no multiple of {count} blocks")
        return [self.part(k * (self.size // count), self.size // count) for k in range(count)]

    def read(self, level: Level) -> np.ndarray:
        whole = isinstance(self.key, slice) and self.size == self.flat.size
        return self.flat if whole else level.hooks.getitem(self.flat, self.key)

    def write(self, level: Level, data: Any) -> None:
        """Store what has arrived, which may be shorter."""
        if not isinstance(data, np.ndarray) or data.dtype != self.flat.dtype:
            given = getattr(data, "dtype", type(data).__name__)
            raise Error(
                f"active data of type {given} arrives in a buffer of {self.flat.dtype}",
                "Use the same dtype at both ends, and match a lower-case send with a lower-case receive.",
            )
        if data.size > self.size:
            raise MPI.Exception(MPI.ERR_TRUNCATE)
        level.hooks.setitem(self.flat, self.key if data.size == self.size else self.part(0, data.size).key, data)


def _parts(spec: Any) -> tuple[Any, int | None, int, MPI.Datatype | None]:
    """The buffer, the count, the displacement and the datatype."""
    if not isinstance(spec, (list, tuple)):
        return spec, None, 0, None
    buffer, *rest = spec
    kind = rest.pop() if rest and isinstance(rest[-1], (MPI.Datatype, str)) else None
    extent: Any = rest[0] if rest and isinstance(rest[0], (list, tuple)) else rest
    count, start = (list(extent) + [None, None])[:2]
    return buffer, count, start or 0, MPI.Datatype.fromcode(kind) if isinstance(kind, str) else kind


def as_array(level: Level, spec: Any) -> Any:
    """A NumPy scalar is a buffer too, for sending."""
    if isinstance(spec, (list, tuple)) and spec:
        return [as_array(level, spec[0]), *spec[1:]]
    return level.call(np.array, spec) if isinstance(spec, np.inexact) else spec


def items(spec: Any, blocks: int = 1) -> Items:
    """With `blocks`, a count is that of one block, as for the root of `Gather`."""
    if type(spec) is np.ndarray and spec.ndim == 1 and spec.flags.c_contiguous:
        return Items(spec, slice(0, spec.size), spec.size)
    array, count, start, kind = _parts(spec)
    if not isinstance(array, np.ndarray):
        raise Error(
            f"active data travels in a {type(array).__name__}", "Use a NumPy array as the buffer, at both ends."
        )
    if not array.flags.forc:
        raise ValueError("ndarray is not contiguous")
    flat = np.asarray(array).ravel("K")
    if kind is not None and not kind.is_predefined:
        return _derived(flat, None if count is None else count * blocks, start, kind)
    unit = flat.itemsize if kind is None else kind.size
    low = start * unit
    high = flat.nbytes if count is None else low + count * blocks * unit
    if low % flat.itemsize or high % flat.itemsize or not 0 <= low <= high <= flat.nbytes:
        raise _misfit(flat)
    return Items(flat, slice(low // flat.itemsize, high // flat.itemsize), (high - low) // flat.itemsize)


def _derived(flat: np.ndarray, count: int | None, start: int, kind: MPI.Datatype) -> Items:
    """MPI itself tells which elements a datatype picks, when it packs their numbers."""
    count = flat.nbytes // kind.extent - start if count is None else count
    low = start * kind.extent + kind.true_lb
    if count and (low < 0 or low + (count - 1) * kind.extent + kind.true_extent > flat.nbytes) or flat.itemsize % 4:
        raise _misfit(flat)
    words = flat.itemsize // 4
    data = packed([np.arange(flat.size * words, dtype=np.uint32), (count, start), kind])
    picked = np.frombuffer(data, np.uint32, len(data) // 4).astype(np.intp)
    key = picked[::words] // words
    if len(data) % 4 or not np.array_equal(picked, (key[:, None] * words + np.arange(words)).ravel()):
        raise _misfit(flat)
    return Items(flat, key, key.size)


def _misfit(flat: np.ndarray) -> Error:
    return Error(
        f"the count and the datatype do not pick whole elements within this array of {flat.size} {flat.dtype}",
        "Pass the whole array, with a datatype that matches its dtype.",
    )


def check_summable(spec: Any) -> None:
    array, _, _, kind = _parts(spec)
    if kind is not None and kind.typestr != array.dtype.str[1:]:
        raise Error(f"an array of {array.dtype} is summed as another type", "Leave the datatype out.")


def packed(spec: Any) -> Any:
    """A copy of the bytes that MPI would send."""
    if type(spec) is np.ndarray and spec.flags.forc and spec.dtype.kind in "fciub":
        return spec.tobytes("A")
    request, status = MPI.COMM_SELF.Isend(spec, 0, wire.note_tag()), MPI.Status()
    MPI.COMM_SELF.Probe(0, wire.note_tag(), status)
    data = wire.take(MPI.COMM_SELF, status)
    request.Wait()
    return data


def unpack(level: Level, data: bytearray, spec: Any) -> None:
    """Receive constant data."""
    active = is_active(level, spec)
    MPI.COMM_SELF.Sendrecv([data, MPI.PACKED], 0, wire.note_tag(), spec, 0, wire.note_tag())
    if active:
        target = items(spec)
        deactivate(level, target.part(0, len(data) // target.flat.itemsize))


def deactivate(level: Level, target: Items) -> None:
    """MPI has overwritten these with constants."""
    target.write(level, arithmetic.copy(target.flat[target.key]))


def held_by(handle: Any, depth: int = 7) -> list[Any]:
    """The memory that a request or a window reads and writes."""
    if isinstance(handle, MPI.buffer):
        return [handle.obj]
    inner = [part for part in gc.get_referents(handle) if not isinstance(part, type)] if depth else []
    return [array for part in inner for array in held_by(part, depth - 1)]
