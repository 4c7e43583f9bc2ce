"""A kernel as the tools are given it: perhaps configured, and with or without arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from s2s import cuda_adapter
from s2s.api.kernel_derivation import KernelDerivation, derive_kernel, is_kernel, is_portable, source_of, typed_call
from s2s.compiler import portable
from s2s.compiler.pipeline import Mode
from s2s.cuda_adapter import Configuration
from s2s.frontend.functions import signature_of
from s2s.frontend.templates import from_type, slots
from s2s.ir.types import Type


def is_launchable(f: Any) -> bool:
    return is_kernel(f) and not cuda_adapter.is_device_function(f)


def python_of(f: Any) -> Any:
    """The plain function behind anything that has been compiled or configured."""
    f = source_of(f) if is_kernel(f) else f
    return getattr(f, "py_func", f)


@dataclass(frozen=True)
class Typed:
    """A kernel or a launch, with the types of its arguments."""

    launch: Any
    kinds: tuple[Type, ...]
    on_gpu: bool

    @staticmethod
    def of(f: Any, kinds: Sequence[Type], gpu: bool = False) -> Typed:
        """A portable kernel is for CPU threads unless `gpu` is asked for."""
        return Typed(f, tuple(kinds), gpu or not is_portable(f))

    @staticmethod
    def called(f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Typed:
        return Typed(*typed_call(f, args, kwargs))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(signature_of(python_of(self.launch)).parameters)

    @property
    def owners(self) -> list[int]:
        """For each parameter that the kernel's IR is given, its argument."""
        return [k for k, kind in enumerate(self.kinds) for _ in slots(from_type(kind, ""))]

    @property
    def configuration(self) -> Configuration | None:
        if isinstance(self.launch, portable.Launch):
            return self.launch.configuration
        found = cuda_adapter.configured(self.launch)
        return found[1] if found else None

    def derive(self, argnums: Any, mode: Mode, forward: bool = False) -> KernelDerivation:
        return derive_kernel(self.launch, self.kinds, argnums, mode, self.on_gpu, forward)
