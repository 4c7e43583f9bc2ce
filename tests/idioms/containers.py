"""Lists, dicts, records and jitclasses that hold active floats inside compiled code."""

import heapq

import numpy as np
from numba import float64, int64, njit, prange, types
from numba.experimental import jitclass
from numba.typed import Dict, List

VECTOR = types.float64[::1]
BODY = np.dtype([("at", "f8", (2,)), ("mass", "f8"), ("kind", "i4")], align=True)


@jitclass([("level", float64), ("history", float64[:]), ("count", int64)])
class Filter:
    def __init__(self, level, size):
        self.level, self.history, self.count = level, np.zeros(size), 0

    def update(self, value, weight=0.5):
        self.level += weight * np.sin(value * self.level)
        self.history[self.count % self.history.size] = self.level
        self.count += 1
        return self.level

    @property
    def energy(self):
        return np.sum(self.history**2)

    @staticmethod
    def squared(value):
        return value * value

    def __getitem__(self, index):
        return self.history[index] * self.level


@jitclass([("first", Filter.class_type.instance_type), ("gains", types.ListType(float64))])
class Chain:
    def __init__(self, first):
        self.first = first
        self.gains = List.empty_list(float64)

    def push(self, value):
        self.gains.append(self.first.update(value) * value)


@njit
def grown_after_nested_reads(x):
    items, total = [x[0], x[1]], 0.0
    for i in range(3):
        p = 1.0
        for j in range(2):
            p = p * items[j] + x[i]
        total += p
    for i in range(9):
        items.append(items[-1] * x[i % 6])
    return total * items[-1]


@njit
def comprehensions(x):
    rows = [[a * b for a in x if a > 0.5] for b in x[:3]]
    return sum([np.sin(v) for row in rows for v in row]) + np.array(rows)[1, 2] + max([v * v for v in x])


@njit
def integers_first(x):
    items = [0]
    for v in x:
        items.append(items[-1] * v + v)
    return items[-1]


@njit
def stack_and_queue(x):
    items = list(x)
    items.insert(2, items.pop() * items.pop(0))
    items.reverse()
    del items[1]
    items[1:3] = [items[0] ** 2]
    items += [x[2] * x[3]] * 2
    return np.sum(np.array(items) ** np.arange(len(items)))


@njit
def sorted_pairs(x):
    pairs = sorted([(np.sin(3 * v), i) for i, v in enumerate(x)])
    return sum([rank * value * x[i] for rank, (value, i) in enumerate(pairs)])


@njit
def heap_of_events(x):
    heap, total = [(x[0], 0)], 0.0
    for i in range(1, 6):
        heapq.heappush(heap, (x[i] * x[i - 1], i))
    while heap:
        time, i = heapq.heappop(heap)
        total = total * 0.9 + time * x[i]
    return total


@njit
def list_of_views(x):
    parts = [x[:2], x[2:4]]
    parts.append(x[3:] * 2)
    parts[0][1] *= parts[2][0]
    parts[1] = parts[1] * parts[0]
    return parts[1].sum() * x[1]


@njit
def trajectory(x):
    states = List()
    state = x.copy()
    for _ in range(4):
        states.append(state)
        state = np.sin(state) * state[::-1]
    states[1][0] *= states[2][1]
    total = 0.0
    for earlier, later in zip(states, states[1:]):  # noqa: B905
        total += np.sum(earlier * later)
    return total


@njit
def _doubled(items):
    for i in range(len(items)):
        items.append(items[i] * items[-1])
    return items


@njit
def changed_by_a_callee(x):
    items = [x[0], x[1], x[2]]
    same = _doubled(items)
    same[0] *= x[4]
    return items[0] * items[-1]


@njit
def rebound_in_a_loop(x):
    level = [v for v in x]
    while len(level) > 1:
        level = [level[i] * np.cos(level[i + 1]) for i in range(len(level) - 1)]
    return level[0]


@njit(parallel=True)
def list_for_each_thread(x):
    shared, out = [v * v for v in x], np.zeros(6)
    for i in prange(6):
        own = [shared[i]]
        for j in range(6):
            own.append(own[-1] * np.cos(shared[j]))
        out[i] = own[3] + own[-1]
    return out.sum()


@njit
def dict_by_name(x):
    table = {"a": x[0], "b": x[1] * x[2]}
    table["c"] = table["a"] * table.get("b", 0.0) + table.get("z", x[3])
    table["a"] *= table.pop("b")
    table["b"] = x[4]
    total = 1.0
    for name, value in table.items():
        total = total * value + len(name)
    return total


@njit
def dict_of_arrays(x):
    table = Dict.empty(int64, VECTOR)
    for i in range(6):
        if i % 2 not in table:
            table[i % 2] = np.ones(2)
        table[i % 2][i // 3] *= x[i]
    return sum([np.sum(row**2) for row in table.values()])


@njit
def dict_comprehension(x):
    table = {i: v * x[i - 1] for i, v in enumerate(x) if i != 2}
    return table[1] * table[4]


@njit
def _memoised(n, weights, memo):
    if n < 2:
        return weights[n]
    if n not in memo:
        memo[n] = weights[n] * _memoised(n - 1, weights, memo) + _memoised(n - 2, weights, memo)
    return memo[n]


@njit
def memo_in_a_recursion(x):
    return _memoised(5, x, Dict.empty(int64, float64))


@njit
def records_by_field(x):
    bodies = np.zeros(3, BODY)
    for i in range(3):
        body = bodies[i]
        body["mass"] = x[i]
        body["at"][:] = x[i : i + 2] ** 2
    bodies[0] = bodies[2]
    bodies["mass"][1] *= bodies[0]["at"][1]
    return np.sum(bodies["mass"] * bodies["at"][:, 0])


@njit
def instance_methods(x):
    f = Filter(x[0], 4)
    for v in x[1:]:
        f.update(v)
    f.history = f.history * f.update(x[2], 0.1)
    return f.energy + f[1] * f.squared(f.level)


@njit
def list_of_instances(x):
    filters = [Filter(v, 2) for v in x[:3]]
    for i in range(6):
        filters[i % 3].update(filters[i % 2].level * x[i])
    return sum([f.energy for f in filters])


@njit
def nested_instances(x):
    first = Filter(x[0], 3)
    chain = Chain(first)
    for v in x:
        chain.push(v)
    return chain.gains[4] * first.energy


@njit
def repeated_cut_and_ranked(x):
    items = [v * v for v in x]
    alias = items
    items *= 2
    del items[1:4]
    heapq.heapify(items)
    swapped = heapq.heapreplace(items, x[0]) * heapq.heappushpop(items, x[1]) * heapq.heappushpop(items, -x[1])
    ranked = heapq.nsmallest(2, list(x))[1] * heapq.nlargest(3, list(x))[2]
    return swapped + ranked + sum([k * item for k, item in enumerate(alias)])


@njit
def dict_from_pairs(x):
    table, repeated = dict(zip(range(6), x)), dict([(1, x[0]), (1, x[1] * x[2])])  # noqa: B905, C406
    key, value = table.popitem()
    table[9] = value * value
    return key * value + table.popitem()[1] * table.popitem()[1] + repeated[1]
