"""Finds and loads `s2s.derived.NAME` for each importable module NAME. It answers for no other import."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import importlib.abc
import importlib.util
import linecache
import pkgutil
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from s2s.tools.hook import members


class Finder(importlib.abc.MetaPathFinder):
    def __init__(self, package: str) -> None:
        self.prefix = f"{package}."

    def find_spec(self, fullname: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if not fullname.startswith(self.prefix):
            return None
        name = fullname.removeprefix(self.prefix)
        parent, _, last = name.rpartition(".")
        home = importlib.import_module(parent) if parent else None
        if name in sys.modules or ((home is None or hasattr(home, "__path__")) and importlib.util.find_spec(name)):
            # As a package, so that `from ... import wrong_name` comes back here and can be given a suggestion.
            return ModuleSpec(fullname, Loader(name), origin=f"<{fullname}>", is_package=True)
        modules = [found.name for found in pkgutil.iter_modules(getattr(home, "__path__", []) if home else None)]
        if home is not None and (members.parse(last) or hasattr(home, last) or not hasattr(home, "__path__")):
            raise ModuleNotFoundError(_missing(home, last, modules), name=name)
        if hint := _suggestion(last, [*modules, *(members.names(home) if home else ())]):
            raise ModuleNotFoundError(f"No module named {name!r}.{hint}", name=name)
        return None


class Loader(importlib.abc.InspectLoader):
    def __init__(self, primal: str) -> None:
        self.primal = primal

    def is_package(self, fullname: str) -> bool:
        return True

    def get_source(self, fullname: str) -> str:
        primal = importlib.import_module(self.primal)
        return members.module_source(primal, self.primal, members.names(primal))

    def exec_module(self, module: ModuleType) -> None:
        namespace, primal = vars(module), importlib.import_module(self.primal)
        for name in [name for name, value in namespace.items() if members.parse(name) and callable(value)]:
            del namespace[name]  # a reload must not keep the derivative of a function that has gone
        module.__file__ = f"<{module.__name__}>"
        self._run(namespace, module.__file__, self.get_source(module.__name__), members.names(primal))

        def late(name: str) -> Any:
            """For a function that the module imports, defines later or makes on demand."""
            primal = importlib.import_module(self.primal)
            if name.startswith("__") or not members.resolve(primal, name):
                raise AttributeError(_missing(primal, name))
            self._run(namespace, f"<{module.__name__}.{name}>", members.function_source(primal, name), [name])
            return namespace[name]

        namespace["__getattr__"] = late

    def _run(self, namespace: dict[str, Any], file: str, source: str, names: Iterable[str]) -> None:
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        exec(compile(source, file, "exec"), namespace)
        for name in names:
            with contextlib.suppress(TypeError, ValueError):  # a callable may have no signature
                members.complete(namespace[name], namespace["_primal"])


def _suggestion(name: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(name, list(known), 3, 0.7)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def _missing(primal: ModuleType, name: str, modules: Iterable[str] = ()) -> str:
    known, parsed = members.names(primal), members.parse(name)
    subjects = {name, *(subject for _, subject in parsed)}
    own = [other for other in known if any(subject in subjects for _, subject in members.parse(other))]
    hint = f" Did you mean {' or '.join(map(repr, own))}?" if own else _suggestion(name, [*known, *modules])
    return f"{primal.__name__!r} has no derivative {name!r}.{hint or ' Names are like grad_loss or step_reverse.'}"


def install(package: str) -> None:
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.append(Finder(package))
