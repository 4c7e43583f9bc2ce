"""Stand-ins for a GPU's driver and for CuPy, on host memory, so that the code for real device arrays runs with no GPU.

numba-cuda's own arrays, dispatchers and launch objects are real here. Only allocation, copies and the run of a kernel
are replaced. What stands for CuPy has its names and its memory model, and computes with NumPy.
"""

import ctypes
import sys
from types import CellType, FunctionType, ModuleType, SimpleNamespace

import numpy as np

LAUNCHES = []  # the name and the stream of each
WORK = []  # in order: the stream of each launch and of each call of CuPy, and None for each wait for the device
DOWNLOADS = []  # the bytes of each copy from the device by Numba


def _at(address, shape, strides, dtype):
    reach = [stride * (n - 1) for n, stride in zip(shape, strides, strict=True)]
    if 0 in shape:
        return np.empty(shape, dtype)
    low, high = sum(r for r in reach if r < 0), sum(r for r in reach if r > 0) + np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * (high - low)).from_address(address + low), -low, strides)


def install_driver():
    from numba import cuda
    from numba.cuda import api, dispatcher
    from numba.cuda.cudadrv import devices, driver
    from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray
    from numba.cuda.simulator.kernel import FakeCUDAKernel

    def allocate(size):
        memory = np.full(size, 0xFF, np.uint8)  # NaN, for whoever reads what was never written
        pointer = driver.MemoryPointer(context, driver.binding.CUdeviceptr(memory.ctypes.data), size)
        pointer.memory = memory
        return pointer

    def stream(handle):
        return driver.Stream(driver.binding.CUstream(handle), external=True)

    def address(thing):
        return thing.ctypes.data if isinstance(thing, np.ndarray) else thing.device_ctypes_pointer.value

    def copy(dst, src, size, stream=0):
        DOWNLOADS.extend([size] * isinstance(dst, np.ndarray))
        ctypes.memmove(address(dst), address(src), size)

    def simulated(value):
        value = value.value if isinstance(value, cuda.In) else value
        if hasattr(value, "__cuda_array_interface__"):
            return FakeCUDAArray(
                _at(value.__cuda_array_interface__["data"][0], value.shape, value.strides, value.dtype)
            )
        return value

    def run(launch, *args):
        function, grid = launch.dispatcher.py_func, (launch.griddim, launch.blockdim, 0, launch.sharedmem)
        LAUNCHES.append((function.__name__, int(launch.stream.handle)))
        WORK.append(int(launch.stream.handle))
        if function.__code__.co_freevars == ("cuda",):  # a copying kernel, whose stride loop needs only one thread
            alone = CellType(SimpleNamespace(grid=lambda n: 0, gridsize=lambda n: 1))
            plain = [getattr(simulated(arg), "_ary", arg) for arg in args]
            if function.__name__ in ("copy", "fill"):
                target, source, add = plain
                assert not add or all(s or n == 1 for s, n in zip(target.strides, target.shape, strict=True)), "a race"
                assert target.dtype.kind in ("c" if source.dtype.kind == "c" else "biufc"), "it would not compile"
            return FunctionType(function.__code__, {"__builtins__": __builtins__}, closure=(alone,))(*plain)
        if function.__module__.endswith("devicearray"):  # Numba's own, for `array[key] = value`
            return np.copyto(*(simulated(arg)._ary for arg in args))
        FakeCUDAKernel(function, device=False)[grid](*map(simulated, args))

    context = SimpleNamespace(memalloc=allocate, synchronize=lambda: WORK.append(None), create_external_stream=stream)
    context.get_default_stream = lambda: stream(0)
    devices._runtime.ensure_context = lambda: memoryview(b"")
    devices._runtime.get_or_create_context = lambda devnum: context
    driver.host_to_device = driver.device_to_host = driver.device_to_device = copy
    driver.Stream.synchronize = lambda self: None
    driver._to_core_stream = lambda given: SimpleNamespace(handle=int(given.handle) if given else 0)
    cuda.is_available, api.stream = lambda: True, lambda: stream(77)
    cuda.stream = api.stream
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
    dispatcher._LaunchConfiguration.__call__ = run
    dispatcher.CUDADispatcher.__call__ = lambda self, *args: self.py_func(*args)
    dispatcher.ForAll.__call__ = lambda self, *args: self.dispatcher[self.ntasks, 1](*args)


