"""All that s2s knows of Numba's CUDA target and of its simulator. No other module imports either.

Nothing here imports them before a kernel or a device array is in sight, so CPU work never needs them.
"""

from __future__ import annotations

import contextlib
import importlib
import math
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np

from s2s.errors import Error

SHARED_BYTES = 48 * 1024  # what a block may use on any GPU without asking the driver for more
MOST_THREADS = 1024  # in one block
MOST_BLOCKS = 65_535  # along y or z
DEEPEST_BLOCK = 64  # threads along z
INSTALL = "Install the extra with `pip install 's2s-ad[cuda]'`, on a machine with a GPU and its driver."

Dims = tuple[int, int, int]
UNSEEN: set[Callable[[], Any]] = set()
"""Each gives the stream on which another library is working now. Its calls are not announced to `follow`."""

_REGISTERS, _MOST_REGISTERS = 65_536, 255  # of a block, and of a thread
_SIMULATED_KERNEL, _SIMULATED_ARRAY = "FakeCUDAKernel", "FakeCUDAArray"
_ONE_AT_A_TIME = threading.RLock()  # the simulator runs no two kernels at once
_last = threading.local()


class Configuration(NamedTuple):
    """What stands between the brackets of a launch, and for a portable kernel its `ndrange`, with x first."""

    blocks: Dims
    threads: Dims
    stream: Any = 0
    shared_bytes: int = 0
    extents: tuple[int, ...] = ()


def simulated() -> bool:
    return bool(numba.config.ENABLE_CUDASIM)


def module() -> Any:
    if not hasattr(np, "row_stack"):  # NumPy 2.5 has dropped it, and numba-cuda 0.30 cannot load without it
        np.row_stack = lambda arrays: np.vstack(arrays)  # type: ignore[assignment, misc]
    try:
        return importlib.import_module("numba.cuda")
    except ImportError as error:
        raise Error(f"this call needs Numba's CUDA target, which fails to import: {error}", INSTALL) from error


def member(name: str) -> Any:
    module()
    return importlib.import_module(f"numba.cuda.{name}")


def available() -> Any:
    """`numba.cuda`, if it can run a kernel."""
    cuda = module()
    if not (simulated() or getattr(_last, "available", False) or cuda.is_available()):
        raise Error("this call needs a GPU, and Numba finds none", INSTALL)
    _last.available = True
    return cuda


def _class_name(value: Any) -> str:
    kind = type(value)
    return kind.__name__ if str(kind.__module__).startswith("numba.cuda") else ""


def is_kernel(value: Any) -> bool:
    """Whether `cuda.jit` made this, be it a kernel or a device function."""
    return _class_name(value) in (_SIMULATED_KERNEL, "CUDADispatcher")


def is_device_function(kernel: Any) -> bool:
    return is_kernel(kernel) and bool(
        getattr(kernel, "_device", 0) or getattr(kernel, "targetoptions", {}).get("device")
    )


def compiling_for_gpu() -> bool:
    """Whether the innermost compiler on this thread's stack is that of the CUDA target."""
    frame: Any = sys._getframe(1) if "numba.cuda" in sys.modules else None
    while frame is not None and not (frame.f_code.co_name == "_compile_core" and "self" in frame.f_locals):
        frame = frame.f_back
    return frame is not None and bool(_class_name(frame.f_locals["self"]))


def versions(kernel: Any) -> list[Any]:
    """The typed IR of each version that has been compiled. It holds the globals as they were then."""
    compiled = kernel.overloads.values() if _class_name(kernel) == "CUDADispatcher" else ()
    return [
        getattr(version, "_type_annotation", None) or getattr(version, "type_annotation", None) for version in compiled
    ]


def signatures(kernel: Any) -> list[tuple[Any, ...]]:
    """The argument types of a kernel or a device function that may be compiled for no others."""
    fixed = _class_name(kernel) == "CUDADispatcher" and not kernel._can_compile
    return [tuple(kinds) for kinds in kernel.overloads] if fixed else []


def options_of(kernel: Any) -> dict[str, Any]:
    """The options of `cuda.jit` that a derivative inherits. Only with `debug` does a GPU report a `raise`."""
    return {"debug": True, "opt": False} if getattr(kernel, "targetoptions", {}).get("debug") else {}


