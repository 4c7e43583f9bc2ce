"""Containers that pass between plain Python and compiled code."""

import numpy as np
from numba import float64, njit, types
from numba.typed import Dict, List

from tests.idioms.containers import BODY, Chain, Filter


@njit
def _product(items):
    total = 1.0
    for item in items:
        total = total * item + 0.5
    return total


@njit
def _grow(items, factor):
    items.append(items[0] * factor)
    items[1] *= items[-1]
    return items


@njit
def _layers(weights, v):
    for w in weights:
        v = np.tanh(w * v[0] + v[-1])
    return v.sum()


@njit
def _scale_rows(rows, factor):
    for row in rows:
        row *= factor
    rows.reverse()
    rows.append(rows[0] * rows[0])


@njit
def _split(v):
    return [v[:2], v[2:5]], [a * a for a in v], v.sum()


@njit
def _tabulate(v):
    return {"sum": v.sum(), "product": v.prod()}


@njit
def _mix(table, factor):
    table["mixed"] = table["a"] * table["b"] * factor
    return len(table)


@njit
def _push(body, dt):
    body["at"][0] += dt * body["mass"] * body["at"][1]


@njit
def _push_all(bodies, dt):
    for i in range(len(bodies)):
        _push(bodies[i], dt)
    return bodies


@njit
def _new_bodies(v):
    bodies = np.zeros(3, BODY)
    bodies["mass"][:] = v[:3] * v[3:]
    return bodies


@njit
def _feed(f, values):
    for v in values:
        f.update(v)
    return f.history


def plain_list(x):
    return _product([float(v * v) for v in x])


def plain_list_changed(x):
    items = [float(x[0]), float(x[1])]
    assert _grow(items, x[2]) is items
    return _product(items) * items[2]


def constant_list_made_active(x):
    items = List([1.5, 2.5])
    _grow(items, x[2])
    return items[1] * items[-1] * x[0]


def typed_list_methods(x):
    items = List(x[:3] * x[3:])
    items.append(x[0] * x[1])
    items.insert(0, items.pop(1) ** 2)
    del items[2]
    items[0] *= x[5]
    items.extend([x[2], 2.0])
    other = items.copy()
    other.reverse()
    return _product(other) + sum(items[1:]) * max(items) + np.array(items) @ np.asarray(other)


def list_of_arrays(x):
    return _layers(List([x[:2] * 2, x[2:5], np.ones(2)]), x)


def arrays_changed_in_a_list(x):
    a, b = x[:2] * 2, np.ones(3)
    rows = List([a, b])
    _scale_rows(rows, x[3])
    b[0] *= x[4]
    return a.sum() * rows[0].sum() + rows[2].sum()


def lists_returned(x):
    y = x * x
    views, squares, total = _split(y)
    y[0] *= x[3]
    return views[0][0] * views[1][2] * squares[1] + total


def dict_returned(x):
    table = _tabulate(x)
    return table["sum"] * table.get("product")


def dict_changed(x):
    table = Dict.empty(types.unicode_type, float64)
    table["a"] = x[0] * x[1]
    table.update({"b": x[2], "c": 1.0})
    count = _mix(table, x[3])
    return count * sum(value**2 for value in table.values()) + dict(table)["mixed"]


def structured_array(x):
    bodies = np.zeros(3, BODY)
    bodies["at"], bodies["mass"] = x.reshape(3, 2), x[:3]
    assert _push_all(bodies, x[4]) is bodies
    _push(bodies[1], x[5])
    return np.sum(bodies["at"] ** 2) + np.sum(_new_bodies(x)["mass"] ** 2)


def instance_from_python(x):
    f = Filter(x[0], 3)
    first = f.update(x[1])
    f.level = f.level * x[2]
    history = _feed(f, x[3:])
    history[0] *= first
    return f.energy * f.level + f[1] + f.squared(x[0])


def constant_instance_made_active(x):
    f = Filter(0.5, 3)
    chain = Chain(f)
    for v in x[:3]:
        chain.push(v)
    return chain.gains[1] * f.energy * chain.first.level
