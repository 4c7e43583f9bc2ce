"""Random losses of several terms, with work arrays, small states and loops that feed others, or that nearly do."""

from tests.hunt.programs import HEADER

SIZE = 5


class Writer:
    def __init__(self, rng):
        self.rng, self.count = rng, 0
        self.vectors, self.scalars = ["x", "y"], ["a"]

    def pick(self, *options):
        return self.rng.choice(options)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def value(self, i, *more):
        atoms = [f"{self.pick(*self.vectors)}[{i}]", f"m[{i}, 1]", self.pick(*self.scalars), *more, *more]
        a, b = self.pick(*atoms), self.pick(*atoms)
        return self.pick(f"math.sin({a} + {b})", f"{a} * math.cos({b})", f"{a} / (2 + math.sin({b}))", f"0.5 * {a}")

    def bounds(self, size):
        odd = f"1, {size}", f"{size} - 1", f"{size} - 1, -1, -1", f"{size} - 2, -1, -1", f"0, {size}, 2", "s % 3"
        return size if self.rng.random() < 0.6 else self.pick(*odd)

    def work(self):
        t, size = self.name("t"), self.pick("n", "n", "3")
        lines = [f"{t} = np.{self.pick('zeros', 'ones')}({size})"]
        for _ in range(self.pick(1, 1, 2)):
            lines.append(f"for s in range({self.pick('n', '2')}):")
            for step in range(self.rng.randint(2, 4)):
                lines += ["    " + line for line in self.touch(t, size, reads=step > 0 or self.rng.random() < 0.1)]
            lines.append(f"    total += {self.value('s', f'{t}[0]', f'{t}[-1]', f'np.sum({t})')}")
        return lines + [f"total += {t}[1]"] * (self.rng.random() < 0.1)

    def touch(self, t, size, reads):
        old = [f"{t}[{self.pick('k', 'k', 'k - 1', '0', f'{size} - 1 - k')}]"] if reads else []
        value, loop = self.value("k", "x[s]", *old), f"for k in range({self.bounds(size)}):"
        return self.pick(
            [loop, f"    {t}[k] = {value}"],
            [loop, f"    {t}[k] = {value}", f"    total += {t}[k{self.pick('', ' - 1')}] * y[k]"],
            [loop, f"    {t}[k] {'+=' if reads else '='} {value}"],
            [
                loop,
                "    if x[k] > y[s]:",
                f"        {t}[k] = {value}",
                *self.pick([], ["    else:", f"        {t}[k] = a"]),
            ],
            [f"{t}[{self.pick('0', f'{size} - 1', '-1', ':', '1:')}] = {self.value('s')}"],
        )

    def producer(self):
        out, size, rows = self.name("w"), self.pick("n", "n", "x.size"), self.rng.random() < 0.3
        place = f"{out}[i, k]" if rows else f"{out}[i]"
        lines = [
            f"{out} = np.zeros({f'({size}, n)' if rows else size})",
            f"for i in {self.pick('range', 'range', 'prange')}({self.pick(size, size, size, 'n - 1')}):",
            f"    for k in range({self.pick('n', 'n', 'i')}):",
            f"        {place} {self.pick('=', '+=')} {self.value('k', 'x[i]', place)}",
            *[f"{self.pick(*self.vectors)}[1] *= 0.5"] * (self.rng.random() < 0.15),
        ]
        if not rows:
            self.vectors = [*self.vectors[:2], out]
        elif self.rng.random() < 0.8:
            lines.append(f"total += np.sum(np.sin({out} * {self.pick('m', 'y', 'm[:1]')}))")
        return lines

    def term(self):
        own, last = self.name("v"), self.vectors[-1]
        start, other = self.pick("0.0", "0.0", "total", self.scalars[-1]), self.pick("x", "y", "y[:1]", "m[0]")
        step = self.pick("+=", "+=", "-=", "= 0.5 * {} +").format(own)
        loop = f"for i in range({self.pick('n', 'y.size', 'n - 1', '1, n')}):"
        march = ["i, u = 0, 0.1", f"while u < {self.pick('1.0', '1 + 0.3 * (x[i] > 0)')}:"]
        lines = self.pick(
            [f"{own} = np.{self.pick('sum', 'mean')}(np.sin({last} - {other}))"],
            [f"{own} = {start}", loop, f"    {own} {step} {self.value('i', f'{last}[i]')}"],
            [f"{own} = {start}", *march, f"    {own} {step} u * {self.value('i')}", "    i, u = (i + 2) % n, u + 0.26"],
        )
        if self.rng.random() < 0.3:
            self.scalars.append(own)
        self.vectors = self.vectors[:2] if self.rng.random() < 0.7 else self.vectors
        return [
            *lines,
            f"total += {self.pick('{}', '{}', 'a * {}', 'y[0] * {}', '{} / n', 'math.sin({})').format(own)}",
        ]

    def state(self):
        u, old = self.name("u"), self.name("u")
        rates = f"np.array([{self.value('s', f'{u}[1]')}, {self.value('s', f'{old}[0]')}])"
        steps = f"{u} = {u} + {rates}", f"{old}, {u} = {u}, {rates} - {old}", f"{u} = {u} * y[:{self.pick(1, 2)}]"
        others = f"{old} = {u}", f"{u}[0] += a", f"if x[s] > 0: {u} = np.sin({old})", f"total += {u}[s % 2]"
        body = [self.pick(*steps, *steps, *others) for _ in range(self.rng.randint(1, 3))]
        start = [f"{u} = np.array([x[0], a])", f"{old} = {self.pick('np.ones(2)', u)}", "for s in range(n):"]
        return [*start, *("    " + line for line in body), f"total += math.sin({u}[0] * {old}[1])"]

    def replaced(self):
        u, old = self.name("u"), self.name("u")
        uses = [f"total += {self.value('s', f'{self.pick(u, u, old)}[s - 1]')}" for _ in range(2)]
        fill = [
            f"{u} = np.zeros(n)",
            f"for k in range({self.bounds('n')}):",
            f"    {u}[k] += {self.value('k', 'total')}",
        ]
        body = [self.pick("", "", f"{old} = {u}"), uses[0], *fill, uses[1]]
        start = [f"{u} = np.ones(n)", f"{old} = {self.pick('np.ones(n)', 'np.ones(n)', u)}", "for s in range(n):"]
        return [*start, *("    " + line for line in body), f"total = math.sin(total + {self.pick(u, old)}[1])"]


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""
    w, lines = Writer(rng), []
    for _ in range(rng.randint(1, 3)):
        stages = w.pick([w.work], [w.work], [w.producer, w.term], [w.producer, w.producer, w.term], [w.term], [w.state])
        stages += [w.replaced] * (rng.random() < 0.2)
        lines += [line for stage in stages for line in stage()]
    if rng.random() < 0.25:
        lines = ["for _ in range(2):", *("    " + line for line in lines), w.pick("", "    total = math.sin(total)")]
    result = w.pick("total", "total", "math.log(2 + total * total)", "math.sqrt(9 + abs(total))")
    lines = ["n, total = m.shape[0], 0.0", *lines, f"return {result}"]
    head = f"@njit(parallel={any('prange' in line for line in lines)})", "def loss(x, y, m, a):"
    return "\n".join([HEADER, *head, *("    " + line for line in lines), ""])
