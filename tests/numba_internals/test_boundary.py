"""Only `s2s/numba_internals` and `s2s/cuda_adapter.py` reach past Numba's documented interface."""

import ast
import re
from pathlib import Path
from types import ModuleType

import numba
import numba.np.extensions
import pytest

from s2s import numba_internals

ROOT = Path(__file__).parents[2]
ADAPTERS = ("s2s/numba_internals/", "s2s/cuda_adapter.py")

# What Numba's manual tells an extension to import, with all that is directly in it.
DOCUMENTED = {
    "numba", "numba.config", "numba.core.cgutils", "numba.core.errors", "numba.experimental", "numba.extending",
    "numba.extending.models", "numba.np.extensions", "numba.typed", "numba.types",
}  # fmt: skip
PACKAGES = {"numba.core", "numba.np"}
# What a lowering may ask of the context that it is handed: the steps of which any intrinsic is written.
OF_A_CONTEXT = {
    "cast", "codegen", "get_abi_sizeof", "get_constant", "get_constant_null", "get_data_type", "get_dummy_value",
    "get_function", "get_python_api", "get_value_type", "make_array", "nrt",
}  # fmt: skip
# Attributes of dispatchers, compiled versions, contexts, templates, jitclasses, ufuncs and stencils.
UNDOCUMENTED = {
    "_can_compile", "_dispatcher", "_frozen", "_jit_options", "_numba_type_", "_opaque", "_overload_func", "_typed",
    "call_conv", "can_convert", "class_type", "find_ewise_function", "fndesc", "get_compile_result", "get_meminfos",
    "gufunc_builder", "jit_methods", "jit_props", "jit_static_methods", "kernel_ir", "nopython_signatures",
    "overloads", "resolve_function_type", "resolve_getattr", "resolve_value_type", "struct", "target_context",
    "targetctx", "targetoptions", "templates", "type_annotation", "typing_context", "typingctx", "unify_pairs",
    "unify_types",
}  # fmt: skip


def is_documented(name):
    """`numba.typed.List.empty_list` is, and `numba.core.typing` is not."""
    path, owner = "numba", numba
    for part in name.split(".")[1:]:
        path, owner = f"{path}.{part}", getattr(owner, part, None)
        private = part.startswith("_") and not part.endswith("__")
        if private or (isinstance(owner, ModuleType | None) and path not in DOCUMENTED and path not in PACKAGES):
            return False
    return True


def trespasses(text, lowers=False):
    for node in ast.walk(ast.parse(text)):
        names, attribute = [], None
        match node:
            case ast.Import():
                names = [alias.name for alias in node.names]
            case ast.ImportFrom():
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            case ast.Call(func=ast.Name("getattr" | "hasattr" | "setattr"), args=[_, ast.Constant(attribute), *_]):
                pass
            case ast.Call(func=ast.Attribute(attr="import_module"), args=[ast.Constant(name)]):
                names = [name]
            case ast.Attribute(value=owner, attr=attribute):
                names = [ast.unparse(node)] if re.fullmatch(r"[\w.]+", ast.unparse(node)) else []
                on_context = lowers and ast.unparse(owner) in ("context", "typing", "c.context")
                if on_context and attribute not in OF_A_CONTEXT:
                    yield node.lineno, attribute
        yield from ((node.lineno, name) for name in names if name.split(".")[0] == "numba" and not is_documented(name))
        if attribute in UNDOCUMENTED:
            yield node.lineno, attribute


def test_no_other_module_reaches_past_the_documented_interface():
    found = []
    for path in (*(ROOT / "s2s").rglob("*.py"), *(ROOT / "cli").rglob("*.py")):
        name, text = path.relative_to(ROOT).as_posix(), path.read_text(encoding="utf-8")
        if not name.startswith(ADAPTERS):
            found += [f"{name}:{line}: {what}" for line, what in trespasses(text, lowers="llvmlite" in text)]
    assert found == []


@pytest.mark.parametrize(
    "text",
    [
        "from numba.core.registry import cpu_target",
        "from numba.core import typing",
        "from numba import _helperlib",
        "from numba.extending import _Intrinsic",
        "import numba.parfors.parfor",
        "importlib.import_module('numba.cpython.unicode')",
        "numba.np.ufunc.parallel.get_num_threads()",
        "f.targetoptions",
        "getattr(f, 'overloads', {})",
        "context.active_code_library",
    ],
)
def test_a_trespass_is_found(text):
    assert list(trespasses(text, lowers=True))


def test_each_name_has_a_test():
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    own = [
        name for name, value in vars(numba_internals).items() if name[0] != "_" and not isinstance(value, ModuleType)
    ]
    assert [name for name in own if not re.search(rf"\binternals\.{name}\b", tests)] == []
