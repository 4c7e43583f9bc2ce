"""Random pipelines of loops, most of them nearly fit to be fused or run as vector lanes, and some not quite."""

from tests.hunt.programs import HEADER

SIZE = 11  # more than one vector, and no multiple of it


class Writer:
    def __init__(self, rng):
        self.rng, self.count = rng, 0
        self.vectors, self.matrices = ["x", "y"], ["m"]

    def pick(self, *options):
        return self.rng.choice(options)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def index(self, i):
        return (
            i
            if self.rng.random() < 0.8
            else self.pick(f"{i} - 1", f"({i} * 3) % n", f"n - 1 - {i}", "2", "-1", f"{i} // 2")
        )

    def element(self, indices, avoid=()):
        i, j = self.index(indices[0]), self.index(indices[-1])
        vectors, matrices = ([a for a in arrays[-3:] if a not in avoid] for arrays in (self.vectors, self.matrices))
        options = [f"{a}[{self.pick(i, j)}]" for a in vectors] + [f"{a}[1:][{indices[0]} // 2]" for a in vectors[:1]]
        options += [self.pick(f"{a}[{i}, {j}]", f"{a}[{i}][{j}]", f"{a}.T[{i}, {j}]") for a in matrices]
        return self.pick(*options or ["a"])

    def value(self, indices, names, avoid, depth=2):
        if depth == 0:
            return self.pick(self.element(indices, avoid), self.element(indices, avoid), self.pick(*names))
        a, b = (self.value(indices, names, avoid, self.rng.randrange(depth)) for _ in range(2))
        return self.pick(
            f"({a} + {b})",
            f"({a} * {b})",
            f"math.sin({a})",
            f"np.cos({a} - {b})",
            f"math.exp(-{a} ** 2)",
            f"np.tanh({a})",
            f"math.log(2 + {a} ** 2)",
            f"({a} / (1.5 + math.sin({b})))",
            f"max({a}, {b})",
            f"abs({a})",
            f"math.atan2({a}, 2.0)",
            f"({a} if {b} > 0.1 else 0.5 * {b})",
            f"({a} * ({indices[0]} % 3))",
            f"(2 + {a} ** 2) ** -2",
            f"np.sqrt(3 + {a} * {a})",
        )

    def body(self, indices, names, output, avoid, depth):
        lines, names = [], list(names)
        for _ in range(self.rng.randint(1, 3)):
            kind, value = (
                self.pick("let", "let", "store", "store", "sum", "if", "inner", "scratch"),
                self.value(indices, names, avoid),
            )
            own, k = self.name("v"), self.name("k")
            if kind == "store" or (kind == "if" and not depth):
                place = [i if avoid else self.index(i) for i in (indices[0], indices[-1])][
                    : 1 + (output in self.matrices)
                ]
                lines.append(
                    f"{output}[{', '.join(place)}] " + self.pick("= {}", "+= 0.3 * {}", "*= np.cos({})").format(value)
                )
            elif kind == "sum":
                lines.append(f"total {self.pick('+=', '-=')} 0.1 * {value}")
            elif kind == "if":
                test = self.pick(f"{value} > 0.2", f"{indices[-1]} % 2 == 0", f"{indices[0]} > 8", "a > 0")
                lines += [
                    f"{own} = 0.1",
                    f"if {test}:",
                    *self.body(indices, names, output, avoid, depth - 1),
                    f"    {own} = {value}",
                ]
                lines += self.pick([], ["else:", *self.body(indices, names, output, avoid, 0)], ["    continue"])
                names.append(own)
            elif kind == "inner" and depth:
                inner = self.body([indices[0], k], [*names, own], output, avoid, depth - 1)
                step = self.pick(f"{own} = math.sin({own} + {{}})", f"{own} += 0.1 * {{}}").format(
                    self.value([indices[0], k], names, avoid)
                )
                i = indices[0]
                bounds = self.pick("n", "n", "n", "3", "1, n", i, f"{i}, n, 2", f"{i} % 4, -1, -1")
                end = self.pick(
                    [], [], [f"    if {self.pick(own + ' > 0.4', k + ' + ' + i + ' > 9')}:", "        break"]
                )
                head = [f"for {k} in range({bounds}):"]
                if self.rng.random() < 0.15:
                    head = [f"{k} = -1", f"while {k} < {i} % 3 and {own} < 0.9:", f"    {k} += 1"]
                lines += [f"{own} = {value}", *head, *inner, f"    {step}", *end]
                names.append(own)
            elif kind == "scratch":
                size = self.pick("3", "n")
                fill = f"    {own}[{k}] = np.tanh({own}[{k} - 1] + {self.value([indices[0], k], names, avoid)})"
                lines += [
                    f"{own} = np.zeros({size})",
                    *self.pick([f"for {k} in range({size}):", fill], [f"{own}[2] = {value}"]),
                ]
                names += [f"{own}[2]", f"{own}[{self.pick(0, 1, indices[0] + ' % 3')}]"]
            else:
                lines.append(f"{own} = {value}")
                names.append(own)
        return ["    " + line for line in lines]

    def stage(self):
        i, parallel = self.name("i"), self.rng.random() < 0.4
        lines, output = [], self.pick(*self.vectors[-2:], *self.matrices[-1:])
        if self.rng.random() < 0.6:
            output, is_matrix = self.name("w"), self.rng.random() < 0.4
            lines.append(f"{output} = np.zeros({'(n, n)' if is_matrix else 'n'})")
            (self.matrices if is_matrix else self.vectors).append(output)
        if output in self.vectors and self.rng.random() < 0.2:
            return [
                *lines,
                f"{output}[:] = np.sin({self.pick(*self.vectors)} * {self.pick(*self.vectors)})",
                "total += np.sum(y * x)",
            ]
        bounds = self.pick(
            "n", "n", "n", "x.size", "y.size", "n - 2", "1, n", *[] if parallel else ["n - 1, -1, -1", "0, n, 2"]
        )
        avoid = [output] if parallel or self.rng.random() < 0.6 else []
        last = f"    {output}[{i}{', 1' * (output in self.matrices)}] += {self.value([i], ['a'], avoid)}"
        return [
            *lines,
            f"for {i} in {'prange' if parallel else 'range'}({bounds}):",
            *self.body([i], ["a"], output, avoid, 2),
            last,
        ]


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""
    writer = Writer(rng)
    lines = ["n, total = m.shape[0], 0.0", *(line for _ in range(writer.rng.randint(1, 3)) for line in writer.stage())]
    lines += [
        "for i in range(n):",
        f"    total += np.sin({writer.vectors[-1]}[i]) * {writer.matrices[-1]}[i, 1]",
        "return total",
    ]
    parallel = any("prange" in line for line in lines)
    return "\n".join(
        [HEADER, f"@njit(parallel={parallel})", "def loss(x, y, m, a):", *("    " + line for line in lines), ""]
    )
