"""Finds the object that `path/to/model.py:loss` or `package.module:loss` names."""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import tempfile
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from s2s.tools.kernels import python_of

from .failures import BadUsage, reported, suggestion


@dataclass(frozen=True)
class Target:
    module: ModuleType
    name: str
    function: Any
    origin: str  # the same wherever the project lies, and in whichever form it was named

    @property
    def signature(self) -> inspect.Signature:
        return inspect.signature(python_of(self.function))


def find(text: str) -> Target:
    place, colon, name = text.rpartition(":")
    if not (colon and place and all(map(str.isidentifier, name.split(".")))):
        raise BadUsage(f"`{text}` names no function. Write path/to/model.py:loss or package.module:loss.")
    is_path = place.endswith(".py") or os.sep in place or "/" in place or os.path.isfile(place)
    with _as_a_script(place):
        module = _from_path(place) if is_path else _from_name(place)
    found: Any = module
    for part in unicodedata.normalize("NFKC", name).split("."):  # as Python does with names
        if not hasattr(found, part):
            known = [key for key, value in getattr(found, "__dict__", {}).items() if _is_own_function(value, module)]
            listed = f" It defines {', '.join(known[:12])}." if known else ""
            raise BadUsage(f"{place} has no function `{name}`.{suggestion(part, known) or listed}")
        found = getattr(found, part)
    if not callable(found):
        raise BadUsage(f"`{name}` in {place} is a {type(found).__name__}, not a function.")
    file = Path(getattr(module, "__file__", None) or module.__name__)
    folders = (module.__package__ or "").split(".") if module.__package__ else []
    return Target(module, part, found, f"{'/'.join([*folders, file.name])}:{name}")


def _is_own_function(value: Any, module: ModuleType) -> bool:
    return callable(value) and getattr(getattr(value, "py_func", value), "__module__", None) == module.__name__


@contextlib.contextmanager
def _as_a_script(place: str) -> Iterator[None]:
    """The module sees none of our options, and leaves no bytecode that a quick edit could not be told from."""
    before = sys.argv, sys.dont_write_bytecode
    sys.argv, sys.dont_write_bytecode = [place], True
    importlib.invalidate_caches()
    try:
        with reported(f"{place} cannot be imported."):
            yield
    finally:
        sys.argv, sys.dont_write_bytecode = before


def _from_name(name: str) -> ModuleType:
    if not all(name.split(".")):
        raise BadUsage(f"`{name}` is neither a file nor the name of a module.")
    _search(Path.cwd(), first=True)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise BadUsage(f"there is no module `{error.name}`. Install it, or give the path of its file.") from None
        raise


def _from_path(place: str) -> ModuleType:
    path = Path(os.path.abspath(os.path.expanduser(place)))
    path = path / "__init__.py" if (path / "__init__.py").is_file() else path
    if not path.is_file():
        near = [str(Path(place).with_name(other.name)) for other in path.parent.glob("*.py")]
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise BadUsage(f"the file {place} {problem}.{suggestion(place, near)}")
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            return module
    root = _root(path)
    parts = list(path.relative_to(root).with_suffix("").parts)
    _search(root, first=True)
    if len(parts) == 1:
        return _executed(parts[0], path)
    _search(path.parent, first=False)  # where it would find its neighbours as a script
    package = importlib.import_module(".".join(parts[:-1]))
    if str(path.parent) not in map(os.path.abspath, getattr(package, "__path__", ())):
        raise BadUsage(f"{place} lies in a package `{parts[0]}`, but Python finds another module of that name first.")
    name = ".".join(parts)
    return package if parts[-1] == "__init__" else sys.modules.get(name) or _executed(name, path)


def _root(path: Path) -> Path:
    """The folder above the file's outermost package. Relative imports show a package that has no `__init__.py`."""
    imports = (node for node in ast.walk(ast.parse(path.read_bytes(), str(path))) if isinstance(node, ast.ImportFrom))
    root, levels = path.parent, max((node.level for node in imports), default=0)
    while root != root.parent and "." not in root.name and (levels > 0 or (root / "__init__.py").is_file()):
        root, levels = root.parent, levels - 1
    return root


def _search(folder: Path, first: bool) -> None:
    if str(folder) not in sys.path[: 1 if first else None]:
        sys.path.insert(0 if first else len(sys.path), str(folder))


class _FromSource(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _executed(name: str, path: Path) -> ModuleType:
    if name in sys.modules or (name == path.stem and "." in name):  # a name that nothing can import it by
        name = f"{path.stem.replace('.', '-')}-{hashlib.sha256(bytes(path)).hexdigest()[:6]}"
        sys.modules["numba"].config.CACHE_DIR = _scratch().name  # or `cache=True` would store that name for others
    spec = importlib.util.spec_from_file_location(name, path, loader=_FromSource(name, str(path)))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
