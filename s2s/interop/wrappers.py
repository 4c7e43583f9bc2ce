"""`to_torch` and `to_jax`, which import their libraries only when they are called."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from s2s.api.arguments import check_callable
from s2s.errors import Error


def _require(library: str) -> None:
    try:
        importlib.import_module(library)
    except ImportError as error:
        remedy = f"Install it: `pip install {library}`, or s2s with its extra `{library}`."
        raise Error(
            f"s2s.to_{library} needs the package `{library}`, which fails to import: {error}", remedy
        ) from error


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a differentiable function of PyTorch.

    `f` gets NumPy arrays in place of CPU tensors, and numbers in place of tensors with no dimensions. They may lie in
    tuples, lists, dicts and dataclasses. Other arguments pass as they are. The numbers and arrays that `f` returns
    become tensors. An input tensor is never changed, even if `f` overwrites its argument.
    """
    check_callable(f)
    _require("torch")
    from s2s.interop.torch import TorchFunction

    return TorchFunction(f)


def to_jax(f: Callable[..., Any], result_shape: Any = None) -> Callable[..., Any]:
    """`f` as a function that JAX can differentiate in any mode and order, compile with `jit`, and `vmap`.

    `f` gets NumPy arrays in place of JAX's, which are never changed. It must depend on its arguments alone.

    Under `jit`, JAX needs the shapes of the result in advance. `result_shape` gives them, as a `jax.ShapeDtypeStruct`,
    a tree of those, or a function from the arguments to either. Without it, `f` may run once on made-up values.
    """
    check_callable(f)
    _require("jax")
    from s2s.interop.jax import wrapped

    return wrapped(f, result_shape)
