"""Where a derivative call begins and ends: each argument becomes a variable of its own, and its effects go back."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s import device_arrays
from s2s.errors import Error, Span
from s2s.host import arithmetic, devices, trees, typed
from s2s.host.arithmetic import is_float
from s2s.host.depth import DEEPER
from s2s.host.forward import tangent_in
from s2s.host.level import Level, within
from s2s.host.memory import Region, Watch, empty_alike, is_whole, overlap, same_bits, zeroed
from s2s.host.origin import located, name_of
from s2s.host.peers import together
from s2s.host.reach import surely_apart
from s2s.host.searches.points import require_known
from s2s.host.table import Args, Kwargs, Shadow, load_rules

_WORTH_LENDING = 100_000  # bytes: a copy takes longer than a search for other names of the array


@dataclasses.dataclass(eq=False)
class _Private:
    watch: Watch
    copy: np.ndarray
    region: Region


class Boundary:
    """Hands the function private copies of its active arguments, so that no other name for them is active."""

    def __init__(self, level: Level, function: Any) -> None:
        load_rules()
        self.level, self.function = level, function
        self.arrays: list[_Private] = []
        self.nodes: list[tuple[Any, Any, dict[Any, Any]]] = []  # original, copy, and what the original held
        self.originals: dict[int, tuple[Any, Any]] = {}

    def admit(self, tree: Any, shadows: list[Shadow], top: bool = True) -> Any:
        """An active copy of a tree. The shadows of its float leaves are appended to `shadows`."""
        parts = trees.children(tree)
        if parts is not None:
            if top and not any([is_float(leaf) for leaf in trees.leaves(tree)]):  # which also refuses a cycle
                return tree
            copy = trees.rebuilt(tree, {key: self.admit(part, shadows, False) for key, part in parts.items()})
            for name in list(getattr(copy, "__dict__", ())):  # what was cached from the original would be constant
                if isinstance(getattr(type(copy), name, None), functools.cached_property):
                    del vars(copy)[name]
            if typed.is_typed(tree):
                items, copy = copy, typed.blank(typed.type_of(tree))
                typed.refill(self.level, copy, items)
            if not isinstance(tree, tuple):
                self.nodes.append((tree, copy, _state(tree)))
        elif isinstance(tree, np.ndarray) and is_float(tree):
            copy = self._private(tree)
            shadows.append(self.level.activate(copy))
        elif device_arrays.is_device(tree) and is_float(tree):
            copy = self.level.lower(devices.copy, tree)
            shadows.append(self.level.activate(copy))
            self.level.devices.originals.append(devices.Original(tree, copy))
        elif is_float(tree):
            copy = self.level.lower(arithmetic.fresh, tree)
            shadows.append(self.level.track(copy))
        else:
            return tree
        self.originals[id(copy)] = copy, tree
        return copy

    def lend(self, array: Any, others: Any, shadows: list[Shadow]) -> bool:
        """Make a large array itself active, if the function has no other name for its memory."""
        level = self.level
        if type(array) is not np.ndarray or array.nbytes < _WORTH_LENDING or level.below is not None:
            return False
        if not (array.dtype.kind in "fc" and array.flags.c_contiguous and is_whole(array)):
            return False
        if level.memory.region(array) or not surely_apart(array, (self.function, others), array.nbytes / 2000):
            return False
        region = level.memory.register(array)
        region.shadow = zeroed(array.nbytes)
        level.allocated(region.shadow)
        shadows.append(region.view(array))
        level.arguments.append(array)
        return True

    def _private(self, array: np.ndarray) -> np.ndarray:
        if type(array) not in (np.ndarray, np.memmap, np.recarray):
            raise self.refusal(
                f"an argument is a {type(array).__name__}, whose arithmetic is not that of a plain array",
                "Pass np.asarray(x).",
            )
        copy = empty_alike(array)
        self.level.lower(operator.setitem, copy, ..., array)
        copy.flags.writeable = array.flags.writeable
        self.level.arguments.append(copy)
        if array.size:
            watch, region = Watch(array), self.level.memory.register(array)
            region.watches += (watch,)
            self.arrays.append(_Private(watch, copy, self.level.memory.register(copy)))
        return copy

    def run_recorded(self, args: Args, kwargs: Kwargs) -> Any:
        return together(self.level, (self.function, args, kwargs), self._run, args, kwargs)

    def _run(self, args: Args, kwargs: Kwargs) -> Any:
        level = self.level
        try:
            with within(None), DEEPER:
                result = level.call(self.function, *args, **kwargs)
        except BaseException as error:
            self._return_effects()
            if level.refusal is not None and isinstance(error, Exception) and error is not level.refusal:
                raise self._placed(level.refusal) from None
            raise
        if (refusal := level.refusal or level.doubt) is not None:
            raise self._placed(refusal)
        self._check_overlaps()
        self._return_effects()
        return result

    def _check_overlaps(self) -> None:
        for private in self.arrays:
            watch = private.watch
            shared = watch.before is not None
            if private.region.written:
                shared = shared or any(p is not private and overlap(p.watch.array, watch.array) for p in self.arrays)
            if shared and (private.region.written or not same_bits(watch.before, watch.array)):  # type: ignore[arg-type]
                raise self._overlap_refusal()
        if self.level.devices.originals and self.level.devices.clashes(self.level):
            raise self._overlap_refusal()

    def _overlap_refusal(self) -> Error:
        return self.refusal(
            f"`{name_of(self.function)}` overwrites memory that an active argument shares with another "
            "argument or a captured array",
            "Each argument is a variable of its own, so pass a copy of one of them.",
        )

    def _return_effects(self) -> None:
        for private in self.arrays:
            if private.region.written:
                self.level.lower(operator.setitem, private.watch.array, ..., private.copy)
        for each in self.level.devices.originals and self.level.devices.overwritten(self.level):
            self.level.lower(arithmetic.store, each.array, ..., each.copy)
        for original, copy, before in self.nodes:
            after = {key: self.restored(part) for key, part in _state(copy).items()}
            if list(after) != list(before) or any(after[key] is not before[key] for key in after):
                if typed.is_typed(original):
                    typed.refill(self.level, original, typed.plain(original, after))
                else:
                    trees.refill(original, after)

    def counts(self, value: Any, is_loss: bool) -> bool:
        """Whether what the function returns on this process gets an adjoint."""
        try:
            return self.level.peers.counts(value, is_loss)
        except Error as error:
            error.span = error.span or Span.of(self.function)
            self.level.peers.fail(error, ())
            raise

    def restored(self, value: Any) -> Any:
        """The caller's own object, for one of the copies."""
        return self.originals.get(id(value), (value, value))[1]

    def refusal(self, cause: str, remedy: str) -> Error:
        return self._placed(Error(cause, remedy))

    def _placed(self, error: Error) -> Error:
        return error if error.span is not None else located(error.called_from(Span.of(self.function)))


def mirrored(level: Level, tree: Any, shadows: Sequence[Shadow | None], copy: bool = True) -> Any:
    """A tree like this one, with what the shadows of its float leaves hold, and None for the other leaves."""
    require_known(level, shadows)
    remaining = iter(shadows)

    def read(leaf: Any) -> Any:
        if not is_float(leaf):
            return None
        shadow = next(remaining)
        if device_arrays.is_device(leaf):
            zeros = shadow is None
            return device_arrays.filled(leaf.shape, leaf.dtype, 0, leaf) if zeros else level.lower(devices.copy, shadow)
        if not isinstance(leaf, np.ndarray):
            return level.lower(arithmetic.cast, None if shadow is None else tangent_in(shadow), leaf)
        if not isinstance(shadow, np.ndarray):
            return np.zeros(leaf.shape, leaf.dtype)
        return level.lower(arithmetic.copy, shadow) if copy or not shadow.flags.forc else shadow

    return trees.mapped(read, tree)


def _state(node: Any) -> dict[Any, Any]:
    """The parts of a node, and for a dataclass its other attributes too."""
    parts = trees.children(node) or {}
    return parts if isinstance(node, (list, dict)) or typed.is_typed(node) else parts | getattr(node, "__dict__", {})
