"""The derivative of a kernel or a device function for given types, as `source` and the tools take it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from s2s import cuda_adapter
from s2s.api import argnums as positions
from s2s.api.derivation import DEFAULT
from s2s.compiler import arguments, kernel_modules, launches, portable
from s2s.compiler.device_derivatives import device_module
from s2s.compiler.kernel_lowering import Shape, lower_kernel
from s2s.compiler.pipeline import Mode, compiling
from s2s.compiler.recipes import GradientRecipe, ProductRecipe
from s2s.device_arrays import is_device
from s2s.differentiate.kernel_adjoint import KernelPair
from s2s.differentiate.statements import has_derivative
from s2s.emit.module import Module
from s2s.errors import Error
from s2s.frontend.templates import from_type, slots
from s2s.ir.kernels import Kernel
from s2s.ir.types import Type


@dataclass(frozen=True)
class KernelDerivation:
    kernel: Kernel  # the primal
    arguments: tuple[int, ...]
    module: Module
    pair: KernelPair | None  # None for a tangent


def is_kernel(f: Any) -> bool:
    """Whether this is a kernel, a launch of one, or a device function."""
    return is_portable(f) or cuda_adapter.is_kernel(f) or cuda_adapter.configured(f) is not None


def is_portable(f: Any) -> bool:
    return isinstance(f, (portable.kernel, portable.Launch))


def source_of(f: Any) -> Any:
    """The plain function, or what `cuda.jit` has made of it."""
    f = f.kernel if isinstance(f, portable.Launch) else f
    return f.source if isinstance(f, portable.kernel) else (cuda_adapter.configured(f) or [f])[0]


def configured(f: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A portable kernel takes its grid among the keywords. Gives its launch, and the other keywords."""
    if not (isinstance(f, portable.kernel) and "ndrange" in kwargs):
        return f, kwargs
    rest = dict(kwargs)
    return f.configure(rest.pop("ndrange"), rest.pop("group", None)), rest


def typed_call(f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, tuple[Type, ...], bool]:
    """The kernel or its launch, the types of its arguments, and whether it runs on a GPU."""
    f, kwargs = configured(f, kwargs)
    values = launches.bound(source_of(f), [cuda_adapter.hint(arg)[0] for arg in args], kwargs)
    on_gpu = not is_portable(f) or any(map(is_device, arguments.leaves(values)))
    return f, tuple(launches.types_of(source_of(f), values)), on_gpu


def kernel_source(
    f: Any, args: Sequence[Any], kwargs: dict[str, Any], argnums: Any, mode: Mode, forward: bool
) -> Module:
    f, kinds, on_gpu = typed_call(f, args, kwargs)
    if cuda_adapter.is_device_function(f):
        return _of_device_function(f, kinds, argnums, forward)
    return derive_kernel(f, kinds, argnums, mode, on_gpu, forward).module


def _of_device_function(f: Any, kinds: tuple[Type, ...], argnums: Any, forward: bool) -> Module:
    chosen = positions.checked(argnums, f) if argnums is not None else tuple(_floats(kinds))
    recipe: Any = GradientRecipe(f, chosen, with_value=True)
    if forward:
        recipe = ProductRecipe(f, chosen)
        kinds = tuple(map(launches.tuple_type, (kinds, [kinds[k] for k in recipe.chosen(kinds)])))
    return device_module(recipe.primal(kinds), recipe.name, tuned=False)


def _floats(kinds: Sequence[Type]) -> list[int]:
    return [k for k, kind in enumerate(kinds) if any(has_derivative(var.type) for var in slots(from_type(kind, "")))]


def derive_kernel(
    f: Any, kinds: Sequence[Type], argnums: Any, mode: Mode, on_gpu: bool = True, forward: bool = False
) -> KernelDerivation:
    """`f` is a kernel or a launch. The generated kernels take the leaves of any tuple as parameters of their own."""
    source = source_of(f)
    listed = _floats(kinds) if argnums is None or argnums is DEFAULT else argnums
    chosen = positions.listed(positions.within(positions.checked(listed, source), len(kinds), source))
    owners = [k for k, kind in enumerate(kinds) for _ in slots(from_type(kind, ""))]
    with compiling():
        kernel = _lowered(f, source, kinds, mode, on_gpu)
        inputs = [k for k, param in enumerate(kernel.given) if owners[k] in chosen and has_derivative(param.type)]
        rest = inputs, mode, on_gpu, cuda_adapter.options_of(source)
        if forward:
            return KernelDerivation(kernel, chosen, kernel_modules.tangent_module(kernel, *rest), None)
        return KernelDerivation(kernel, chosen, *kernel_modules.adjoint_module(kernel, *rest))


def _lowered(f: Any, source: Any, kinds: Sequence[Type], mode: Mode, on_gpu: bool) -> Kernel:
    """Without a launch, a portable kernel gets the first kind of `ndrange` that it can be compiled for."""
    launch = f.configuration if isinstance(f, portable.Launch) else (cuda_adapter.configured(f) or [None, None])[1]
    ranks = [f.rank] if isinstance(f, portable.Launch) else [None] if cuda_adapter.is_kernel(source) else [2, 0, 3, 1]
    ranks = ranks if len(ranks) == 1 or any(getattr(kind, "ndim", 0) > 1 for kind in kinds) else [0, 1, 2, 3]
    refusals = []
    for rank in ranks:
        spread = launches.spread_of(launch) if launch and rank is None else frozenset()
        try:
            return lower_kernel(source, kinds, Shape(rank, spread, frozenset(), on_gpu, mode.tuned))[0]
        except Error as error:
            refusals.append(error)
    raise max(refusals, key=lambda error: error.span.line if error.span else 0)
