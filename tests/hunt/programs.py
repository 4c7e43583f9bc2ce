"""Random programs in the compiled language: nested control flow, calls, views, aliases, structs and overwrites.

Every array has N elements or N rows, and every operation keeps values of order one, so finite differences can judge
any program that does not sit on a kink.
"""

N = 4
HEADER = "import math\nimport numpy as np\nfrom numba import njit, prange\n\nTABLE = np.array([0.3, -0.2, 0.5, 0.1])\n"
STRUCTS = """
from collections import namedtuple

State = namedtuple("State", "u inner")

@njit
def advance(state):
    state.u[0] = math.sin(state.u[1] * state.inner[0] + state.inner[1][2])
    return State(state.u, (math.cos(state.inner[0] + state.u[3]), state.inner[1]))
"""


class Scope:
    def __init__(self, scalars, arrays, matrices, readable=(), indices=(), loop=False, returns=None):
        self.scalars, self.arrays, self.matrices = list(scalars), list(arrays), list(matrices)
        self.fixed = []  # scalars that may be read but not assigned
        self.structs = []
        self.readable, self.indices = list(readable), list(indices)
        self.loop, self.returns, self.threaded = loop, returns, False

    def child(self, **changes):
        scope = Scope([], [], [])
        scope.__dict__ = {key: list(v) if isinstance(v, list) else v for key, v in self.__dict__.items()} | changes
        return scope


