"""Random batches whose lanes lie apart: long rows with recurrences, records of a few fields, and interpolation."""

from tests.hunt.meshes import indented
from tests.hunt.programs import HEADER

SIZE = 19
_SETUP = """\
n, total = m.shape[0], 0.0
links = (np.arange(n) * 7 + 3) % n // {few} - {below}
rows, out = np.empty((n, 75), {kind}), np.zeros((n, 75), {kind})
for i in range(n):
    for k in range(75):
        rows[i, k] = m[i, k % n] * np.cos(0.3 * k)
flat, fields = m.copy().ravel(), np.zeros((n, 5), {kind})"""


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""

    def pick(*options):
        return rng.choice(options)

    def sometimes(lines, *tests):
        return [f"if {pick(*tests)}:", *indented(lines)] if rng.random() < 0.25 else lines

    def along_a_row():
        span = pick("1, 74", "1, 74", "2, 67", "73, 0, -1", "1, 3 + 2 * n", "70, n, -1", "1, 74, 2", "1, 1 + 3 * i")
        row, near = pick("i", "i", "i", "links[i]", "n - 1 - i"), lambda: pick("k", "k", "k + 1", "k - 1")
        body = []
        for _ in range(pick(1, 2, 3)):
            read = pick(f"rows[{row}, {near()}]", f"rows[{row}, {near()}]", f"out[i, {near()}]")
            line = pick(f"v = 0.5 * v + np.sin({read} * a)", f"v = np.tanh(v * {read})", f"total += 0.01 * v * {read}")
            body += sometimes([pick(line, line, f"out[i, {near()}] {pick('=', '+=')} 0.3 * v")], "k % 3", "v > 0.1")
        return [f"for k in range({span}):", *indented(body)]

    def with_fields():
        row = pick("i", "links[i]", "links[i] + 1 - links[i] // (n - 1)")
        start = pick("3 * i", "3 * links[i]", "2 * i - 1", "links[i] - 1", "i")
        forms = (
            f"rows[{row}, {{}}]",
            f"flat[{start} + {{}}]",
            f"fields[{pick('i', row)}, {{}}]",
            f"rows[{row}, 1 - {{}}]",
        )
        read, written = pick(*forms), pick("fields[i, {}]", "fields[i, {}]", "out[i, {}]", "flat[3 * i + {}]")
        lines = []
        for k in rng.sample(range(3 if "flat" in read + written else 5), pick(2, 3, 3)) + [pick(0, 1)] * pick(0, 0, 1):
            lines += sometimes([f"v = 0.4 * v + np.sin({read.format(k)})"], "x[i] > 0")
            lines += [f"{written.format(k)} {pick('=', '+=')} v * a"] * (rng.random() < 0.6)
        return lines

    def interpolation():
        whole, low = pick("int({})", "int({})", "math.floor({})", "int(np.floor({}))"), pick(0, 0, 0.7, 2.4)
        place = [
            f"{name} = (n - 2) * (0.5 + 0.5 * np.sin({at})) - {low}" for name, at in (("s", "v + a"), ("t", "y[i]"))
        ]
        corners = [f"{pick('m', 'rows')}[p{a}, q{b}]" for a in ("", " + 1") for b in ("", pick(" + 1", " + 1", " - 1"))]
        mixed = "(1 - f) * ((1 - g) * {} + g * {}) + f * ((1 - g) * {} + g * {})".format(*corners)
        return [*place, f"p, q = {whole.format('s')}, {whole.format('t')}", "f, g = s - p, t - q", f"v = {mixed}"]

    parts = [pick(along_a_row, along_a_row, with_fields, with_fields, interpolation)() for _ in range(pick(1, 1, 2))]
    body = ["v = x[i]", *(line for part in parts for line in sometimes(part, "y[i] > -0.4", "i % 5")), "total += v * v"]
    setup = _SETUP.format(few=pick(1, 1, 4), below=pick(0, 0, 2), kind=pick(*["np.float64"] * 4, "np.float32"))
    lines = [*setup.splitlines(), f"for i in range({pick('n', 'n', '1, n')}):", *indented(body)]
    lines.append("return total + 0.01 * np.sum(np.sin(out)) + np.sum(np.sin(fields)) + 0.1 * np.sum(np.sin(flat))")
    return "\n".join([HEADER, f"@njit{pick('', '', '(fastmath=True)')}", "def loss(x, y, m, a):", *indented(lines), ""])
