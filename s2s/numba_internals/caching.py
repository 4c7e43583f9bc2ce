"""Machine code that outlives its process, in our cache or in a caller's."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterable
from typing import Any, Protocol

from numba.core import caching, compiler, serialize, sigutils
from numba.core.environment import Environment


class Store(Protocol):
    def key(self, kinds: tuple[Any, ...], processor: Any) -> str | None: ...
    def read(self, key: str) -> bytes | None: ...
    def write(self, key: str, content: bytes) -> None: ...


class _Cache(caching.NullCache):
    """What a dispatcher asks of its cache. Any failure in here is a miss."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            key = self._key(signature, context.codegen())
            if key and (content := self._store.read(key)):
                context.refresh()
                return compiler.CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(Exception):
            key = self._key(signature, result.codegen)
            if key and not (result.lifted or result.library.has_dynamic_globals):
                self._store.write(key, serialize.dumps(result._reduce()))

    def _key(self, signature: Any, codegen: Any) -> str | None:
        return self._store.key(tuple(sigutils.normalize_signature(signature)[0]), codegen.magic_tuple())


def cache_in(dispatcher: Any, store: Store) -> None:
    """Make a function look in `store` before it compiles, and put there what it does compile."""
    dispatcher._cache = _Cache(store)


def overload_modules(functions: Iterable[Any]) -> set[str]:
    """The modules of the `@overload` functions that were candidates for the calls in these, as compiled so far."""
    versions = (version for function in functions for version in getattr(function, "overloads", {}).values())
    kinds = {kind for version in versions for kind in getattr(version.type_annotation, "typemap", {}).values()}
    templates: Any = (t for kind in kinds for t in (*getattr(kind, "templates", ()), getattr(kind, "template", None)))
    choosers = (template._overload_func for template in templates if hasattr(template, "_overload_func"))
    # Numba makes some of its own with `exec`, which leaves them no `__module__`.
    return {f.__module__ or getattr(f, "__globals__", {}).get("__name__", "") for f in choosers}


class _PortableEnvironment(Environment):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, (_, *rest) = super().__reduce__()
        return rebuild, (__name__, *rest)


def make_portable(result: Any) -> Any:
    """Let a `cache=True` function call this version of a generated function.

    Loading that caller imports the module of every function in its machine code, and ours exist in one process only.
    """
    for environment in (result.environment, *result._find_referenced_environments()):
        if environment.globals.get("__name__", "").startswith("s2s_generated_"):
            environment.__class__ = _PortableEnvironment
    return result
