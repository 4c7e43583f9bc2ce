"""Routines that are compiled once in a process, at import, and that compiled code calls by name.

They are small and off the hot paths, so they are not optimised: a module takes a few milliseconds.
"""

from __future__ import annotations

import ctypes
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from s2s.numba_internals import run_on_load, runtime_address
from s2s.runtime.lowering import call_symbol


def publish(module: ir.Module) -> None:
    """Compile a module and register its public functions as symbols of the process."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for function in module.functions:
        if function.name.startswith("NRT_"):
            llvm.add_symbol(function.name, runtime_address(function.name))
    module.triple = llvm.get_process_triple()
    machine = llvm.Target.from_triple(module.triple).create_target_machine(opt=0, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module), llvm.create_context()), machine)
    engine.finalize_object()
    keep_forever(engine)
    for function in module.functions:
        if not function.is_declaration and function.linkage != "internal":
            llvm.add_symbol(function.name, engine.get_function_address(function.name))


def keep_forever(owner: object) -> None:
    """Compiled code may still run while the interpreter shuts down, so what it uses is never freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def call_published(context: Any, builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    import_on_load(context)
    return call_symbol(builder, name, result, *args)


def import_on_load(context: Any) -> None:
    """Make the function being compiled import this package when it is loaded from the cache."""
    run_on_load(context, _imported)


def _imported() -> None:
    """Unpickling a reference to this function does the import."""
