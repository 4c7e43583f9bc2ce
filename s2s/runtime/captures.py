"""Objects that generated source needs but cannot spell, such as a class defined inside a function."""

from __future__ import annotations

from typing import Any

from s2s.errors import Error

_OBJECTS: dict[str, Any] = {}


def capture(key: str, value: Any) -> None:
    _OBJECTS[key] = value


def captured(key: str) -> Any:
    if key not in _OBJECTS:
        raise Error(
            f"this source needs `{key.partition('@')[0]}`, an object of the process that generated it",
            "Generate the source again in this process, or define the object at the top level of a module.",
        )
    return _OBJECTS[key]
