"""A function as a node of PyTorch's autograd."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from s2s.errors import Error, Span
from s2s.host.origin import name_of
from s2s.interop import borrowed
from s2s.interop.calls import Adjoint, Call, Flat, Tangent, fill, split

_UNTRACED = torch.compiler.disable  # torch.compile must not look into Numba or s2s
_transforming = getattr(torch._C, "_are_functorch_transforms_active", lambda: False)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def _is_float(tensor: Any) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _array(tensor: Any, function: Any) -> Any:
    """The tensor's own memory. One of no dimensions is a number."""
    if not tensor.is_cpu or tensor.layout != torch.strided or tensor.dtype in (torch.bfloat16, torch.float16):
        raise Error(
            f"`{name_of(function)}` is given a {tensor.dtype} tensor with layout {tensor.layout} on {tensor.device}",
            "to_torch takes dense tensors on the CPU, with floats of 32 or 64 bits. Convert it with .to(...).",
            Span.of(function),
        )
    array = tensor.numpy(force=True)
    return array if array.ndim else array[()]


def _tensors(values: Sequence[Any], outputs: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([torch.from_numpy(borrowed.in_precision_of(values, output)) for output in outputs])


def _evaluate(call: Flat, *tensors: Any) -> tuple[Any, ...]:
    values = [_array(tensor, call.function) for tensor in tensors]
    return _tensors(values, borrowed.evaluated(call, values))


def _remember(context: Any, call: Flat, tensors: Sequence[Any], outputs: Sequence[Any]) -> None:
    context.call, context.floats = call, [k for k, output in enumerate(outputs) if _is_float(output)]
    context.save_for_backward(*tensors)
    context.save_for_forward(*tensors)
    context.outputs = [output.detach() for output in outputs]
    context.versions = [output._version for output in outputs]
    if len(context.floats) < len(outputs):
        context.mark_non_differentiable(*[output for output in outputs if not _is_float(output)])


def _derived(kind: Any, context: Any, active: list[int], directions: Sequence[Any]) -> tuple[Any, ...]:
    """A derivative that autograd can differentiate in turn."""
    tensors, outputs = context.saved_tensors, context.outputs
    known = outputs if context.versions == [output._version for output in outputs] else []
    call = kind(context.call, len(tensors), len(known), active, context.floats)
    return _apply(call, [*tensors, *known, *directions])


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, task: tuple[Flat, bool], *tensors: Any) -> tuple[Any, ...]:
        call, recording = task
        active = [k for k, needed in enumerate(context.needs_input_grad[1:]) if needed]
        if active and recording:
            values = [_array(tensor, call.function) for tensor in tensors]
            results, context.pull = borrowed.pulled(call, values, active)
            outputs = _tensors(values, results)
        else:
            outputs = _evaluate(call, *tensors)
        _remember(context, call, tensors, outputs)
        return outputs

    @staticmethod
    @_UNTRACED
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        tensors = context.saved_tensors  # which raises if one has changed since the forward pass
        active = [k for k, needed in enumerate(context.needs_input_grad[1:]) if needed]
        if torch.is_grad_enabled() or _transforming() or not hasattr(context, "pull"):
            adjoints = _derived(Adjoint, context, active, [seeds[k] for k in context.floats])
        else:
            given = [_array(seed, None) if k in context.floats else None for k, seed in enumerate(seeds)]
            adjoints = tuple([torch.from_numpy(np.asarray(adjoint)) for adjoint in context.pull(given)])
        gradients: list[Any] = [None] * (1 + len(tensors))
        for k, adjoint in zip(active, adjoints, strict=True):
            gradients[k + 1] = adjoint
        return tuple(gradients)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        active = [k for k, tensor in enumerate(context.saved_tensors) if _is_float(tensor)]
        found = iter(_derived(Tangent, context, active, [tangents[k] for k in active]))
        return tuple([next(found) if k in context.floats else None for k in range(len(context.outputs))])


class _TransformedNode(_Node):
    """The form that torch.func asks for, which costs more for each call."""

    forward = staticmethod(_evaluate)  # type: ignore[assignment]

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        _remember(context, inputs[0], inputs[1:], outputs)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], call: Flat, *tensors: Any) -> tuple[Any, Any]:
        pairs = list(zip(tensors, axes[1:], strict=True))
        rows = [
            _apply(call, [tensor if axis is None else tensor.select(axis, k) for tensor, axis in pairs])
            for k in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*rows, strict=True))), 0


def _apply(call: Flat, tensors: Sequence[Any]) -> tuple[Any, ...]:
    if _transforming():
        return _TransformedNode.apply(call, *tensors)
    return _Node.apply((call, torch.is_grad_enabled()), *tensors)


class TorchFunction:
    """It can be copied and pickled with the module that holds it."""

    def __init__(self, function: Any) -> None:
        self.function = function
        functools.update_wrapper(self, function, updated=())

    @_UNTRACED
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors: list[Any] = []
        call = Call(self.function, split(args, _is_tensor, tensors), kwargs and split(kwargs, _is_tensor, tensors))
        outputs = _apply(call, tensors) if tensors else _evaluate(call)
        return fill(call.result, outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return TorchFunction, (self.function,)

    def __repr__(self) -> str:
        return f"<s2s.to_torch of {name_of(self.function)}>"
