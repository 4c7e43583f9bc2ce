"""What `to_torch` gives."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch

from s2s import numba_internals
from s2s.host.origin import name_of
from s2s.interop import borrowed
from s2s.interop.calls import Call, Hole, fill, split
from s2s.interop.torch_nodes import (
    Quick,
    apply,
    apply_quickly,
    array_of,
    dynamo_hook,
    evaluate,
    is_compiling,
    is_tensor,
    transforming,
    untraced,
)
from s2s.rules.custom import RULES
from s2s.settings import jit_disabled

_PLAIN = (int, float, complex, np.number, np.ndarray)


class TorchFunction:
    """It can be copied and pickled with the module that holds it."""

    def __init__(self, function: Any) -> None:
        self.function, self._quick = function, dict[Any, Quick | None]()
        self._jitted = numba_internals.is_jitted(function)
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or dynamo_hook():
            return untraced(self._quickly, args, kwargs)
        return self._quickly(args, kwargs)

    def _quickly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs or not self._jitted or not torch.is_grad_enabled() or transforming() or id(self.function) in RULES:
            return self._generally(args, kwargs)
        values, tensors, needs = list(args), [], []
        for k, arg in enumerate(args):
            if isinstance(arg, torch.Tensor):
                values[k] = array_of(arg, self.function)
                tensors.append(arg)
                needs.append((k, arg.requires_grad))
            elif not isinstance(arg, _PLAIN):
                return self._generally(args, kwargs)
        given = tuple(values)
        key = numba_internals.fingerprint(given), jit_disabled(), *needs
        quick = self._quick.get(key)
        if quick is not None and quick.hold():
            return apply_quickly((quick, given), *tensors)
        result = self._generally(args, kwargs)
        if quick is not None or key not in self._quick:
            self._quick[key] = self._shortcut(args, given, needs, result)
        return result

    def _shortcut(self, args: Any, given: Any, needs: list[tuple[int, bool]], result: Any) -> Quick | None:
        """Only for a function that writes none of its arguments, since then they may overlap."""
        call, active = (
            Call(self.function, split(args, is_tensor, []), {}),
            [n for n, need in enumerate(needs) if need[1]],
        )
        found = active and borrowed.planned(call, [given[k] for k, _ in needs], active)
        if not found or found[0].writes or not found[0].gives_one_new_value or len(found[2]) != len(args):
            return None
        plan, sweeps = found[0], found[0].sweeps(self.function)
        holes = tuple([arg if type(arg) is Hole else None for arg in call.args])
        is_dense = getattr(plan.result.type, "layout", "C") != "A"
        return sweeps and Quick(
            self.function, holes, active, sweeps, plan.hold, result.numpy(force=True).dtype, is_dense
        )

    def _generally(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tensors: list[Any] = []
        call = Call(self.function, split(args, is_tensor, tensors), kwargs and split(kwargs, is_tensor, tensors))
        outputs = apply(call, tensors) if tensors else evaluate(call)
        return fill(call.result, outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return TorchFunction, (self.function,)

    def __repr__(self) -> str:
        return f"<s2s.to_torch of {name_of(self.function)}>"
