"""Device functions that a generated GPU module may need. Their source is copied into it, and never runs here.

None compares a float with a literal, since that would bring float64 into a float32 kernel.
"""

import math
from typing import Any

import numpy as np

cuda: Any = None


def scale(d: Any, p: Any) -> Any:
    """`d * p`, but zero wherever `d` is."""
    return d * p if d else d


def product(a: Any, b: Any) -> Any:
    """`a * b`, but zero wherever either is."""
    return (a * b if b else b) if a else a


def sign(x: Any, one: Any) -> Any:
    return x if not x or x != x else one if x > -x else -one


def rint(x: Any, half: Any) -> Any:
    """The nearest whole number, and of two the even one."""
    near = math.floor(x + half)
    return near - (half + half) if near - x == half and np.int64(near) % 2 else near


def take_float32(array: Any, index: Any) -> Any:
    """Give an element, and leave zero. Of several threads that take it, one gets it."""
    return np.int32(cuda.atomic.exch(array.view(np.int32), index, np.int32(0))).view(np.float32)


def take_float64(array: Any, index: Any) -> Any:
    """Give an element, and leave zero. Of several threads that take it, one gets it."""
    return np.int64(cuda.atomic.exch(array.view(np.int64), index, np.int64(0))).view(np.float64)


def block_sum(parts: Any, takes_part: Any, value: Any, zero: Any) -> Any:
    """The whole block calls this. One of the threads that take part gets the sum of their values, and the rest zero."""
    thread = cuda.threadIdx.x + cuda.blockDim.x * (cuda.threadIdx.y + cuda.blockDim.y * cuda.threadIdx.z)
    count = cuda.blockDim.x * cuda.blockDim.y * cuda.blockDim.z
    parts[thread] = value if takes_part else zero
    if takes_part:
        parts[parts.size - 1] = np.float32(thread)
    cuda.syncthreads()
    leads = takes_part and np.int64(parts[parts.size - 1]) == thread
    if thread < 16:
        total = zero
        for k in range(thread, count, 16):
            total += parts[k]
        parts[thread] = total
    cuda.syncthreads()
    total = zero
    if leads:
        for k in range(min(count, 16)):
            total += parts[k]
    cuda.syncthreads()
    return total
