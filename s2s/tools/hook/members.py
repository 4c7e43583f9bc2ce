"""The functions of a derived module, and their source.

    def grad_loss(*args, **kwargs):
        'The gradient of `loss` in its first argument.'
        return _calls.grad(_primal.loss)(*args, **kwargs)

Each looks its function up at every call, so it follows a reload of the user's module.
"""

from __future__ import annotations

import inspect
import keyword
import unicodedata
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from s2s.api.kernel_derivation import is_kernel
from s2s.numba_internals import is_jitted
from s2s.tools.hook import calls
from s2s.tools.kernels import is_launchable

_FORMS = {
    "grad": ("grad_{}", "The gradient of `{}` in its first argument."),
    "value_and_grad": ("value_and_grad_{}", "The value of `{}`, and its gradient in the first argument."),
    "vjp": ("vjp_{}", "The value of `{}`, and a pullback that gives an adjoint for each argument that holds floats."),
    "jvp": ("jvp_{}", "The value of `{}(*args)` and its tangent, given one for each argument that holds floats."),
    "forward": ("{}_forward", "Does what `{}` does. Returns its result, if it has one, and what the reverse needs."),
    "reverse": (
        "{}_reverse",
        "The reverse sweep of `{}`. Takes a shadow for each argument with float arrays, the adjoint of the result if "
        "there is one, and what the forward sweep saved. Returns the adjoints of any float scalars.",
    ),
}
_SWEEPS = ("forward", "reverse")


def parse(name: str) -> list[tuple[str, str]]:
    """Each form that a name may have, with the function that it would be a derivative of."""
    found = []
    for form, (pattern, _) in _FORMS.items():
        prefix, _, suffix = pattern.partition("{}")
        subject = name.removeprefix(prefix).removesuffix(suffix)
        if pattern.format(subject) == name and _is_name(subject):
            found.append((form, subject))
    return found


def resolve(primal: ModuleType, name: str) -> tuple[str, str] | None:
    for form, subject in parse(name):
        function = getattr(primal, subject, None)
        if callable(function) and not isinstance(function, type) and (form in _SWEEPS or not is_launchable(function)):
            return form, subject
    return None


def names(primal: ModuleType) -> list[str]:
    """For what is compiled, and the plain functions of the module's own package. The rest are made on demand."""
    found, package = [], primal.__name__.partition(".")[0]
    for subject, function in list(vars(primal).items()):
        own = type(function) is FunctionType and str(function.__module__).partition(".")[0] == package
        if _is_name(subject) and not subject.startswith("_") and (own or is_jitted(function) or is_kernel(function)):
            forms = (
                _SWEEPS
                if is_launchable(function)
                else [form for form in _FORMS if is_jitted(function) or form not in _SWEEPS]
            )
            found += [_FORMS[form][0].format(subject) for form in forms]
    return list(dict.fromkeys(found))


def _is_name(text: Any) -> bool:
    plain = isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)
    return plain and unicodedata.normalize("NFKC", text) == text


def module_source(primal: ModuleType, name: str, listed: Iterable[str]) -> str:
    start = (
        f"{f'The derivatives of the functions of `{name}`.'!r}\n\n"
        "from importlib import import_module as _import_module\n\n"
        "from s2s.tools.hook import calls as _calls\n\n"
        f"_primal = _import_module({name!r})\n\n"
        f"__all__ = {list(listed)!r}\n"
    )
    return "\n\n".join([start, *(function_source(primal, member) for member in listed)])


def function_source(primal: ModuleType, name: str) -> str:
    form, subject = resolve(primal, name)  # type: ignore[misc]
    if form == "forward" and is_launchable(getattr(primal, subject)):
        return (
            f"@_calls.launched\ndef {name}(grid, /, *args):\n"
            f'    """Launch it as `{subject}` is launched. It also returns what the reverse needs."""\n'
            f"    return _calls.launch(_primal.{subject}, grid)(*args)\n"
        )
    params, args = ("args, tangents",) * 2 if form == "jvp" else ("*args, **kwargs",) * 2
    return (
        f"def {name}({params}):\n"
        f'    """{_FORMS[form][1].format(subject)}"""\n'
        f"    return _calls.{form}(_primal.{subject})({args})\n"
    )


def complete(function: Any, primal: ModuleType) -> None:
    """Give a derived function the parameters and the docstring of its primal, and tell Numba of a gradient."""
    form, subject = resolve(primal, function.__name__)  # type: ignore[misc]
    original = getattr(primal, subject)
    if form in ("grad", "value_and_grad") and is_jitted(original):
        calls.allow_in_compiled_code(function, lambda: getattr(calls, form)(getattr(primal, subject)))
    original = getattr(original, "py_func", original)
    if isinstance(original, FunctionType) and original.__doc__:
        function.__doc__ += f"\n\n{inspect.cleandoc(original.__doc__)}"
    if form not in ("jvp", "reverse"):
        function.__signature__ = inspect.signature(original).replace(return_annotation=inspect.Signature.empty)
