"""The one rule of MPI. A tangent travels with its message, and an adjoint travels back to the sender.

    rank 0: send(x, 1)          reverse, rank 1: send(d_y, 0)
    rank 1: y = recv(0)         reverse, rank 0: d_x += recv(1)

A sealed message holds a pickle with holes, the active leaves that fill them, and one layer for each derivative in
progress. A layer says how many leaves that derivative has seen and which of them are active. In forward mode their
tangents follow them; in reverse mode it also has the number that their adjoints will be sent back under.
"""

from __future__ import annotations

import io
import itertools
import pickle
from typing import Any

import numpy as np

from s2s.errors import Error
from s2s.host.arithmetic import is_float
from s2s.host.forward import Forward, tangent_in
from s2s.host.level import Level
from s2s.host.linear import Linear
from s2s.host.reach import reachable, touches
from s2s.host.reverse import Reverse
from s2s.host.table import Shadow
from s2s.interop.mpi import wire
from s2s.interop.mpi.ranks import Ranks, ranks_of, stack


def _received_outside() -> None:
    raise Error(
        "a rank that takes a derivative has sent active data to one that does not",
        "Take the derivative on this rank too, or send s2s.stop_gradient(x).",
    )


class _Seal:
    def __reduce__(self) -> tuple[Any, ...]:
        return _received_outside, ()


_SEAL = pickle.dumps(_Seal(), 2)  # a whole pickle, so that a plain `recv` of a sealed message says what is wrong
_START = len(_SEAL) + 8
_numbers = itertools.count()


def _frozen(leaf: Any) -> tuple[Any, ...]:
    """An array in built-in types. NumPy's own pickle costs more than all the rest of a small message."""
    if type(leaf) is not np.ndarray or leaf.dtype.kind not in "fc" or not leaf.dtype.isnative:
        return (leaf,)
    order: Any = "F" if leaf.flags.fnc else "C"
    return leaf.shape, leaf.dtype.char, leaf.tobytes(order), 0, None, order


def _thawed(parts: tuple[Any, ...]) -> Any:
    leaf = np.ndarray(*parts) if len(parts) > 1 else parts[0]
    return leaf.copy("K") if isinstance(leaf, np.ndarray) else leaf


def is_active(level: Level | None, *values: Any) -> bool:
    """Whether any derivative in progress finds active data in these."""
    return any([touches(each, values) for each in stack(level)])


def is_sealed(data: bytes | bytearray) -> bool:
    return data.startswith(_SEAL)


def plain_size(message: bytes | bytearray) -> int:
    """How many bytes a plain call would have sent. For an object, an estimate."""
    return int.from_bytes(message[len(_SEAL) : _START]) if is_sealed(message) else len(message)


class _Splitter(pickle.Pickler):
    """Pickles all but the active leaves."""

    def __init__(self, file: io.BytesIO, levels: list[Level]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.levels, self.leaves, self.places = levels, list[Any](), dict[int, int]()

    def persistent_id(self, value: Any) -> int | None:
        if id(value) not in self.places and self.is_leaf(value):
            self.places[id(value)] = len(self.leaves)
            self.leaves.append(value)
        return self.places.get(id(value))

    def is_leaf(self, value: Any) -> bool:
        return is_float(value) and any([level.find(value) is not None for level in self.levels])


class _Joiner(pickle.Unpickler):
    def __init__(self, data: bytes, leaves: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self.leaves = leaves

    def persistent_load(self, place: int) -> Any:
        return self.leaves[place]


def _split(value: Any, levels: list[Level]) -> tuple[bytes, list[Any]]:
    file = io.BytesIO()
    splitter = _Splitter(file, levels)
    splitter.dump(value)
    if any(id(leaf) not in splitter.places and splitter.is_leaf(leaf) for leaf in reachable([value])):
        raise Error(
            f"a {type(value).__name__} holds active data that its pickle does not hold as it is",
            "Send its arrays and numbers, in a tuple or a dict.",
        )
    return file.getvalue(), splitter.leaves


def _link(level: Level, rank: int) -> Ranks:
    if isinstance(level, Linear):
        raise Error(
            "a Jacobian or a Hessian is taken across ranks, each of which would sweep for its own rows or columns",
            "Take products with s2s.vjp, s2s.jvp or s2s.hvp on every rank.",
        )
    ranks = ranks_of(level)
    ranks.meet(rank, active=True)
    return ranks


def sealed(level: Level | None, value: Any, rank: int) -> bytes:
    """Record that a value is sent to a rank of COMM_WORLD, and give the message."""
    levels, layers = stack(level), []
    holes, leaves = _split(value, levels) if levels and not is_float(value) else (None, [value])
    for each in levels:
        found = {k: shadow for k, leaf in enumerate(leaves) if (shadow := each.find(leaf)) is not None}
        number = None if isinstance(each, Forward) else next(_numbers)
        layers.append((len(leaves), list(found), number))
        if found:
            _link(each, rank).unclaimed[rank] += 1
            if isinstance(each, Reverse):
                each.record(_receive_adjoints, rank, number, list(found.values()))
            else:
                leaves += map(tangent_in, found.values())
    body = pickle.dumps((holes, list(map(_frozen, leaves)), layers), pickle.HIGHEST_PROTOCOL)
    return _SEAL + (value.nbytes if isinstance(value, np.ndarray) else len(body)).to_bytes(8) + body


def opened(level: Level | None, message: bytes | bytearray, rank: int) -> Any:
    """The value in a sealed message from a rank of COMM_WORLD, active wherever it was for the sender."""
    holes, frozen, layers = pickle.loads(memoryview(message)[_START:])
    leaves, levels = list(map(_thawed, frozen)), stack(level)
    if [isinstance(each, Forward) for each in levels] != [number is None for *_, number in layers]:
        raise Error(
            f"rank {rank} takes another kind of derivative than this rank does",
            "Call the same function of s2s on every rank.",
        )
    for each, (size, active, number) in zip(levels[::-1], layers[::-1], strict=True):
        if active:
            _link(each, rank).claimed[rank] += 1
            if isinstance(each, Reverse):
                each.record(_send_adjoints, rank, number, [each.new_shadow(leaves[k]) for k in active])
            elif isinstance(each, Forward):
                for k, tangent in zip(active, leaves[size:], strict=False):
                    each.assign(leaves[k], 0.0 if tangent is None else tangent)
    return leaves[0] if holes is None else _Joiner(holes, leaves).load()


def _send_adjoints(level: Reverse, rank: int, number: int, shadows: list[Shadow]) -> None:
    """They are sealed only for an outer derivative, to which they may be active."""
    adjoints = list(map(tangent_in, shadows))
    wire.tell(rank, number, sealed(level.below, adjoints, rank) if level.below else list(map(_frozen, adjoints)))


def _receive_adjoints(level: Reverse, rank: int, number: int, shadows: list[Shadow]) -> None:
    note = wire.hear(rank, number)
    adjoints = map(_thawed, note) if isinstance(note, list) else opened(level.below, note, rank)
    for shadow, adjoint in zip(shadows, adjoints, strict=True):
        if adjoint is not None:
            level.accumulate(shadow, adjoint)
