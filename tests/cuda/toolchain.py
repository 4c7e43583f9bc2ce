"""Compiles kernels to PTX and links them for `sm_90` with NVIDIA's own tools, which need no GPU.

`python -m tests.cuda.toolchain [NAME ...]` prints a line of JSON for each kernel. The simulator must be off.
"""

import json
import re
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
from numba import cuda, types

from s2s import device_arrays
from s2s.backends.cuda.loader import load_kernels
from s2s.compiler import launches
from s2s.compiler.arguments import leaves
from s2s.compiler.portable import Launch
from s2s.compiler.portable import kernel as portable
from s2s.ir.types import holds_floats

CAPABILITY = (9, 0)


def pretend_device():
    cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)


def ptx_of(kernel, kinds):
    return cuda.compile_ptx(kernel.py_func, tuple(kinds), cc=CAPABILITY, device=False)[0]


def linked(ptx):
    """What the linker says of the machine code."""
    from cuda.bindings import nvjitlink

    handle = nvjitlink.create(2, ["-arch=sm_90", "-verbose"])
    try:
        nvjitlink.add_data(handle, nvjitlink.InputType.PTX, ptx.encode(), len(ptx.encode()), "kernel.ptx")
        nvjitlink.complete(handle)
        log = bytearray(nvjitlink.get_info_log_size(handle))
        nvjitlink.get_info_log(handle, log)
        assert nvjitlink.get_linked_cubin_size(handle) > 0
    finally:
        nvjitlink.destroy(handle)
    return log.decode()


def measured(kernel, kinds):
    ptx = ptx_of(kernel, kinds)
    log, code = linked(ptx), re.sub(r"//.*", "", ptx)
    return {
        "registers": max(map(int, re.findall(r"[Uu]sed (\d+) registers", log))),
        "spills": list(map(int, re.findall(r"(\d+) bytes spill", log))),
        "atomics": len(re.findall(r"\b(?:atom|red)\.", code)),
        "barriers": len(re.findall(r"\b(?:bar|barrier)\.", code)),
        "float64": sorted(set(re.findall(r"^\s*(?:@\S+\s+)?([a-z][\w.]*\.f64[\w.]*)\s", code, re.MULTILINE))),
    }


def routines_of(launch, args):
    """The primal as s2s compiles it for a GPU, and the kernels of its derivatives in every float."""
    primal = launches.specialised(
        launch.kernel.source, launch.rank, launch.configuration, args, leaves(args), True
    ).routine
    inputs = frozenset(k for k, param in enumerate(primal.given) if holds_floats(param.type))
    adjoint = primal.adjoint(inputs)
    found = {"primal": primal, "count": adjoint.count, "forward": adjoint.forward, "reverse": adjoint.reverse}
    return {name: routine for name, routine in {**found, "tangent": primal.tangent(inputs)[0]}.items() if routine}


def launches_to_check():
    from tests.cuda.table import CASES
    from tests.cuda.workloads import WORKLOADS

    for name, case in CASES.items():
        blocks, threads, args, shared_bytes = case.launch(64)
        yield name, portable(case.kernel)[blocks, threads, 0, shared_bytes], args
    for name, workload in WORKLOADS.items():
        found = {}
        with mock.patch.object(
            Launch, "__call__", lambda launch, *args, to=found: to.update({launch.kernel: (launch, args)})
        ):
            workload.portable(*workload.inputs(np.random.default_rng(0), 0.001))
        yield from ((f"{name}.{kernel.__name__}", *launched) for kernel, launched in found.items())


def main(names):
    pretend_device()
    for name, launch, args in launches_to_check():
        for part, routine in routines_of(launch, args).items() if name in names or not names else ():
            if part in ("count", "forward", "reverse") or name in ("peaks", "scan", "single", "rotate"):
                module, params, _ = routine.module()
                found = measured(load_kernels(module)[0], [param.type for param in params])
                print(json.dumps({"name": name, "part": part, **found}), flush=True)
    if not names or "forces" in names:
        from tests.cuda.derived import forces

        print(json.dumps({"name": "forces", "part": "primal", **measured(forces, [types.float64[::1]] * 2)}))
    if not names or "copies" in names:
        copy, fill = device_arrays.copying_kernels()
        strided, line = types.Array(types.float32, 3, "A"), types.complex128[::1]
        pairs = [(strided, strided), (line, line), (line, types.boolean[::1]), (types.boolean[:], types.uint8[:])]
        for kernel, kinds in [*((copy, pair) for pair in pairs), (fill, (strided, types.float32))]:
            print(json.dumps({"name": "copies", "part": kernel.__name__, **measured(kernel, (*kinds, types.boolean))}))


if __name__ == "__main__":
    main(sys.argv[1:])
