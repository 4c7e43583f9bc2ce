"""Jitclasses, and the typed List and Dict."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numba
from numba.core import cgutils
from numba.experimental.jitclass import _box, base, boxing

JITCLASS, JITCLASS_INSTANCE = base.JitClassType, _box.Box


def container_type(container: Any) -> Any:
    """None for a List or a Dict that nothing has been put in yet."""
    return container._numba_type_ if getattr(container, "_typed", True) else None


def container_address(container: Any) -> int:
    """What two Python objects for one typed List, typed Dict or jitclass instance have in common."""
    return _box.box_get_dataptr(container) if isinstance(container, _box.Box) else container._opaque.data


def instance_type(jitclass: Any) -> Any:
    """None for anything but a jitclass."""
    return jitclass.class_type.instance_type if isinstance(jitclass, JITCLASS) else None


def field_types(kind: Any) -> Mapping[str, Any]:
    """The type of each field of a jitclass's instances, in order."""
    return kind.struct


def methods_of(kind: Any) -> Mapping[str, Any]:
    """Each is a jitted function that takes the instance first."""
    return kind.jit_methods


def static_methods_of(kind: Any) -> Mapping[str, Any]:
    """A type that is no jitclass's has none."""
    return getattr(kind, "jit_static_methods", {})


def accessor_of(kind: Any, name: str, setter: bool = False) -> Any:
    """The jitted function that gets or sets a property, or None."""
    return kind.jit_props.get(name, {}).get("set" if setter else "get")


def jitclass_wrapper_code() -> Any:
    """The code that every method of a jitclass instance has in Python."""
    return boxing._generate_method("name", len).__code__


def jitclass_method_name(wrapper: Any) -> str:
    return wrapper.__closure__[0].cell_contents.py_func.__code__.co_names[0]


def blank_instance(kind: Any) -> Any:
    """An instance of a jitclass whose constructor has not run."""
    return _allocator(kind)()


@functools.lru_cache(maxsize=256)
def _allocator(kind: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.get_data_type(kind.get_data_type())
        size = context.get_constant(numba.types.uintp, context.get_abi_sizeof(fields))
        instance = context.make_helper(builder, kind)
        instance.meminfo = context.nrt.meminfo_alloc_dtor(builder, size, base.imp_dtor(context, builder.module, kind))
        instance.data = builder.bitcast(context.nrt.meminfo_data(builder, instance.meminfo), fields.as_pointer())
        builder.store(cgutils.get_null_value(fields), instance.data)
        return instance._getvalue()

    allocate = numba.extending.intrinsic(lambda typing: (kind(), lower))
    return numba.njit(lambda: allocate())
