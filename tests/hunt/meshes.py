"""Random sweeps over meshes and particles, for the ways in which their loops reach memory.

Those are stencils, flat indices, gathers and scatters, triangular and pairwise nests, strided views, small local arrays
and buffers that swap names. A program is valid for any `n` from 3 up, where some of its loops make no trip.
"""

from dataclasses import dataclass

from tests.hunt.programs import HEADER

SIZE = 11
VIEWS = {
    "vector": [("{}[::-1]", "vector")],
    "matrix": [
        *((form, "matrix") for form in ("{}.T", "{}[::-1]", "{}[:, ::-1]", "{}.T[::-1]")),
        *((form, "vector") for form in ("{}[1]", "{}[:, 2]", "{}[::-1, 0]")),
    ],
    "flat": [("{}[n : 2 * n]", "vector"), ("{}[: 2 * n : 2]", "vector"), ("{}[::-1]", "flat")],
}
REPEATING = {  # matrices that can only be read
    "vector": ["np.broadcast_to({0}, (n, n))", "np.broadcast_to({0}, (n, n)).T"],
    "matrix": ["np.broadcast_to({0}[1], (n, n))"],
    "flat": ["np.lib.stride_tricks.sliding_window_view({0}, n)[:n]"],
}
SHAPES = {"vector": "n", "matrix": "(n, n)", "flat": "n * n + 2 * n"}


@dataclass(frozen=True)
class Array:
    name: str
    kind: str
    buffer: str
    writable: bool = True


@dataclass(frozen=True)
class Counter:
    name: str
    margin: int = 0  # how far it stays from both ends of an axis