def configured(launch: Any) -> tuple[Any, Configuration] | None:
    """The kernel and the configuration of `kernel[...]` or `kernel.forall(...)`. None for anything else."""
    name = _class_name(launch)
    if name == _SIMULATED_KERNEL and not launch._device and launch.grid_dim is not None:
        dims = tuple(launch.grid_dim), tuple(launch.block_dim)
        return launch, Configuration(*dims, launch.stream, launch.dynshared_size)
    if name == "_LaunchConfiguration":
        stream = vars(launch).get("s2s_stream") or (launch.stream if handle_of(launch.stream) else 0)
        return launch.dispatcher, Configuration(tuple(launch.griddim), tuple(launch.blockdim), stream, launch.sharedmem)
    if name == "ForAll":
        threads = launch.thread_per_block or 256
        dims = (-(-launch.ntasks // threads), 1, 1), (threads, 1, 1)
        return launch.dispatcher, Configuration(*dims, launch.stream, launch.sharedmem)
    return None


def keep_stream(launch: Any, stream: Any) -> None:
    """The simulator forgets a launch's stream, and numba-cuda keeps only its handle, which may die with the stream."""
    setattr(launch, "stream" if simulated() else "s2s_stream", stream)


def kernel_class() -> Any:
    return member("simulator.kernel").FakeCUDAKernel if simulated() else member("dispatcher").CUDADispatcher


def launch_classes() -> list[type]:
    """The classes of the objects that `configured` knows."""
    return [kernel_class()] if simulated() else [member("dispatcher")._LaunchConfiguration, member("dispatcher").ForAll]


def array_class() -> Any:
    return getattr(member("cudadrv.devicearray"), _SIMULATED_ARRAY if simulated() else "DeviceNDArray")


def is_array_class(kind: type) -> bool:
    ours = (base.__name__ for base in kind.__mro__ if str(base.__module__).startswith("numba.cuda"))
    return not issubclass(kind, np.ndarray) and not {_SIMULATED_ARRAY, "DeviceNDArray"}.isdisjoint(ours)


def path_of(value: Any) -> str | None:
    """The name under `numba.cuda` of a module or an intrinsic, as in "atomic.add". "" is the module itself."""
    if _class_name(value) == "FakeCUDAModule":  # what stands for it while the simulator runs a kernel
        return ""
    is_module = isinstance(value, ModuleType)
    home = value.__name__ if is_module else str(getattr(value, "__module__", ""))
    if not home.startswith("numba.cuda") or "numba.cuda" not in sys.modules or is_kernel(value):
        return None
    last, name = home.rpartition(".")[2], getattr(value, "__name__", None) or getattr(value, "_name", "")
    if is_module:
        return {"cuda": "", "libdevice": "libdevice", "random": "random", "cg": "cg"}.get(last)
    if last in ("libdevice", "random"):
        return f"{last}.{name}"
    return name if last in ("stubs", "intrinsics", "intrinsic_wrapper", "cg") else None


def unwrapped(value: Any) -> Any:
    """The NumPy array that is the memory of a simulated device array, and any other value as it is."""
    return value._ary if _class_name(value) == _SIMULATED_ARRAY else value


def hint(value: Any) -> tuple[Any, bool]:
    """The argument in `cuda.In(x)` or its like, and whether a host array is copied back after the launch."""
    name = _class_name(value)
    return (value.value, name != "In") if name in ("In", "Out", "InOut") else (value, True)


def holder(array: Any) -> tuple[Any, int, int]:
    """What owns the memory of one of Numba's arrays. Where that is Numba, also the address and size of all of it."""
    owner = array.gpu_data.owner
    if not hasattr(owner, "device_pointer"):
        return owner, 0, 0
    return array, int(getattr(owner.device_pointer, "value", owner.device_pointer) or 0), owner.size


def address_of(array: Any) -> int:
    return int(array.device_ctypes_pointer.value or 0)


def handle_of(stream: Any) -> int:
    """The stream may be Numba's, CuPy's or that of `cuda.core`."""
    if not stream or simulated():
        return 0
    handle = stream.ptr if hasattr(stream, "ptr") else stream.handle
    return int(getattr(handle, "value", handle) or 0)


def own_stream(stream: Any) -> Any:
    """The stream as Numba takes it. What comes back does not keep it alive."""
    if simulated() or _class_name(stream) == "Stream":
        return stream
    return module().external_stream(handle) if (handle := handle_of(stream)) else 0


def follow(stream: Any) -> None:
    """Let what is sent to this stream next come after all earlier work. None waits for the device here and now."""
    handle = handle_of(stream)
    if stream is None or handle != getattr(_last, "handle", 0) or _is_apart(handle):
        available().synchronize()
    _last.handle = handle


def _is_apart(handle: int) -> bool:
    return any(handle_of(current()) != handle for current in tuple(UNSEEN))


def replace_simulated_body(kernel: Any, function: Any) -> None:
    kernel.fn = function


def fitted(kernel: Any, threads: int) -> Any:
    """The kernel, with few enough registers for blocks of this size. An adjoint may need more than its primal did."""
    most = _REGISTERS // (-(-threads // 128) * 128) // 8 * 8  # they are dealt out in eights, to four warps at a time
    if most >= _MOST_REGISTERS or simulated():
        return kernel
    twins = vars(kernel).setdefault("s2s_fitted", {})
    if most not in twins:
        twins[most] = module().jit(max_registers=most, **options_of(kernel))(kernel.py_func)
    return twins[most]


def launch(kernel: Any, configuration: Configuration, args: Any) -> None:
    """Run one of our own kernels."""
    blocks, threads, stream, shared_bytes = configuration[:4]
    follow(stream or 0)
    with _ONE_AT_A_TIME if simulated() else contextlib.nullcontext():
        fitted(kernel, math.prod(threads))[blocks, threads, own_stream(stream or 0), shared_bytes](*args)
    if _is_apart(handle_of(stream)):
        available().synchronize()
