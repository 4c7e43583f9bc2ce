"""Random wrappers in plain Python, with no loop, round jitted calls. Most are thin, and some only nearly so."""

from tests.hunt.programs import HEADER, N

CALLEES = {
    "misfit": ["return np.sum(np.sin(u * c - w))"],
    "fill": [f"for i in range({N}):", "    w[i] += math.cos(u[i] * c)", "return w[1] * w[2]"],
}


class Writer:
    def __init__(self, rng):
        self.rng, self.vectors, self.scalars = rng, ["x", "y"], ["a"]

    def pick(self, *options):
        return self.rng.choice(options)

    def view(self):
        name, k = self.pick(*self.vectors), self.rng.randrange(N)
        forms = f"{name}[::-1]", f"np.asarray({name})", f"m[{k}]", f"m[:, {k}]", f"m.ravel()[{k} : {k + N}]", "TABLE"
        return self.pick(name, name, name, name, *forms)

    def vector(self, depth):
        if depth == 0 or self.rng.random() < 0.3:
            return self.view()
        form = self.pick(
            "({0} + {1})", "({1} - {0})", "({0} * {1})", "np.sin({0})", "(-{0})", "{0}.copy()", "({0} ** 2)"
        )
        return form.format(self.vector(depth - 1), self.pick(self.vector, self.scalar)(depth - 1))

    def scalar(self, depth):
        if depth == 0:
            return self.pick(*self.scalars * 2, "0.7", "2", f"{self.view()}[{self.rng.randrange(-1, N)}]")
        a, b, u, w = self.scalar(depth - 1), self.scalar(0), self.vector(depth - 1), self.vector(depth - 1)
        call = f"misfit({u}, {w}, {b})"
        return self.pick(
            call, call, call, f"({a} + {b})", f"({a} * {b})", f"math.tanh({a})", f"({a} / (2 + {b} * {b}))",
            f"({u} @ {w} / 4)", f"np.sum({u})", f"({a} if {b} > 0.13 else {b})", f"float({a})",
        )  # fmt: skip

    def statement(self, k):
        kind, target = (
            self.pick("vector", "vector", "scalar", "scalar", "scratch", "store"),
            self.pick("x", "y", "m[1]"),
        )
        if kind == "store":
            return [self.pick(f"{target}[:] = 0.3", f"{target}[2] += 0.5", f"{target} *= 0.9")]
        if kind == "vector":
            line = f"w{k} = {self.vector(2)}"
            self.vectors.append(f"w{k}")
            return [line]
        lines = [f"v{k} = {self.scalar(2)}"]
        if kind == "scratch":
            start = self.pick("BUFFER", "BUFFER", target)
            lines = [f"{start}[:] = 0.2", f"v{k} = fill(np.sin({self.view()}), {start}, {self.scalar(0)})"]
            self.vectors += [start] * (self.rng.random() < 0.3)
        self.scalars.append(f"v{k}")
        return lines


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""
    writer = Writer(rng)
    body = [line for k in range(rng.randint(1, 3)) for line in writer.statement(k)]
    body.append(f"return {writer.scalar(2)} + {writer.scalars[-1]} * {writer.vectors[-1]}[0]")
    lines = [HEADER, f"BUFFER = np.zeros({N})"]
    for name, own in CALLEES.items():
        lines += ["", "@njit", f"def {name}(u, w, c):", *("    " + line for line in own)]
    return "\n".join([*lines, "", "def loss(x, y, m, a):", *("    " + line for line in body), ""])
