"""What the functions of a derived module call. Each takes the user's function, and gives one derivative of it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import overload

from s2s import device_arrays
from s2s.api import gradients, products
from s2s.api.arguments import by_position
from s2s.compiler import portable
from s2s.errors import Error
from s2s.host import trees
from s2s.host.arithmetic import is_float
from s2s.host.origin import located, name_of
from s2s.host.table import transparent
from s2s.runtime.stored import launched as launched
from s2s.runtime.stored.leaves import check_shadows
from s2s.tools.effects import with_effects

_MOST_KEPT = 256


class _Identity:
    """A key for any callable, hashable or not."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: Any) -> bool:
        return self.value is other.value


@functools.lru_cache(_MOST_KEPT)
def _derivative(f: _Identity, with_value: bool) -> Callable[..., Any]:
    return (gradients.value_and_grad if with_value else gradients.grad)(f.value)


def grad(f: Any) -> Callable[..., Any]:
    return _derivative(_Identity(f), False)


def value_and_grad(f: Any) -> Callable[..., Any]:
    return _derivative(_Identity(f), True)


def vjp(f: Any) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = by_position(f, args, kwargs) if kwargs else (args, kwargs)
        return products.vjp(functools.partial(f, **kwargs) if kwargs else f, *args)

    return call


def jvp(f: Any) -> Callable[..., Any]:
    return functools.partial(products.jvp, f)


transparent(grad, value_and_grad, vjp, jvp)


def allow_in_compiled_code(function: Any, make: Callable[[], Any]) -> None:
    @overload(function, strict=False)
    def choose(*kinds: Any) -> Any:
        derivative = make()

        def call(*args: Any) -> Any:
            return derivative(*args)

        return call


@dataclass(frozen=True, eq=False, repr=False)
class Saved:
    """What a forward sweep leaves for its reverse sweep, which may run any number of times."""

    function: Any
    args: tuple[Any, ...]
    returns: bool
    pullback: Callable[[Any], tuple[Any, ...]]


def launch(kernel: Any, grid: dict[str, Any]) -> Callable[..., Any]:
    if "brackets" not in grid and not isinstance(kernel, portable.kernel):
        raise located(Error(f"`{name_of(kernel)}` is a CUDA kernel", "Launch this likewise, with `[blocks, threads]`."))
    return forward(kernel, kernel[grid["brackets"]] if "brackets" in grid else kernel.configure(**grid))


def forward(f: Any, configured: Any = None) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = by_position(f, args, kwargs) if kwargs else (args, kwargs)
        run = functools.partial(configured or f, **kwargs) if kwargs else configured or f
        active = [k for k, arg in enumerate(args) if trees.holds_floats(arg)]
        (result, _), pullback = products.vjp(with_effects(run, active), *args)
        saved = Saved(f, args, result is not None, pullback)
        return (result, saved) if saved.returns else saved

    return call


def reverse(f: Any) -> Callable[..., Any]:
    def call(*given: Any) -> Any:
        saved = given[-1] if given else None
        if not isinstance(saved, Saved) or saved.function is not f:
            raise located(Error(f"the last argument is not what the forward sweep of `{name_of(f)}` saved"))
        active = [arg for arg in saved.args if trees.holds_floats(arg)]
        shadowed = [k for k, arg in enumerate(active) if any(map(_is_float_array, trees.leaves(arg)))]
        if len(given) != len(shadowed) + saved.returns + 1:
            wanted = f"{len(shadowed)} shadows, {'the adjoint of the result, ' * saved.returns}and `saved`"
            raise located(Error(f"the reverse sweep of `{name_of(f)}` takes {wanted}, not {len(given)} arguments"))
        shadows = dict(zip(shadowed, given, strict=False))
        pairs = [
            pair for k in shadowed for pair in trees.pairs(active[k], shadows[k], "a shadow", loose=True)
        ]  # fmt: skip
        on_host = [(primal, shadow) for primal, shadow in pairs if isinstance(primal, np.ndarray)]
        check_shadows(dict(enumerate(shadow for _, shadow in on_host)), [primal for primal, _ in on_host])
        remaining = iter(shadow if _is_float_array(primal) else None for primal, shadow in pairs)
        seeds = [_seed(arg, remaining) if k in shadows else None for k, arg in enumerate(active)]
        adjoints = saved.pullback((given[-2] if saved.returns else None, tuple(seeds)))
        found = (leaf for k in shadowed for _, leaf in trees.pairs(active[k], adjoints[k], "an adjoint"))
        for (primal, shadow), adjoint in zip(pairs, found, strict=True):
            if shadow is not None and _is_float_array(primal):
                device_arrays.move(shadow, adjoint)
        parts = [trees.mapped(lambda leaf: None if _is_float_array(leaf) else leaf, part) for part in adjoints]
        scalars = tuple(part for part in parts if trees.holds_floats(part))
        return scalars[0] if len(scalars) == 1 else scalars or None

    return call


def _seed(primal: Any, shadows: Any) -> Any:
    return trees.mapped(lambda leaf: next(shadows) if is_float(leaf) else None, primal)


def _is_float_array(leaf: Any) -> bool:
    return is_float(leaf) and not np.isscalar(leaf)
