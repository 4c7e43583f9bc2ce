"""Stand-ins that let the recorder see the special methods that built-in functions call.

What such a method returns has no derivative, but on the way it may fill a lazy attribute that is read later.
"""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any

from s2s.host.calls import lookup
from s2s.host.origin import package_of

if TYPE_CHECKING:
    from s2s.host.syntax import Hooks


def _is_users(value: Any, name: str) -> bool:
    method = lookup(type(value), name)
    if type(method) is not FunctionType or hasattr(method, "__wrapped__"):
        return False
    return package_of(method.__code__.co_filename) is None and method.__code__.co_filename != "<string>"


class _StandIn:
    def __init__(self, hooks: Hooks, value: Any) -> None:
        self.hooks, self.container = hooks, value

    def _call(self, name: str, *args: Any) -> Any:
        method = getattr(self.container, name)
        return self.hooks.call(method, *args) if _is_users(self.container, name) else method(*args)

    def __repr__(self) -> str:
        return self._call("__repr__")

    def __str__(self) -> str:
        return repr(self) if type(self.container).__str__ is object.__str__ else self._call("__str__")

    def __format__(self, spec: str) -> str:
        plain = not spec and type(self.container).__format__ is object.__format__
        return str(self) if plain else self._call("__format__", spec)

    def __contains__(self, item: Any) -> Any:
        return self._call("__contains__", item)

    def __lt__(self, other: Any) -> Any:
        return self.hooks.compare("Lt", self.container, other.container if type(other) is _StandIn else other)

    def __gt__(self, other: Any) -> Any:
        return self.hooks.compare("Gt", self.container, other.container if type(other) is _StandIn else other)


def printable(hooks: Hooks, value: Any) -> Any:
    own = any(_is_users(value, name) for name in ("__repr__", "__str__", "__format__"))
    return _StandIn(hooks, value) if own else value


def searchable(hooks: Hooks, container: Any) -> Any:
    return _StandIn(hooks, container) if _is_users(container, "__contains__") else container


def ordering(hooks: Hooks, key: Any) -> Any:
    """The `key` for a function that compares items."""

    def comparable(item: Any) -> Any:
        value = item if key is None else hooks.call(key, item)
        own = not isinstance(value, (int, float)) and (_is_users(value, "__lt__") or _is_users(value, "__gt__"))
        return _StandIn(hooks, value) if own else value

    return comparable
