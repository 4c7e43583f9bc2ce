"""Random whole-array code: broadcasting, strided and transposed views, reductions, products, and stores through views.

A shape is a tuple of extents as text. A program is valid for any `n` from 3 up.
"""

from tests.hunt.programs import HEADER

SIZE = 9
EXTENTS = "n", "n - 1", "2", "1"  # from the longest down
SLICES = {
    "n - 1": ["1:", ":-1", "-2::-1", ":0:-1"],
    "2": [":2", "-2:", "1::-1"],
    "1": [":1", "-1:", "1:2"],
}
STRIDES_OVER_N = [":3:2", "2::-2", "::n - 1"]  # each gives two elements


class Writer:
    def __init__(self, rng):
        self.rng, self.count, self.counters = rng, 0, []
        self.arrays = {"x": ("n",), "y": ("n",), "m": ("n", "n")}
        self.single = rng.random() < 0.15  # Numba has no products of mixed precision

    def pick(self, *options):
        return self.rng.choice(options)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def extent(self):
        return self.pick("n", "n", "n", "n - 1", "n - 1", "2")

    def shape(self):
        return tuple(self.extent() for _ in range(self.pick(1, 1, 2)))

    def cut(self, own, wanted):
        """What takes an axis to the wanted extent, or drops it. None if it is too short."""
        if wanted is None:
            return self.pick("0", "-1", *(["1", *self.counters * 3] if own != "1" else []))
        if own == wanted:
            return self.pick(":", ":", ":", "::-1")
        longer = EXTENTS.index(own) < EXTENTS.index(wanted)
        return self.pick(*SLICES[wanted], *STRIDES_OVER_N * ((own, wanted) == ("n", "2"))) if longer else None

    def view(self, shape):
        """Of this shape, into an array that exists."""
        if "1" in shape and len(shape) == 2 and self.rng.random() < 0.5:
            k = shape.index("1")
            return f"{self.view(shape[1 - k :][:1])}[{'None, :' if k == 0 else ':, None'}]"
        while True:
            name = self.pick(*self.arrays, *list(self.arrays)[-2:] * 2)
            own, wanted = self.arrays[name], list(shape)
            if len(own) == 2 and self.rng.random() < 0.3:
                name, own = f"{name}.T", own[::-1]
            while len(wanted) < len(own):
                wanted.insert(self.rng.randint(0, len(wanted)), None)
            if len(wanted) == len(own) and None not in (cuts := list(map(self.cut, own, wanted))):
                return name if set(cuts) == {":"} else f"{name}[{', '.join(cuts)}]"

    def stretched(self, shape, depth):
        """Whatever broadcasts to the shape."""
        ones = tuple(self.pick(extent, "1") for extent in shape)
        return self.array(self.pick(shape, shape, shape, shape[1:], ones, ()), depth)

    def array(self, shape, depth):
        if not shape:
            return self.scalar(depth)
        return self.fresh(shape, depth) if depth > 0 and self.rng.random() < 0.6 else self.view(shape)

    def fresh(self, shape, depth):
        """An expression that makes a new array."""
        if self.rng.random() < 0.35:
            return (self.vector if len(shape) == 1 else self.matrix)(*shape, depth - 1)
        form = self.pick(
            "({0} + {1})", "({1} - {0})", "({0} * {1})", "({1} * {0})", "np.sin({0})", "np.tanh({0} * {1})",
            "({1} / (2 + {0} ** 2))", "np.maximum({0}, {1})", "np.where({0} > 0.13, {1}, 0.5)", "np.exp(-np.abs({0}))",
            "np.sqrt(1 + {0} * {0})", "(np.exp(1j * {0}) * {1}).real", "(-{0})", "{0}.copy()",
            *["{0}.astype(np.float32)"] * 6 * self.single,
        )  # fmt: skip
        return form.format(self.array(shape, depth - 1), self.stretched(shape, depth - 1))

    def indices(self, count, within):
        return self.pick(f"(np.arange({count}) * 2 % ({within}))", f"(-1 - np.arange({count}) % ({within}))")

    def vector(self, size, depth):
        other, longer = self.extent(), "n" if size == "n - 1" else size
        forms = [
            ("(np.sum({}, axis=0) / n)", (other, size)),
            ("({}.sum(axis=1) / n)", (size, other)),
            ("(np.cumsum({}) / n)", (size,)),
            (f"np.{'diff' if longer != size else 'sort'}({{}})", (longer,)),
            ("np.roll({}, 1)", (size,)),
            (f"{{}}[{self.indices(size, other)}]", (other,)),
            ("np.diag({}).copy()", (size, size)),
        ]
        forms += [("np.concatenate(({}, {}))", ("n - 1",), ("1",))] * (size == "n")
        products = [("({} @ {} / n)", (size, other), (other,)), ("(np.dot({}, {}) / n)", (other,), (other, size))]
        return self.filled(self.pick(*forms, *products * (not self.single)), depth)

    def matrix(self, rows, columns, depth):
        other = self.extent()
        forms = [
            ("np.outer({}, {})", (rows,), (columns,)),
            ("({}[:, None] - {})", (rows,), (columns,)),
            ("np.sin({}).T", (columns, rows)),
            (f"{{}}.copy().reshape({rows}, {columns})", (columns, rows)),
            (f"{{}}[{self.indices(rows, other)}]", (other, columns)),
            (f"{{}}[:, {self.indices(columns, other)}]", (rows, other)),
            ("np.tril({})", (rows, columns)),
            ("(np.cos({}[:, None, :] - {}).sum(axis=2) / 2)", (rows, "2"), (columns, "2")),
        ]
        products = [("({} @ {} / n)", (rows, other), (other, columns))] * 2
        return self.filled(self.pick(*forms, *products * (not self.single)), depth)

    def filled(self, choice, depth):
        form, *shapes = choice
        return form.format(*(self.array(shape, depth) for shape in shapes))

    def scalar(self, depth):
        if depth <= 0 or self.rng.random() < 0.3:
            return self.pick("a", "a", "0.7", self.view(()), self.view(()), "np.sin(total)")
        form = self.pick("np.mean({})", "(np.sum({}) / n)", "{}.max()", "np.min({})", "np.var({})", "np.cos({}).prod()")
        return form.format(self.array(self.shape(), depth - 1))

    def statement(self, depth):
        kind, shape = self.pick(*["new", "store", "update"] * 3, "alias", "sum", "sum", "picked", "block"), self.shape()
        if kind in ("new", "alias"):
            value = self.fresh(shape, 2) if kind == "new" else self.view(shape)
            self.arrays[name := self.name("w")] = shape
            return [f"{name} = {value}"]
        if kind == "store":
            return [f"{self.view(shape)}[:] = {self.stretched(shape, 2)}"]
        if kind == "update":  # never by a bare view: where that overlaps the target, Numba and NumPy differ
            name = self.pick(*list(self.arrays)[-3:])
            target, shape = self.pick((name, self.arrays[name]), (f"{self.view(shape)}[:]", shape))
            form = self.pick("{} += 0.3 * {}", "{} -= np.sin({})", "{} *= np.cos({})", "{} /= 2 + np.sin({})")
            return [form.format(target, self.stretched(shape, 1))]
        if kind == "picked":
            target, count = self.view(shape[:1]), self.extent()
            scatter = f"[{self.indices(count, shape[0])}] {self.pick('=', '+=')} {self.fresh((count,), 1)}"
            return [target + self.pick(scatter, f"[{self.view(shape[:1])} > 0.13] = {self.scalar(1)}")]
        if kind == "block" and depth:
            return self.block(depth - 1)
        return [f"total += np.sum({self.fresh(shape, 2)}) / n"]

    def block(self, depth):
        outside, i = (dict(self.arrays), list(self.counters)), self.name("i")
        head = self.pick(f"for {i} in range(2):", f"for {i} in range(2):", f"if {self.scalar(0)} > 0.13:")
        self.counters += [i] * head.startswith("for")
        lines = [line for _ in range(self.rng.randint(1, 2)) for line in self.statement(depth)]
        if self.rng.random() < 0.3:
            lines.append(f"y = np.sin({self.array(('n',), 1)}).astype(np.float64)")
        self.arrays, self.counters = outside
        return [head, *("    " + line for line in lines)]


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""
    writer = Writer(rng)
    lines = ["n, total = m.shape[0], 0.0", *(line for _ in range(rng.randint(2, 4)) for line in writer.statement(2))]
    last = dict.fromkeys([list(writer.arrays)[-1], writer.pick(*writer.arrays)])
    lines.append(" + ".join(["return total", *(f"np.sum(np.sin({name}))" for name in last)]))
    return "\n".join([HEADER, "@njit", "def loss(x, y, m, a):", *("    " + line for line in lines), ""])