def install_cupy():
    cupy = sys.modules["cupy"] = ModuleType("cupy")

    class MemoryPointer:
        def __init__(self, mem, offset):
            self.mem, self.ptr = mem, mem.ptr + offset

        def __add__(self, offset):
            return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    class Stream:
        def __init__(self, non_blocking=False):
            self.ptr = 88 * non_blocking

        def __enter__(self):
            self.outer, Stream.current = Stream.current, self
            return self

        def __exit__(self, *_):
            Stream.current = self.outer

        def synchronize(self):
            WORK.append(None)

        __module__ = "cupy"

    Stream.current = Stream()

    class ndarray:
        __module__, __array_priority__ = "cupy", 100

        def __init__(self, shape, dtype, memptr, strides):
            self._a, self.data = _at(memptr.ptr, shape, strides, dtype), memptr
            for name in "shape strides dtype ndim size nbytes flags".split():
                setattr(self, name, getattr(self._a, name))
            self.__cuda_array_interface__ = {**self._a.__array_interface__, "version": 3, "data": (memptr.ptr, False)}

        def __array__(self, *args, **kwargs):
            raise TypeError("Implicit conversion to a NumPy array is not allowed.")

        def __array_function__(self, function, kinds, args, kwargs):
            return getattr(cupy, function.__name__)(*args, **kwargs)

        def __array_ufunc__(self, ufunc, method, *args, **kwargs):
            return getattr(cupy, ufunc.__name__)(*args, **kwargs)

    def inside(value):
        if isinstance(value, (list, tuple)):
            return type(value)(map(inside, value))
        return value._a if isinstance(value, ndarray) else value

    def outside(value, args):
        if isinstance(value, list):
            return [outside(item, args) for item in value]
        if not isinstance(value, (np.ndarray, np.generic)):
            return value
        value = np.asarray(value)
        viewed = [arg for arg in args if isinstance(arg, ndarray) and np.may_share_memory(arg._a, value)]
        value = value if viewed else value.copy("K")
        memory = viewed[0].data.mem if viewed else SimpleNamespace(ptr=value.ctypes.data, size=value.nbytes, held=value)
        return ndarray(value.shape, value.dtype, MemoryPointer(memory, value.ctypes.data - memory.ptr), value.strides)

    def twin(function, name, wrap=outside):
        def call(*args, **kwargs):
            WORK.append(Stream.current.ptr)
            with np.errstate(all="ignore"):
                return wrap(function(*inside(args), **{k: inside(v) for k, v in kwargs.items()}), args)

        call.__name__, call.__module__ = name, "cupy"
        call.__code__ = call.__code__.replace(co_filename="<cupy>")  # it is C, so the recorder cannot read it
        return call

    def getitem(array, key):
        parts = key if isinstance(key, tuple) else (key,)
        return array[key] if any(part is ... for part in parts) else array[(*parts, ...)]

    operators = "add sub mul truediv pow matmul".split()
    special = [side + name for name in operators for side in ("", "r", "i")] + "neg abs setitem len float".split()
    special += "lt le gt ge eq ne and rand or bool".split()
    for name in [
        f"__{name}__" for name in special
    ] + "sum mean max reshape ravel copy astype conj dot fill item".split():
        setattr(ndarray, name, twin(getattr(np.ndarray, name), name))
    ndarray.__getitem__, ndarray.get = twin(getitem, "__getitem__"), twin(np.array, "get", lambda value, _: value)

    def lazily(space, source):
        def find(name):
            if name.startswith("__"):
                raise AttributeError(name)
            setattr(space, name, twin(getattr(source, name), getattr(source, name).__name__))
            return getattr(space, name)

        space.__getattr__ = find
        return space

    cupy.ndarray, cupy.asnumpy = ndarray, twin(np.array, "asnumpy", lambda value, _: value)
    cupy.linalg, cupy.fft = lazily(ModuleType("linalg"), np.linalg), lazily(ModuleType("fft"), np.fft)
    cupy.cuda = SimpleNamespace(MemoryPointer=MemoryPointer, Stream=Stream, get_current_stream=lambda: Stream.current)
    cupy.cuda.UnownedMemory = lambda ptr, size, owner: SimpleNamespace(ptr=ptr, size=size, held=owner)
    cupy.ElementwiseKernel = lambda takes, gives, code, name: twin(lambda x: x * x * x, name)
    cupy.iscomplexobj = lambda value: np.iscomplexobj(inside(value))
    lazily(cupy, np)
    ndarray.T, ndarray.real, ndarray.imag = map(property, (cupy.transpose, cupy.real, cupy.imag))
    return cupy
