"""Random sweeps along rows that are updated in place, and along time levels that take turns or happen to be one."""

from tests.hunt.meshes import indented
from tests.hunt.programs import HEADER

SIZE = 21


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""

    def pick(*options):
        return rng.choice(options)

    def element(row, offsets):
        return row.format(f"j + {offset}" if (offset := pick(*offsets)) else "j")

    def value(rows, offsets):
        form = pick("0.5 * {} + a * 0.2 * {}", "np.tanh({} * {})", "max(0.7 * {}, 0.1 - {})", "({} - {}) * 0.4")
        return form.format(element(pick(*rows), offsets), element(pick(*rows), offsets))

    level = ["t % 3", "(t + 1) % 3", "(t + 2) % 3", "t // 2", "1", "t % 2 - 2", "(2 * t) % 3"]
    names = [f"p, q = {pick(*level)}, {pick(*level)}", f"u = {pick('x', 'm[p]', 'm[q, 1:]')} if t % 2 else m[q]"]
    rows = rng.sample(
        ["x[{}]", "y[{}]", "m[p, {}]", "m[q, {}]", "m[p, {}]", "m[q, {}]", "u[{}]", "u[{}]"], pick(1, 2, 3)
    )
    first = pick(0, 0, 1)
    reads, writes = pick([0, 1], [0, 0, 1, 3], [0, 2], [-first, 0, 1]), pick([0], [0], [0], [0], [1], [0, 1])
    body = []
    for _ in range(pick(1, 1, 2, 3)):
        form = pick("{0} = {1}", "{0} = {1}", "{0} = {1}", "{0} += 0.3 * {1}", "total += 0.1 * {1}")
        line = form.format(element(pick(rows[0], *rows), writes), value(rows, reads))
        body += [f"if {element(pick(*rows), reads)} > 0.13:", *indented([line])] if rng.random() < 0.15 else [line]
    sweep = [f"for j in range({first}, n - {pick('4', '4', '4 - t', '4 - 4 * t')}):", *indented(body)]
    lines = ["n, total = m.shape[0], 0.0", "for t in range(4):", *indented([*names, *sweep])]
    lines.append("return total + np.sum(np.sin(m[:3])) + np.sum(np.sin(x) * y)")
    return "\n".join([HEADER, "@njit", "def loss(x, y, m, a):", *indented(lines), ""])