class Writer:
    imports = ""

    def __init__(self, rng):
        self.rng, self.count, self.helpers = rng, 0, []
        self.arrays = [Array("x", "vector", "x"), Array("y", "vector", "y"), Array("m", "matrix", "m")]
        self.single = rng.random() < 0.15

    def pick(self, *options):
        return self.rng.choice(options)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def near(self, c):
        offset = self.rng.randint(-c.margin, c.margin)
        return f"{c.name} {'+-'[offset < 0]} {abs(offset)}" if offset else c.name

    def index(self, c):
        i = c.name
        odd = f"links[{i}]", f"links[{i}]", f"{i} - 1", f"({i} + 1) % n", f"min({i} + 1, n - 1)", f"n - 1 - {i}", "1"
        return self.near(c) if self.rng.random() < 0.8 else self.pick(*odd, f"int(abs(a) * 5 + {i}) % n")

    def element(self, array, counters):
        first, last = counters[0], counters[-1]
        if array.kind == "vector":
            return f"{array.name}[{self.index(self.pick(*counters))}]"
        if array.kind == "matrix":
            places = [self.index(first), self.index(last) if last is not first else self.pick("0", "2", first.name)]
            return f"{array.name}[{', '.join(places[:: self.pick(1, 1, 1, -1)])}]"
        i, j, c = first.name, last.name, self.rng.randrange(3)
        rows = f"{i} * n + {j}", f"({self.near(first)}) * n + {self.near(last)}", f"{j} * n + {i}"
        others = f"{i} * n + 2 * {j}", f"({i} + 1) * n - {j}", f"{i} + {j}", f"2 * {j} + {c}", f"3 * {i} + {c}"
        return f"{array.name}[{self.pick(*rows, *rows, *others)}]"

    def value(self, sources, counters, names, depth=2):
        if depth == 0:
            return self.element(self.pick(*sources), counters) if self.rng.random() < 0.75 else self.pick(*names)
        form = self.pick(
            "({} + {})", "({} - {})", "({} * {})", "({} * {})", "math.sin({} - {})", "({} / (2 + {} ** 2))",
            "({} / math.sqrt(1 + {} ** 2))", "math.exp(-({} - {}) ** 2)", "min({}, {})", "({} if {} > 0.13 else 0.2)",
        )  # fmt: skip
        return form.format(*(self.value(sources, counters, names, self.rng.randrange(depth)) for _ in range(2)))

    def loop(self, outer=None, function="range"):
        """A counter, and the head of its loop."""
        bounds = [("n", 0)] * 4 + [("1, n - 1", 1)] * 4 + [("2, n - 2", 2), ("n - 3", 0)]
        bounds += [("n - 2, 0, -1", 1), ("1, n - 1, 2", 1), ("n - 1, -1, -3", 0)] * (function == "range")
        if outer:
            i = outer.name
            ragged = i, f"{i} + 1, n", f"{i} + 1, n", f"{i}, -1, -1", f"links[{i}]", f"max({i} - 1, 0), min({i} + 2, n)"
            bounds += [(text, 0) for text in (*ragged, "3", "3")]
        text, margin = self.pick(*bounds)
        counter = Counter(self.name("j" if outer else "i"), margin)
        return counter, f"for {counter.name} in {function}({text}):"

    def nest(self, output, parallel):
        """Where it is `parallel`, an iteration touches only its own part of the output."""
        apart = parallel or self.rng.random() < 0.6
        allowed = [array for array in self.arrays if array.buffer != output.buffer or not apart]
        sources = [self.pick(*allowed[-3:]) if apart else output, self.pick(*allowed)]
        i, head = self.loop(None, "p" * parallel + "range")

        def write(counters, names):
            value, j = self.value(sources, counters, names), counters[-1].name
            own = {"vector": i.name, "matrix": f"{i.name}, {j}", "flat": f"{i.name} * n + {j}"}[output.kind]
            target = f"{output.name}[{own}]"
            target = target if parallel or self.rng.random() < 0.6 else self.element(output, counters)
            forms = (
                "{0} = np.tanh({1})",
                "{0} = 0.5 * {1}",
                "{0} += 0.2 * {1}",
                "{0} += 0.2 * {1}",
                "total += 0.1 * {1}",
            )
            lines = [self.pick(*forms, "{0} = 0.5 * {0} + math.sin({1})").format(target, value)]
            if not parallel and self.rng.random() < 0.25:  # as a pair of particles does
                lines.append(f"{self.element(output, counters[-1:])} -= 0.2 * {value}")
            test = self.pick(f"{j} != {i.name} - 1", f"{self.value(sources, counters, names, 0)} > 0.13")
            return [f"if {test}:", *indented(lines)] if self.rng.random() < 0.15 else lines

        kind, (j, inner), v, k = self.pick(*"11222ssl"), self.loop(i), self.name("v"), Counter(self.name("k"))
        if kind == "1":
            body = [f"{v} = {self.value(sources, [i], ['a'])}", *write([i], [v])]
        elif kind == "2":
            body = [f"{v} = {self.value(sources, [i], ['a'], 1)}", inner, *indented(write([i, j], [v, "a"]))]
        elif kind == "s":
            step = self.pick("{0} += 0.2 * {1}", "{0} += 0.2 * {1}", "{0} = max({0}, {1})", "{0} = np.sin({0} + {1})")
            steps = [step.format(v, self.value(sources, [i, j], ["a"]))]
            steps += self.pick([], [], [], write([i, j], ["a"]), [f"if {v} > 0.93:", "    break"] * (not parallel))
            body = [f"{v} = 0.1", inner, *indented(steps), *write([i], [v])]
        else:
            each, terms = f"for {k.name} in range(3):", [f"{v}[{k.name}]", f"{v}[{k.name} - 1]", f"{v}[1]"]
            along = self.pick(i, j)
            fill = [each, f"    {terms[0]} += 0.2 * {self.value(sources, [along, k], terms[:1], 1)}"]
            fill = fill if along is i else [inner, *indented(fill)]
            body = [f"{v} = np.zeros(3)", *fill, each, *indented(write([i, k], terms))]
        if not parallel and self.rng.random() < 0.15:
            body.append(f"links[{i.name}] = (links[{i.name} - 1] + 1) % n")
        after = ["links[:] = links[::-1]"] * (self.rng.random() < 0.15)
        return [head, *indented(body), *after]

    def new(self, kind):
        """An array that is either zero or made from the arguments, and the line that makes it."""
        array = Array(name := self.name("w"), kind, name)
        filled = {"vector": "np.sin(x)", "matrix": "m.T.copy()", "flat": "np.concatenate((m.flatten(), x, y))"}[kind]
        dtype = "np.float32" if self.single else "np.float64"
        self.arrays.append(array)
        value = self.pick(f"np.zeros({SHAPES[kind]}, {dtype})", filled + f".astype({dtype})" * self.single)
        return array, f"{name} = {value}"

    def stage(self):
        lines, parallel = [], self.rng.random() < 0.4
        if self.rng.random() < 0.25:
            lines.append(self.new("flat")[1])
        if self.rng.random() < 0.3:
            base = self.pick(*self.arrays)
            form, kind = self.pick(*VIEWS[base.kind])
            repeats = self.rng.random() < 0.25
            form, kind = (self.pick(*REPEATING[base.kind]), "matrix") if repeats else (form, kind)
            self.arrays.append(Array(self.name("w"), kind, base.buffer, base.writable and not repeats))
            lines.append(f"{self.arrays[-1].name} = {form.format(base.name)}")
        way, kind = self.pick("old", "old", "new", "new", "steps"), self.pick("vector", "vector", "matrix", "flat")
        if way == "old":
            return [*lines, *self.called(self.nest(self.pick(*(a for a in self.arrays if a.writable)), parallel))]
        first, line = self.new(kind)
        if way == "new":
            return [*lines, line, *self.called(self.nest(first, parallel))]
        self.arrays.append(second := Array(name := self.name("w"), kind, name))
        a, b = first.name, second.name
        after = self.pick(f"{a}, {b} = {b}, {a}", f"{a}, {b} = {b}, {a}", f"{a}[:] = {b}", f"{a} += 0.3 * {b}")
        body = [*self.called(self.nest(second, parallel)), after]
        return [*lines, line, f"{b} = {a}.copy()", "for _ in range(3):", *indented(body)]

    def called(self, lines):
        """The lines, or a call of a function that holds them."""
        if self.rng.random() < 0.75:
            return lines
        name, given = self.name("sweep"), ", ".join([*(array.name for array in self.arrays), "links, n, a"])
        self.helpers.append(_function(f"{name}({given})", ["total = 0.0", *lines, "return total"]))
        return [f"total += {name}({given})"]


def indented(lines):
    return ["    " + line for line in lines]


def _function(signature, lines):
    parallel = any("prange" in line for line in lines)
    return "\n".join([f"@njit(parallel={parallel})", f"def {signature}:", *indented(lines), ""])


def program(rng, kind=Writer):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""
    writer = kind(rng)
    lines = ["n, total = m.shape[0], 0.0", f"links = np.arange(n) * {writer.pick('2 % n', '5 % 3', '7 // 9')}"]
    lines += [line for _ in range(rng.randint(1, 2)) for line in writer.stage()]
    last = dict.fromkeys([writer.arrays[-1], writer.pick(*writer.arrays)])
    lines.append(" + ".join(["return total", *(f"np.sum(np.sin({array.name}))" for array in last)]))
    return "\n".join([HEADER, writer.imports, *writer.helpers, _function("loss(x, y, m, a)", lines)])
