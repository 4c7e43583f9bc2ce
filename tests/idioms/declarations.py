"""Code whose meaning rests on what Numba does with declared types, inlining and overloads. Python is no oracle here."""

import collections
import math
import operator

import numpy as np
from numba import float32, float64, int64, njit, types
from numba.extending import overload, register_jitable
from numba.typed import Dict, List


@njit("f8(i8, f8)", inline="always")
def _times(count, value):
    return count * value


@njit(inline="always", locals={"tripled": int64})
def _tripled_square(value):
    tripled = 3 * value
    return tripled * value


@njit(inline="always")
def _pasted_call(function, a, b):
    return function(a, b)


@njit
def _named_and_passed(function, x):
    return _times(x[3], x[2]) + function(x[1], x[0]) + _pasted_call(function, x[4], x[5])


@njit
def inlining_drops_the_casts(x):
    return _tripled_square(x[2]) + _pasted_call(_times, x[3], x[4]) * _named_and_passed(_times, x)


def _scaling(factor, inner):
    return njit(inline="always")(lambda x: factor * inner(x))


_scaled_twice = _scaling(2.0, _scaling(3.0, njit(lambda x: x[0] * x[1])))


@njit
def inlined_closures_of_one_source(x):
    return _scaled_twice(x)


@njit("optional(i8)(f8, optional(i8))")
def _optional(value, count):
    return None if count is None else 3 * value * count


@njit("f8(Tuple((List(f8), i8)))")
def _beside_a_list(pair):
    return pair[0][0] * pair[1]


@njit("(f8, i8)", locals={"value": int64})
def _multiples(value, count):
    yield value * count * 1.0


@njit
def signatures_cast_within_other_types(x):
    total = _optional(x[0], 2 * x[1]) * x[2] + _beside_a_list(([x[0]], 2 * x[1]))
    if _optional(x[0], None if x[0] > 0 else x[1]) is None:
        for multiple in _multiples(2 * x[3], 2 * x[4]):
            total += multiple * x[5]
    return total


@register_jitable(locals={"whole": int64})
def _by_overload(value):
    whole = 3 * value
    return whole * value


@register_jitable(inline="always", locals={"whole": int64})
def _by_inlined_overload(value):
    whole = 3 * value
    return whole * value


@njit(locals={"pair": types.UniTuple(int64, 2), "count": types.optional(int64)})
def locals_of_compound_types(x):
    pair, count = (3 * x[0], 3 * x[1]), None
    if x[0] > 0:
        count = 3 * x[1]
    return pair[0] * x[2] + (x[3] if count is None else count * x[3])


@njit
def dict_casts_its_values(x):
    table = Dict.empty(int64, float32)
    table[0], table[1] = 2.0, 0.25 * x.size
    return table[0] * table[1] * x[0]


@njit(locals={"whole": int64})
def locals_everywhere(x):
    whole = 3 * x[0]
    return _by_overload(x[1]) * _by_inlined_overload(x[2]) + sum([whole * x[3] for whole in x]) + whole


@njit
def norms_pass_over_nan(x):
    y = x.copy()
    y[2] = np.nan
    m = y.reshape(2, 3)
    of_matrix = np.linalg.norm(m, 1) * np.linalg.norm(m, -1) + np.linalg.norm(m, np.inf) * np.linalg.norm(m, -np.inf)
    return np.linalg.norm(y, np.inf) + 2 * np.linalg.norm(y, -np.inf) + of_matrix


@njit
def array_types_spelt_in_place(x):
    table, items = Dict.empty(int64, float64[:]), List.empty_list(float64[:, ::1])
    table[1] = x[::2]
    items.append(np.outer(x, x))
    return table[1][1] * items[0][1, 2]


Arrow = collections.namedtuple("Arrow", "east north")


def _for_arrows(function):
    """Makes the decorated function the meaning of an operator whose first operand is an arrow."""

    def register(meaning):
        overload(function, strict=False)(lambda *kinds: meaning if _is_arrow(kinds[0]) else None)

    return register


def _is_arrow(kind):
    return getattr(kind, "instance_class", None) is Arrow


_for_arrows(operator.add)(lambda p, q: Arrow(p.east + q.east, p.north + q.north))
_for_arrows(operator.mul)(lambda p, factor: Arrow(p.east * factor, p.north * factor))
_for_arrows(abs)(lambda p: math.hypot(p.east, p.north))


@njit
def operators_on_a_namedtuple(x):
    arrow = Arrow(x[0], x[1]) * 2 + Arrow(x[2], x[3]) * x[4]
    return arrow.east * abs(arrow)
