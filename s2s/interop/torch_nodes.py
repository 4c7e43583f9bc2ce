"""Calls as nodes of PyTorch's autograd. Two of its private probes are used where it has them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from s2s.errors import Error, Span
from s2s.host.origin import name_of
from s2s.interop import borrowed
from s2s.interop.calls import Adjoint, Call, Flat, Hole, Tangent

is_compiling = torch.compiler.is_compiling
dynamo_hook = getattr(
    getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None), "get_eval_frame_callback", object
)
transforming = getattr(torch._C, "_are_functorch_transforms_active", lambda: False)


@torch.compiler.disable
def untraced(function: Any, *args: Any) -> Any:
    """torch.compile must not look into Numba or s2s."""
    return function(*args)


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def _is_float(tensor: Any) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def array_of(tensor: Any, function: Any) -> Any:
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


def evaluate(call: Flat, *tensors: Any) -> tuple[Any, ...]:
    values = [array_of(tensor, call.function) for tensor in tensors]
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
    return apply(call, [*tensors, *known, *directions])


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, task: tuple[Flat, bool], *tensors: Any) -> tuple[Any, ...]:
        call, recording = task
        active = [k for k, needed in enumerate(context.needs_input_grad[1:]) if needed]
        if active and recording:
            values = [array_of(tensor, call.function) for tensor in tensors]
            results, context.pull = borrowed.pulled(call, values, active)
            outputs = _tensors(values, results)
        else:
            outputs = evaluate(call, *tensors)
        _remember(context, call, tensors, outputs)
        return outputs

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        return untraced(_Node.pull, context, seeds)

    @staticmethod
    def pull(context: Any, seeds: Sequence[Any]) -> tuple[Any, ...]:
        tensors = context.saved_tensors  # which raises if one has changed since the forward pass
        active = [k for k, needed in enumerate(context.needs_input_grad[1:]) if needed]
        if torch.is_grad_enabled() or transforming() or not hasattr(context, "pull"):
            adjoints = _derived(Adjoint, context, active, [seeds[k] for k in context.floats])
        else:
            given = [array_of(seed, None) if k in context.floats else None for k, seed in enumerate(seeds)]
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

    forward = staticmethod(evaluate)  # type: ignore[assignment]

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        _remember(context, inputs[0], inputs[1:], outputs)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], call: Flat, *tensors: Any) -> tuple[Any, Any]:
        pairs = list(zip(tensors, axes[1:], strict=True))
        rows = [
            apply(call, [tensor if axis is None else tensor.select(axis, k) for tensor, axis in pairs])
            for k in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*rows, strict=True))), 0


class _QuickNode(torch.autograd.Function):
    """A repeated call of a jitted function that has one result. For anything unusual it turns into a `_Node`."""

    @staticmethod
    def forward(context: Any, task: tuple[Any, ...], *tensors: Any) -> Any:
        quick, values = context.task = task
        result, context.pull = quick.sweeps(values)
        output = torch.from_numpy(np.array(result, quick.dtype, order="K", copy=None if quick.is_dense else True))
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)
        context.outputs = [output.detach()]
        return output

    @staticmethod
    def backward(context: Any, seed: Any) -> Any:
        if is_compiling() or dynamo_hook() or torch.is_grad_enabled() or transforming():
            return untraced(_Node.pull, _QuickNode.widened(context), (seed,))
        gradients = [None] * (1 + len(context.saved_tensors))
        for k, adjoint in zip(context.task[0].active, context.pull((seed.numpy(force=True),))):  # noqa: B905
            gradients[k + 1] = torch.from_numpy(np.asarray(adjoint))
        return tuple(gradients)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        return _Node.jvp(_QuickNode.widened(context), *tangents)[0]

    @staticmethod
    def widened(context: Any) -> Any:
        quick, values = context.task
        args = tuple([held if type(held) is Hole else value for held, value in zip(quick.args, values, strict=True)])
        context.call, context.floats, context.versions = Call(quick.function, args, {}), [0], [0]
        return context


apply_quickly = super(torch.autograd.Function, _QuickNode).apply  # without the checks that are for torch.func


class Quick(NamedTuple):
    function: Any
    args: tuple[Any, ...]  # with a hole for each tensor
    active: list[int]  # among the tensors
    sweeps: Any
    hold: Any
    dtype: Any
    is_dense: bool


def apply(call: Flat, tensors: Sequence[Any]) -> tuple[Any, ...]:
    if transforming():
        return _TransformedNode.apply(call, *tensors)
    return _Node.apply((call, torch.is_grad_enabled()), *tensors)