class Writer:
    def __init__(self, rng):
        self.rng, self.count, self.helpers = rng, 0, []

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def pick(self, *options):
        return self.rng.choice(options)

    def index(self, s):
        if s.indices and self.rng.random() < 0.8:
            i = self.pick(*s.indices)
            return self.pick(i, i, i, f"{i} - 1", f"({i} + 1) % {N}", f"{N - 1} - {i}")
        return str(self.rng.randrange(N))

    def target(self, s):
        if s.structs and self.rng.random() < 0.4:
            return self.pick(*s.structs) + self.pick(".u", ".inner[1]", "[0][::-1]")
        if s.matrices and self.rng.random() < 0.25:
            return self.pick(
                f"{self.pick(*s.matrices)}[{self.index(s)}]", f"{self.pick(*s.matrices)}[:, {self.index(s)}]"
            )
        return self.pick(*s.arrays) + self.pick("", "", "", "", "[::-1]")

    def source(self, s):
        return self.pick(*s.readable, "TABLE") if self.rng.random() < 0.2 + 0.4 * s.threaded else self.target(s)

    def scalar(self, s, depth=2):
        if depth == 0 or self.rng.random() < 0.15:
            element = f"{self.source(s)}[{self.index(s)}]"
            return self.pick(element, element, self.pick(*s.scalars, *s.fixed), self.pick(*s.scalars, *s.fixed), "0.7")
        a, b = self.scalar(s, depth - 1), self.scalar(s, depth - 1)
        options = [
            f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({a} * {b})", f"math.sin({a})", f"np.tanh({a})",
            f"({a} / (2 + {b} ** 2))", f"max({a}, {b})", f"abs({a})", f"math.sqrt(1 + {a} ** 2)",
            f"({a} if {self.test(s)} else {b})", f"np.sum({self.vector(s, 1)}) / 4", f"{self.source(s)}.max()",
            f"({a}, {b})[({self.index(s)}) % 2]",
        ]  # fmt: skip
        return f"({self.pick(*options)})" if self.rng.random() < 0.9 else self.call(s, "scalar") or a

    def vector(self, s, depth=2):
        """An expression that makes a new array."""
        a = self.source(s) if depth <= 1 else self.pick(self.source(s), self.vector(s, depth - 1))
        b = self.pick(self.source(s), self.scalar(s, 0))
        return self.pick(
            f"({a} * {b})", f"({a} + {b})", f"np.cos({a})", f"({a} - {b})", f"np.where({a} > 0.1, {a}, {b})"
        )

    def test(self, s):
        simple = f"{self.scalar(s, 0)} > {self.rng.uniform(-0.5, 0.5):.2f}"
        other = f"{self.pick(*s.indices)} % 2 == 0" if s.indices else f"{self.scalar(s, 0)} < 0.43"
        return self.pick(simple, simple, other, f"{simple} and {other}", f"{other} or {simple}")

    def call(self, s, kind):
        """Only a statement of its own may call a helper that writes, so that the order of operands never matters."""
        found = [name for name, returns in self.helpers if returns == kind]
        return found and f"{self.pick(*found)}({self.target(s)}, {self.target(s)}, {self.scalar(s, 0)})"

    def block(self, s, depth, length):
        lines = []
        for _ in range(self.rng.randint(1, length)):
            lines += self.statement(s, depth)
        return ["    " + line for line in lines]

    def statement(self, s, depth):
        kinds = ["scalar"] * 3 + ["store"] * 3 * (s.returns != "scalar") + ["array", "name", "call", "jump", "struct"]
        kinds += ["if", "if", "for", "for", "for", "while", "prange"] * (depth > 0)
        return getattr(self, "write_" + self.pick(*kinds))(s, depth - 1) or self.write_scalar(s, depth)

    def write_scalar(self, s, depth):
        value = self.scalar(s)
        if self.rng.random() < 0.3:
            s.scalars.append(self.name("v"))
            return [f"{s.scalars[-1]} = {value}"]
        return [
            self.pick("{} = math.sin({})", "{} += 0.3 * {}", "{} *= np.cos({})").format(self.pick(*s.scalars), value)
        ]

    def write_store(self, s, depth):
        form = self.pick("{} = np.tanh({})", "{} += 0.3 * {}", "{} *= np.cos({})", "{} = 0.5 * {}")
        return [form.format(f"{self.target(s)}[{self.index(s)}]", self.scalar(s))]

    def write_array(self, s, depth):
        forms = [
            "{0}[:] = np.sin({1})",
            "{0}[:] += 0.3 * {1}",
            "{0}[1:] = {2}[:-1]",
            "{0}[:] = {3}",
            "{0}[:] *= np.cos({1})",
        ]
        return s.returns != "scalar" and [
            self.pick(*forms).format(self.target(s), self.vector(s), self.source(s), self.scalar(s, 1))
        ]

    def write_name(self, s, depth):
        value = self.pick(self.target(s), f"np.sin({self.vector(s)})", f"{self.source(s)}.copy()", f"np.zeros({N})")
        if self.rng.random() < 0.5:
            s.arrays.append(self.name("w"))
            return [f"{s.arrays[-1]} = {value}"]
        a, b = self.pick(*s.arrays), self.pick(*s.arrays)
        return [self.pick(f"{a} = {value}", f"{a}, {b} = {b}, {a}")]

    def write_struct(self, s, depth):
        if s.structs and self.rng.random() < 0.7:
            name = self.pick(*s.structs)
            changed = f"State({name}.u, (np.tanh({self.scalar(s, 1)}), {name}.inner[1]))"
            return [f"{name} = " + self.pick(changed, *[f"advance({name})"] * 2 * (s.returns != "scalar"))]
        value = f"State({self.target(s)}, (np.tanh({self.scalar(s, 1)}), {self.target(s)}))"
        s.structs.append(self.name("s"))
        s.fixed.append(f"{s.structs[-1]}.inner[0]")
        return [f"{s.structs[-1]} = {value}"]

    def write_call(self, s, depth):
        kind = self.pick("nothing", "both", "array")
        call = s.returns != "scalar" and self.call(s, kind)
        return call and [
            {"nothing": "", "both": f"{self.pick(*s.scalars)} = ", "array": f"{self.pick(*s.arrays)} = "}[kind] + call
        ]

    def write_jump(self, s, depth):
        jumps = ["break", "continue"] * s.loop + ([self.result(s)] if s.returns else [])
        return jumps and [f"if {self.test(s)}:", "    " + self.pick(*jumps)]

    def write_if(self, s, depth):
        lines = [f"if {self.test(s)}:", *self.block(s.child(), depth, 3)]
        return lines + (["else:", *self.block(s.child(), depth, 2)] if self.rng.random() < 0.5 else [])

    def write_for(self, s, depth):
        i = self.name("i")
        ranges = [f"{N}", f"{N}", f"1, {N}", f"{N - 1}, -1, -1", f"0, {N}, 2", *s.indices[-1:]]
        lines = [
            f"for {i} in range({self.pick(*ranges)}):",
            *self.block(s.child(loop=True, indices=[*s.indices, i]), depth, 3),
        ]
        return lines + (["else:", *self.block(s.child(), 0, 1)] if self.rng.random() < 0.1 else [])

    def write_while(self, s, depth):
        k = self.name("k")
        body = self.block(s.child(loop=True, indices=[*s.indices, k]), depth, 3)
        return [f"{k} = 0", f"while {k} < {N - 1} and ({k} < 1 or {self.test(s)}):", f"    {k} += 1", *body]

    def write_prange(self, s, depth):
        """Free of races: an iteration writes only its own row of a new matrix, and its own scratch."""
        i, out, row, local, total = (self.name(stem) for stem in ("p", "m", "row", "v", "total"))
        inner = Scope([local], [row], [], [*s.arrays, *s.readable], [*s.indices, i])
        inner.fixed, inner.threaded = s.scalars + s.fixed, True
        start = [f"    {row} = " + self.pick(f"{out}[{i}]", f"np.ones({N})"), f"    {local} = 0.3"]
        reduction = self.pick("{0} += {1}", "{0} *= np.cos({1})", "{0} = max({0}, {1})", "{0} -= {1}")
        body = [*start, *self.block(inner, depth, 3), "    " + reduction.format(total, self.scalar(inner))]
        s.matrices.append(out)
        s.scalars.append(total)
        return [f"{out} = np.full(({N}, {N}), 0.2)", f"{total} = 0.4", f"for {i} in prange({N}):", *body]

    def result(self, s):
        if s.returns == "loss":
            parts = [f"np.sum(np.sin({a}))" for a in s.arrays + s.matrices] + s.scalars + s.fixed
            return "return " + " + ".join(self.rng.sample(parts, self.rng.randint(1, len(parts))))
        values = {"nothing": "", "array": self.pick(self.target(s), self.vector(s))}
        return "return " + values.get(s.returns, self.scalar(s))

    def function(self, name, signature, scope, depth, length):
        body = self.block(scope, depth, length)
        parallel = any("prange" in line for line in body)
        return "\n".join(
            [f"\n@njit(parallel={parallel})", f"def {name}({signature}):", *body, "    " + self.result(scope), ""]
        )


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""
    writer, parts = Writer(rng), []
    for _ in range(writer.rng.randrange(4)):
        name, returns = writer.name("helper"), writer.pick("nothing", "scalar", "both", "array")
        parts.append(writer.function(name, "u, w, c", Scope("c", "uw", "", returns=returns), 2, 3))
        writer.helpers.append((name, returns))
    parts.append(writer.function("loss", "x, y, m, a", Scope("a", "xy", "m", returns="loss"), 3, 5))
    text = "\n".join(parts)
    return HEADER + STRUCTS * ("State" in text) + "\n" + text
