"""The Numba type of a derivative, which lets compiled code hold one, pass it on and call it.

The type knows a *recipe*, from `compiler.recipes`. A call is typed by compiling the recipe for its arguments.
"""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core.errors import TypingError
from numba.extending import NativeValue, box, models, register_model, unbox

from s2s import numba_internals
from s2s.cuda_adapter import compiling_for_gpu


class DerivativeType(types.Callable, types.Opaque):
    def __init__(self, recipe: Any, owner: Any) -> None:
        """`owner` is what Python sees. Equal recipes have one type, so they never compile a caller twice."""
        self.recipe, self.owner = recipe, owner
        self.primals: dict[Any, Any] = {}  # the latest, for each list of argument types
        self.compiled: list[Any] = []  # every primal that has become machine code
        self._entries: dict[Any, Any] = {}
        self._on_gpu: dict[Any, Any] = {}
        super().__init__(f"derivative({recipe.name})")

    @property
    def key(self) -> Any:
        return self.recipe

    def __reduce__(self) -> tuple[Any, ...]:
        return DerivativeType, (self.recipe, self.owner)

    def primal(self, kinds: tuple[Any, ...]) -> Any:
        if kinds not in self.primals or not self.primals[kinds].assumptions.hold():
            self.primals[kinds] = self.recipe.primal(kinds)
        return self.primals[kinds]

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        declared = self.recipe.signature
        try:
            given = numba_internals.folded_types(declared, args, kws, context)
        except TypingError as error:
            raise TypingError(f"the call of {self.recipe.name} does not match its parameters: {error}") from None
        primal = self.primal(given)
        if compiling_for_gpu():
            callee = numba_internals.value_type(self.recipe.for_kernels(primal), context)
            signature = callee.get_call_type(context, given, {})
            self._on_gpu[signature.args] = callee
            self.compiled.append(primal)
            return signature.replace(pysig=declared)
        if self._entries.get(given, (None,))[0] is not primal:
            self._entries[given] = primal, self.recipe.compile(primal)
            self.compiled.append(primal)
        return self._entries[given][1].signature.replace(pysig=declared)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [result.signature for _, result in self._entries.values()], True

    def get_impl_key(self, sig: Any) -> Any:
        if compiling_for_gpu():
            return self._on_gpu[sig.args].get_impl_key(sig)
        return numba_internals.call_key(self._entries[sig.args][1])


register_model(DerivativeType)(models.OpaqueModel)
unbox(DerivativeType)(lambda kind, value, c: NativeValue(c.context.get_dummy_value()))
box(DerivativeType)(lambda kind, value, c: c.pyapi.unserialize(c.pyapi.serialize_object(kind.owner)))
