"""The globals of a generated module: its imports and constants, and the objects behind their names."""

from __future__ import annotations

import builtins
import cmath
import enum
import math
import operator
import random
import sys
from collections import defaultdict
from collections.abc import Hashable
from types import ModuleType
from typing import Any

import gast
import numba
import numpy as np
from numba import types

from s2s import runtime
from s2s.emit.syntax import Node, assign, attribute, call, identifier, literal, name, tuple_of, unused
from s2s.ir.nodes import Const
from s2s.ir.types import BOOL, FLOAT, INT, is_number, is_numeric_array, machine_type, numpy_class

_MODULES = {"math": math, "cmath": cmath, "np": np, "operator": operator, "random": random}
_NUMPY_PARTS = ("linalg", "random", "fft")
_RESERVED = {*_MODULES, *vars(builtins), *runtime.__all__, "njit", "prange", "types"}
_LONGEST_LITERAL = 4096  # elements of an array


class Header:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}  # every global but the functions
        self.captured: dict[str, Any] = {}
        self.foreign = False  # whether some name stands for code or data that the text does not show
        self.used: set[str] = set()  # the globals that the current function refers to
        self._taken = set(_RESERVED)
        self._known: dict[Hashable, str] = {}
        self._modules: dict[str, str] = {}
        self._imports: dict[str, dict[str, str]] = defaultdict(dict)
        self._constants: list[Node] = []

    def reserve(self, hint: str) -> str:
        chosen = unused(identifier(hint, "value"), self._taken)
        self._taken.add(chosen)
        return chosen

    def use(self, text: str) -> Node:
        self.used.add(text)
        return name(text)

    def statements(self) -> list[list[Node]]:
        """The imports of the standard library, of other packages, and the constants."""
        standard, others = list[Node](), list[Node]()
        for alias, module in sorted(self._modules.items(), key=lambda item: item[1]):
            node = gast.Import([gast.alias(module, None if alias == module else alias)])
            (standard if module in sys.stdlib_module_names else others).append(node)
        for module, members in sorted(self._imports.items()):
            aliases = [
                gast.alias(member, None if alias == member else alias) for alias, member in sorted(members.items())
            ]
            (standard if module in sys.stdlib_module_names else others).append(gast.ImportFrom(module, aliases, 0))
        return [standard + others, self._constants]

    def constant(self, const: Const) -> Node:
        value = const.value
        if is_number(const.type) and not isinstance(value, enum.Enum):
            node = self._number(value, const.type)
            standard = const.name.lower() in ("pi", "e", "inf", "nan") and repr(
                getattr(np, const.name.lower())
            ) == repr(value)
            if standard:
                return attribute(self.module("np"), const.name.lower())
            return self._define((const.key, const.name), const.name, value, lambda: node) if const.name else node
        return self.object(value, const.name)

    def object(self, value: Any, hint: str = "") -> Node:
        if value is None or value is Ellipsis or type(value) in (str, bytes, int, bool):
            return literal(value)
        if isinstance(value, enum.Enum):
            return attribute(self.object(type(value)), value.name)
        if isinstance(value, types.Type):
            return self._type(machine_type(value))
        if isinstance(value, np.ndarray) and value.size <= _LONGEST_LITERAL and value.dtype.kind in "biufc":
            if value.flags.c_contiguous or value.flags.f_contiguous:
                return self._define(id(value), hint, value, lambda: self._array(value))
        if isinstance(value, np.dtype) and value.kind in "biufc":
            value = value.type
        label = getattr(value, "__name__", "")
        return (label and self._standard(value, label)) or self._foreign(value, label, hint)

    def module(self, alias: str) -> Node:
        self._modules[alias], self.values[alias] = _MODULES[alias].__name__, _MODULES[alias]
        return self.use(alias)

    def imported(self, module: ModuleType, member: str, alias: str = "") -> Node:
        alias = alias or member
        self._imports[module.__name__][alias], self.values[alias] = member, getattr(module, member)
        return self.use(alias)

    def _standard(self, value: Any, label: str) -> Node | None:
        if getattr(builtins, label, None) is value:
            return self.use(label)
        if label in runtime.__all__ and getattr(runtime, label) is value:
            return self.imported(runtime, label)
        for alias, module in _MODULES.items():
            if vars(module).get(label) is value:
                return attribute(self.module(alias), label)
        for part in _NUMPY_PARTS:
            if getattr(getattr(np, part), label, None) is value:
                return attribute(self.module("np"), part, label)
        if vars(numba).get(label) is value:
            self._taken.add(label)
            return self.imported(numba, label)
        return None

    def _foreign(self, value: Any, label: str, hint: str) -> Node:
        self.foreign = True
        module = sys.modules.get(getattr(value, "__module__", None) or "")
        if (
            module is not None
            and getattr(module, label, None) is value
            and all(map(str.isidentifier, module.__name__.split(".")))
        ):
            if id(value) not in self._known:
                self._known[id(value)] = self.reserve(label)
            return self.imported(module, label, self._known[id(value)])
        hint = identifier(hint or label, "value")

        def recipe() -> Node:
            key = f"{hint}@{id(value):x}"
            self.captured[key] = value
            return call(self.imported(runtime, "captured"), literal(key))

        return self._define(id(value), hint, value, recipe)

    def _define(self, key: Hashable, hint: str, value: Any, recipe: Any) -> Node:
        if key not in self._known:
            used, self.used = self.used, set()
            text = self._known[key] = self.reserve(hint)
            self._constants.append(assign(name(text), recipe()))
            self.values[text], self.used = value, used
        return self.use(self._known[key])

    def _plain(self, value: Any) -> Node:
        if isinstance(value, list):
            return gast.List(list(map(self._plain, value)), gast.Load())
        if isinstance(value, complex):
            simple = repr(value.real) == "0.0" and 0 < value.imag < math.inf
            return (
                literal(value)
                if simple
                else call(self.use("complex"), self._plain(value.real), self._plain(value.imag))
            )
        if isinstance(value, float) and not math.isfinite(value):
            node = attribute(self.module("np"), "nan" if math.isnan(value) else "inf")
            return gast.UnaryOp(gast.USub(), node) if value < 0 else node
        return literal(value)

    def _number(self, value: Any, kind: Any) -> Node:
        plain = value.item() if isinstance(value, np.generic) else value
        if kind is types.float32 and float(np.float32(str(value))) == plain:
            plain = float(str(value))
        bare = kind in (BOOL, FLOAT, types.complex128) or (kind is INT and plain > -(2**63))
        return self._plain(plain) if bare else call(self._type(kind), self._plain(plain))

    def _array(self, array: np.ndarray) -> Node:
        numpy, dtype = self.module("np"), self.object(array.dtype.type)
        if not array.size:
            return call(attribute(numpy, "empty"), tuple_of(map(literal, array.shape)), dtype)
        order = {} if array.flags.c_contiguous else {"order": literal("F")}
        return call(attribute(numpy, "array"), self._plain(array.tolist()), dtype, **order)

    def _type(self, kind: Any) -> Node:
        if is_number(kind):
            return attribute(self.module("np"), "bool_" if kind is BOOL else numpy_class(kind).__name__)
        if kind is runtime.TAPE:
            return self.imported(runtime, "TAPE")
        if not is_numeric_array(kind) or not kind.aligned:
            return self._foreign(kind, "", "TYPE")

        def recipe() -> Node:
            module = self.imported(numba, "types")
            readonly = {} if kind.mutable else {"readonly": literal(True)}
            dtype = attribute(module, "boolean" if kind.dtype is BOOL else kind.dtype.name)
            return call(attribute(module, "Array"), dtype, literal(kind.ndim), literal(kind.layout), **readonly)

        return self._define(kind, f"{kind.dtype}_{kind.ndim}d".upper(), kind, recipe)
