"""Random portable kernels with barriers, the host code that launches them, and a stand-in that runs them as Python.

No kernel has a race. Between two barriers a thread writes only its own element of one array, which no other reads.
"""

import inspect
from types import SimpleNamespace

import numpy as np

from tests.hunt.programs import HEADER

GROUP, SIZE = 4, 8
OWN = {"near": "t", "far": "t", "out": "g"}


class Writer:
    def __init__(self, rng):
        self.rng, self.count = rng, 0

    def pick(self, *options):
        return self.rng.choice(options)

    def element(self, written):
        array = self.pick("near", "far", "out", "given")
        if array == written:
            return f"{array}[{OWN[array]}]"
        if array == "given":
            return f"given[{self.pick('g', 'g - 1', f'g * 3 % {SIZE}', '2', 't')}]"
        within = self.pick("t", f"(t + 1) % {GROUP}", f"{GROUP - 1} - t", "0", "t // 2")
        return f"out[g - t + {within}]" if array == "out" else f"{array}[{within}]"

    def value(self, written, depth=2):
        if depth == 0:
            return self.pick(*[self.element(written)] * 3, "v", "w", "c")
        a, b = (self.value(written, self.rng.randrange(depth)) for _ in range(2))
        forms = (
            "({} + {})",
            "({} * {})",
            "math.sin({} - {})",
            "max({}, {})",
            "({} / (2 + {} ** 2))",
            "({} if t else {})",
        )
        return self.pick(*forms).format(a, b)

    def statement(self, written, depth):
        kind, value = self.pick("store", "store", "store", "local", "atomic", "if", "for"), self.value(written)
        if kind in ("if", "for") and depth:
            self.count += 1
            tests = "t < 2", "g % 3 == 0", f"{value} > 0.2"
            head = f"if {self.pick(*tests)}:" if kind == "if" else f"for k{self.count} in range({self.pick(2, 't')}):"
            return [head, *_indented(self.statement(written, depth - 1))]
        if kind == "atomic":
            return [f"s2s.atomic.{self.pick('add', 'sub')}(sums, {self.pick('0', 't', 'g // 2')}, 0.2 * {value})"]
        target = self.pick("v", "w") if kind == "local" else f"{written}[{OWN[written]}]"
        return [self.pick("{} = math.tanh({})", "{} += 0.3 * {}", "{} *= math.cos({})").format(target, value)]

    def phases(self, depth):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            if depth and self.rng.random() > 0.65:
                self.count += 1
                k = f"k{self.count}"
                heads = [f"for {k} in range(2):"], ["if s2s.group_index() == 0:"], ["if given[1] > 0:"]
                lines += self.pick(*heads, [f"{k} = 2", f"while {k}:", f"    {k} //= 2"])
                lines += _indented(self.phases(depth - 1))
                continue
            written = self.pick(*OWN)
            for _ in range(self.rng.randint(1, 2)):
                lines += self.statement(written, 2)
            lines.append("s2s.barrier()")
        return lines


def _indented(lines):
    return ["    " + line for line in lines]


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""
    writer = Writer(rng)
    kernel = [
        f"near = s2s.shared_array({GROUP}, np.float64)",
        f"far = s2s.shared_array({GROUP}, np.float64)",
        "t, g, v, w = s2s.local_index(), s2s.global_index(), c, 0.3",
        "near[t] = given[g]",
        "s2s.barrier()",
        *writer.phases(2),
        "out[g] += 0.5 * near[t] * v + far[t] * w",
    ]
    launches = [
        f"step({writer.pick('x, y', 'y, x', 'm[1], x', 'y, m[2]')}, m[0], a, ndrange={SIZE}, group={GROUP})"
        for _ in range(rng.randint(1, 2))
    ]
    loss = [*launches, "return np.sum(np.sin(x) * y) + np.sum(np.cos(m[:3]))"]
    lines = [HEADER, "import s2s", "", "@s2s.kernel", "def step(given, out, sums, c):", *_indented(kernel)]
    return "\n".join([*lines, writer.pick("", "", "\n@njit"), "def loss(x, y, m, a):", *_indented(loss), ""])


class StandIn:
    """What a kernel uses of `s2s`. Each thread is a generator that yields at a barrier."""

    atomic = SimpleNamespace(add=np.add.at, sub=np.subtract.at)
    local_array = staticmethod(np.empty)

    def kernel(self, function):
        def in_order(*args, ndrange):
            for self.place in range(ndrange) if isinstance(ndrange, int) else np.ndindex(ndrange):
                function(*args)

        def in_groups(*args, ndrange, group):
            for self.group in range(ndrange // group):
                self.tiles, threads = {}, {t: function(*args) for t in range(group)}
                while threads:
                    for self.thread in list(threads):
                        self.place = self.group * group + self.thread
                        if next(threads[self.thread], "ended") == "ended":
                            del threads[self.thread]

        return in_groups if inspect.isgeneratorfunction(function) else in_order

    def shared_array(self, shape, dtype):
        return self.tiles.setdefault(inspect.currentframe().f_back.f_lineno, np.zeros(shape, dtype))

    def local_index(self):
        return self.thread

    def group_index(self):
        return self.group

    def global_index(self):
        return self.place
