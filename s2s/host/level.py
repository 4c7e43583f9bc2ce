"""One derivative in progress: what is active, and the few operations that both modes must implement."""

from __future__ import annotations

import operator
import threading
from collections import deque
from collections.abc import Callable
from types import CellType
from typing import Any

import numpy as np

from s2s.device_arrays import LIBRARY
from s2s.errors import Error, Span
from s2s.host import calls
from s2s.host.devices import DeviceMemory
from s2s.host.memory import Memory
from s2s.host.origin import located
from s2s.host.peers import ALONE
from s2s.host.searches.comparisons import REMEMBERED
from s2s.host.searches.points import Point
from s2s.host.syntax import Hooks
from s2s.host.table import Links, Shadow, Slot


class _Current(threading.local):
    level: Level | None = None


_current = _Current()


def current() -> Level | None:
    """The level whose code has called s2s, if any."""
    return _current.level


class within:
    """A context in which this level is the current one."""

    __slots__ = ("level", "outer")

    def __init__(self, level: Level | None) -> None:
        self.level = level

    def __enter__(self) -> None:
        self.outer, _current.level = _current.level, self.level

    def __exit__(self, *details: object) -> None:
        _current.level = self.outer


class Level:
    """The state of one derivative. `call` runs a function at this level, and `lower` at the level below."""

    tracer: Any = None  # under a ceiling on memory, it sees each operation first
    later: Any = None  # once a search has picked a point: the active numbers
    spoiled: Span | None = None  # a search that has made tangents unknown

    def __init__(self) -> None:
        self.stand_on(current())
        self.memory, self.devices = Memory(), DeviceMemory()
        self.scalars: dict[int, Slot] = {}
        self.texts: dict[int, str] = {}  # active scalars as text, which must not become numbers again
        self.mirrors: set[Any] = set()  # of typed containers, which last as long as the outermost level
        self.cell = CellType(Hooks(self))
        self.entered: set[str] = set()  # packages that have seen active data, and so may have kept it
        self.arguments: list[np.ndarray] = []  # the active arrays that the function was given
        self.unbuffered: dict[int, Any] = {}  # the `np.nditer` objects that are known to yield views
        self.comparisons: deque[tuple[Any, ...]] = deque(maxlen=REMEMBERED)  # the latest, of active numbers
        self.places: dict[Any, Any] = {}  # what each comparison in the source has seen
        self.exported = ""  # a call that has written active data to a file or to text
        self.doubt: Error | None = None  # a refusal that stands only if the function goes on to return
        self.familiar: dict[Any, Any] = {}  # by jitted function, what makes its next call quicker
        self.untranslated: set[Any] = set()  # plain functions, with their arguments' classes, that must be recorded
        self.peers = ALONE
        self.refusal: Error | None = None  # kept, so that the user's `except` cannot turn it into a silent zero

    @property
    def hooks(self) -> Hooks:
        return self.cell.cell_contents

    @property
    def follows_calls(self) -> bool:
        """Whether each call of a jitted function must be a step of its own."""
        return False

    def stand_on(self, below: Level | None) -> None:
        self.below = below
        self.lower: Callable[..., Any] = operator.call if below is None else below.call

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return calls.call(self, function, args, kwargs)

    def enter(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call a function of s2s that starts a level of its own on top of this one."""
        with within(self):
            return function(*args, **kwargs)

    def find(self, value: Any) -> Shadow | None:
        """The shadow of an array or a scalar, if it is active."""
        if isinstance(value, np.ndarray):
            return self.memory.shadow(value)
        return self.devices.shadow(self, value) if LIBRARY[type(value)] else self.scalars.get(id(value))

    def activate(self, array: np.ndarray, written: bool = False, stream: Any = 0) -> np.ndarray:
        """The shadow of an array, made if need be. That of a device array is cleared on the `stream`."""
        if not isinstance(array, np.ndarray):
            return self.devices.activate(self, array, written, stream)
        if not array.size:
            return np.zeros(array.shape, array.dtype)
        region = self.memory.register(array)
        if region.watches:
            self.memory.shadow(array)
        if region.shadow is None:
            region.shadow = np.zeros(region.end - region.start, np.uint8)
            self.allocated(region.shadow)
        region.written |= written
        return region.view(array)

    def new_shadow(self, result: Any) -> Shadow:
        """Make active a value that an operation has just made."""
        if not isinstance(result, np.ndarray):
            return self.activate(result) if LIBRARY[type(result)] else self.track(result)
        if result.base is not None or not result.flags.c_contiguous or not result.size:
            return self.activate(result)
        shadow = np.zeros(result.shape, result.dtype)
        self.memory.adopt(result, shadow)
        self.allocated(shadow)
        return shadow

    def allocated(self, shadow: Any) -> None:
        """Some memory has got its shadow."""

    def calling(self, function: Any, args: tuple[Any, ...]) -> None:
        """Active data is about to reach a jitted function."""

    def track(self, scalar: Any, shadow: Any = None) -> Slot:
        """Make a scalar active. It must be an object that nothing else holds yet."""
        slot = self.scalars[id(scalar)] = Slot(scalar, shadow)
        return slot

    def refuse(self, error: Error) -> Error:
        error = located(error)
        self.refusal = self.refusal or error
        return error

    def close(self) -> None:
        """Forget all activity. Code of this level that still runs, such as a generator, now runs as it is written."""
        self.memory, self.scalars, self.texts, self.arguments = Memory(), {}, {}, []
        self.devices = DeviceMemory()
        self.unbuffered, self.familiar, self.places, self.later = {}, {}, {}, None
        self.mirrors = set()
        self.cell.cell_contents = Hooks(self.below or _IDLE)

    def save(self, value: Any) -> Any:
        """A value as it is now, for as long as this level will need it."""
        return value

    def define(self, result: Any, links: Links, private: bool = False) -> None:
        """A new value is the sum of `links`. Unless they are `private`, the saved arrays may be overwritten later."""
        raise NotImplementedError

    def picked(self, shadow: Shadow, point: Point) -> None:
        """A search has picked this value, so nothing that is asked for may depend on it."""
        raise NotImplementedError

    def gathered(self, result: Any, shadow: np.ndarray, key: Any) -> None:
        """A new value is `array[key]`, for the array of this shadow."""
        raise NotImplementedError

    def stored(self, shadow: np.ndarray, key: Any, value: Shadow | None) -> None:
        """`array[key] = value` has run."""
        raise NotImplementedError

    def added(self, shadow: np.ndarray, key: Any, value: Shadow) -> None:
        """`np.add.at(array, key, value)` has run."""
        raise NotImplementedError


_IDLE = Level()
