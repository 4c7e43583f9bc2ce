"""Everything of NumPy that the installed Numba compiles, and what s2s makes of each.

    python -m tests.arrays.coverage     rewrites the tables in docs/numpy.md

A name is differentiable if a line of the table calls it, and the tests check that line.
"""

import ast
import functools
import re
from pathlib import Path

import numpy as np
from numba import types
from numpy.polynomial import polynomial, polyutils

from s2s.frontend import opaque
from s2s.ir.types import type_of
from s2s.rules.arrays import REFUSED
from tests.arrays.table import LINES

PAGE = Path(__file__).parents[2] / "docs" / "numpy.md"
MODULES = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.polynomial.polynomial": polynomial,
    "np.polynomial.polyutils": polyutils,
    "np.lib.stride_tricks": np.lib.stride_tricks,
    "np.random": np.random,
}
ARRAY = "ndarray"
DIFFERENTIABLE, NONE_BY_NATURE, REFUSED_BY_NAME = "differentiable", "no derivative by nature", "refused"

# The result is an integer, a truth value, a type, or a step function of any floats that go in.
BY_NATURE = {
    "np": """
        all allclose any argmax argmin argpartition argsort argwhere around array_equal bartlett bitwise_and
        bitwise_invert bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor blackman bool bool_
        broadcast_shapes byte ceil count_nonzero digitize dtype empty empty_like equal eye finfo flatnonzero floor
        floor_divide gcd greater greater_equal hamming hanning identity iinfo indices int16 int32 int64 int8 int_ intc
        intp invert isclose iscomplex iscomplexobj isfinite isin isinf isnan isnat isneginf isposinf isreal isrealobj
        isscalar lcm left_shift less less_equal logical_and logical_not logical_or logical_xor long longlong
        nanargmax nanargmin
        ndindex nonzero not_equal ones ones_like right_shift rint round searchsorted shape short signbit size spacing
        tri tril_indices tril_indices_from triu_indices triu_indices_from trunc ubyte uint uint16 uint32 uint64 uint8
        uintc uintp ulong ulonglong ushort zeros zeros_like
    """,
    "np.linalg": "matrix_rank",
    "np.random": """
        binomial geometric hypergeometric logseries multinomial negative_binomial poisson rand randint randn random
        random_sample ranf sample seed standard_cauchy standard_exponential standard_normal zipf
    """,
    ARRAY: "all any argmax argmin argsort dtype flags itemsize nbytes ndim nonzero shape size strides",
}
_BITS = "gives floats away as bytes, from which they could come back unseen", "Pass a copy that `stop_gradient` made."
REFUSED_MEMBERS = {"ctypes": _BITS, "tobytes": _BITS}
# Only some versions of NumPy have these aliases, or take these classes for dtypes. The page is the same under all.
_DEPRECATED = {"in1d", "row_stack", "trapz"}
_ABSTRACT = (np.complexfloating, np.floating, np.inexact, np.integer, np.number, np.signedinteger, np.unsignedinteger)


def _is_compiled(value):
    kind = type_of(value)
    if isinstance(kind, types.NumberClass):  # it also names the types that Numba has no numbers of
        if value in _ABSTRACT:
            return False
        return isinstance(kind.dtype, (types.Number, types.Boolean)) and kind.dtype is not types.float16
    return isinstance(kind, types.Function)


def compiled_names():
    """By module, the names that Numba's registries have a type for. An alias counts under each of its names."""
    found = {
        label: [
            name
            for name, value in sorted(vars(module).items())
            if not name.startswith("_") and name not in _DEPRECATED and _is_compiled(value)
        ]
        for label, module in MODULES.items()
    }
    members = (name for name in dir(np.ndarray) if not name.startswith("_"))
    return {**found, ARRAY: [name for name in members if opaque.attribute_type(types.float64[:, ::1], name)]}


@functools.cache
def called():
    """The (module, name) of all that the table's lines call."""
    labels = {"P": "np.polynomial.polynomial", "polyutils": "np.polynomial.polyutils", **{m: m for m in MODULES}}
    nodes = (node for line in LINES for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Attribute))
    return {(labels.get(ast.unparse(node.value), ARRAY), node.attr) for node in nodes}


def refusal(module, name):
    return REFUSED_MEMBERS.get(name) if module == ARRAY else REFUSED.get(getattr(MODULES[module], name))


def status(module, name):
    """None for a name that nobody has looked at."""
    if refusal(module, name):
        return REFUSED_BY_NAME
    if name in BY_NATURE.get(module, "").split():
        return NONE_BY_NATURE
    return DIFFERENTIABLE if (module, name) in called() else None


def statuses():
    return {(module, name): status(module, name) for module, names in compiled_names().items() for name in names}


def tables():
    found = statuses()
    counts = [list(found.values()).count(kind) for kind in (DIFFERENTIABLE, NONE_BY_NATURE, REFUSED_BY_NAME)]
    lines = [
        f"Numba compiles {len(found)} names. {counts[0]} are differentiable, {counts[1]} have no derivative by nature,"
        f" and {counts[2]} are refused.",
        "",
        "| in | status | names |",
        "| --- | --- | --- |",
    ]
    for module in (*MODULES, ARRAY):
        for kind in (DIFFERENTIABLE, NONE_BY_NATURE):
            if names := [f"`{name}`" for (owner, name), value in found.items() if (owner, value) == (module, kind)]:
                lines.append(f"| `{module}` | {kind} | {' '.join(names)} |")
    lines += ["", "| refused | because it | instead |", "| --- | --- | --- |"]
    reasons = {}
    for key in (key for key, value in found.items() if value == REFUSED_BY_NAME):
        reasons.setdefault(refusal(*key), []).append(f"`{'.'.join(key)}`")
    return "\n".join([*lines, *(f"| {' '.join(names)} | {why} | {how} |" for (why, how), names in reasons.items())])


def page():
    pattern = r"(?<=<!-- generated -->\n).*(?=\n<!-- end -->)"
    return re.sub(pattern, lambda _: tables(), PAGE.read_text(encoding="utf-8"), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
