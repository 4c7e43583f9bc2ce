"""Random loops whose indices wrap, are clamped or are tested near the ends, or may be negative."""

from tests.hunt.meshes import indented
from tests.hunt.programs import HEADER

SIZE = 21


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""

    def pick(*options):
        return rng.choice(options)

    def index(window):
        near = pick("j", "j + 1", "j - 1", "j + 2", "j - 3", "j + i", *["j + k", "j - k", "j + C[k % 3]"] * 2 * window)
        return pick(
            "j",
            "j",
            "j - 1",
            "j - i",
            "i - j",
            "min(n - 1, n - 1 - j)",
            "n - 2 - j",
            "j + shift",
            "j + shift - 1",
            "shift - j",
            f"({near}) % n",
            f"({near} + n) % n",
            f"({near}) % {pick('(n - 1)', '(i + 1)', '-n')}",
            f"min(max({near}, 0), n - 1)",
            "max(j - 1, 0)",
            "min(j + 1, n - 1)",
            "j + 1 if j + 1 < n else 0",
            "n - 1 if j == 0 else j - 1",
        )

    def element(rows, window):
        return pick(*rows).format(index(window))

    def value(window):
        form = pick("0.5 * {} + a * 0.2 * {}", "np.tanh({} * {})", "({} - {}) * 0.4")
        return form.format(element(read, window), element(read, window))

    def test():
        one = pick("j > 0", "j + 1 < n", "j >= 2", "j != n - 1", "j <= n - 3", "i > 0", "i + 1 < n", "j < i", "0 == j")
        return pick(one, one, f"not {one}", f"{one} and j < n - 1", f"{one} or j == 0 or i == n - 1")

    def statement(window):
        target = pick("out[i, j]", "out[i, j]", "out[i, j]", element(["out[i, {}]", *read * (not parallel)], window))
        form = pick("{0} = {1}", "{0} += 0.3 * {1}", "total += 0.1 * {1}")
        lines = [form.format(target, value(window))]
        if rng.random() < 0.35:
            other = pick([], ["else:", *indented([form.format(target, value(window))])])
            return [f"if {test()}:", *indented(lines), *other]
        return lines

    def piece():
        if rng.random() < 0.7:
            return statement(window=False)
        return [f"for k in range({pick('2', '-1, 2', '-2, 3', 'i', 'n // 7')}):", *indented(statement(window=True))]

    parallel = rng.random() < 0.3
    rows = ["i", "i - 1", "(i + 1) % n", "(i + n - 2) % n", "(i + 1) % (n - 1)", "min(i + 1, n - 1)", "max(i - 1, 0)"]
    read = rng.sample(["x[{}]", "y[{}]", *(f"m[{row}, {{}}]" for row in rows)], pick(1, 2, 3))
    bounds = pick(*["n"] * 5, "1, n", "n - 1", "i, n", "-1, n", "i - 1, n - 2", "np.int32(i - 1), np.int32(n)")
    loop = [f"for j in range({bounds}):", *indented([line for _ in range(pick(1, 1, 2, 3)) for line in piece()])]
    outer = pick("prange(n)", "prange(n - 1)") if parallel else "range(min(n - 1, 3))"
    lines = ["n, total, out = m.shape[0], 0.0, np.zeros(m.shape)", f"for row in {outer}:"]
    lines += indented(["i = np.int64(row)", "shift = -(i % 2)", *loop])
    lines.append("return total + np.sum(np.sin(out + m)) + np.sum(np.sin(x) * y)")
    decorator = "@njit(parallel=True)" if parallel else "@njit"
    return "\n".join([HEADER, "C = np.array([1, 0, -2])", decorator, "def loss(x, y, m, a):", *indented(lines), ""])
