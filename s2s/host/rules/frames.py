"""The compiled helpers under pandas that only hold or inspect arrays. Its Python code is followed."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from s2s.host.rules.kinds import composite
from s2s.host.table import named, transparent

_lib, _internals, _blocks, _managers = (
    importlib.import_module(f"pandas.{name}")
    for name in ("_libs.lib", "_libs.internals", "core.internals.blocks", "core.internals.managers")
)

transparent(*named(_lib, "is_list_like is_scalar is_float is_integer is_bool is_complex is_iterator infer_dtype"))
transparent(*named(_blocks, "NumpyBlock"), *named(_managers, "BlockManager"))
for _kind in named(_internals, "Block BlockManager BlockValuesRefs"):
    transparent(_kind, *named(_kind, "slice_block_rows get_slice _rebuild_blknos_and_blklocs"))
    transparent(*named(_kind, "add_reference has_reference"))
transparent(*named(importlib.import_module("pandas._libs.missing"), "checknull"))


@composite(*named(_lib, "item_from_zerodim"))
def _item(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


@composite(*named(importlib.import_module("pandas._libs.ops_dispatch"), "maybe_dispatch_ufunc_to_dunder_op"))
def _no_shortcut(*args: Any, **kwargs: Any) -> Any:
    """pandas then applies the ufunc to the aligned values."""
    return NotImplemented
