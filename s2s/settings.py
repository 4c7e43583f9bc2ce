"""What the environment asks of s2s."""

from __future__ import annotations

import os

import numba


def jit_disabled() -> bool:
    return os.environ.get("S2S_DISABLE_JIT", "0") not in ("", "0") or bool(numba.config.DISABLE_JIT)
