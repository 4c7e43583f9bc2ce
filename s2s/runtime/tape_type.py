"""The Numba type of a tape, and how a tape crosses into Python and back."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, unbox


class TapeType(types.Type):
    def __init__(self) -> None:
        super().__init__("Tape")


TAPE = TapeType()


@register_model(TapeType)
class _TapeModel(models.StructModel):
    def __init__(self, manager: Any, kind: TapeType) -> None:
        super().__init__(manager, kind, [("meminfo", types.MemInfoPointer(types.voidptr))])


class CompiledTape:
    """A tape that compiled code has returned. Python can only keep it and pass it back."""

    __slots__ = ("meminfo",)
    _numba_type_ = TAPE

    def __init__(self, meminfo: Any = None) -> None:
        self.meminfo = meminfo  # None for a placeholder


@box(TapeType)
def _box(kind: TapeType, tape: Any, c: Any) -> Any:
    meminfo = c.builder.extract_value(tape, 0)
    owner = cgutils.alloca_once_value(c.builder, c.pyapi.borrow_none())
    present = cgutils.is_not_null(c.builder, meminfo)
    with c.builder.if_then(present):
        c.builder.store(c.pyapi.nrt_meminfo_as_pyobject(meminfo), owner)  # takes over the reference
    wrapper = c.pyapi.unserialize(c.pyapi.serialize_object(CompiledTape))
    boxed = c.pyapi.call_function_objargs(wrapper, [c.builder.load(owner)])
    c.pyapi.decref(wrapper)
    with c.builder.if_then(present):
        c.pyapi.decref(c.builder.load(owner))
    return boxed


@unbox(TapeType)
def _unbox(kind: TapeType, boxed: Any, c: Any) -> NativeValue:
    tape = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    owner = c.pyapi.object_getattr_string(boxed, "meminfo")
    failed = cgutils.is_null(c.builder, owner)
    with c.builder.if_then(c.builder.not_(failed), likely=True):
        with c.builder.if_then(c.builder.icmp_unsigned("!=", owner, c.pyapi.borrow_none())):
            tape.meminfo = c.pyapi.nrt_meminfo_from_pyobject(owner)
        c.pyapi.decref(owner)
    return NativeValue(tape._getvalue(), is_error=failed)
