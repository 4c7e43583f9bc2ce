"""Random sums over all pairs, whose terms are symmetric in the two counters or just fail to be, and triangles."""

from tests.hunt.meshes import indented
from tests.hunt.programs import HEADER

SIZE = 11
_DIFFERENCES = ("x[i] - x[j]", "y[j] - y[i]", "m[i, 1] - m[j, 1]", "(x[i] - x[j]) / (2 + a * a)", "0.1 * (i - j)")
_ODD = ("np.sin({0})", "-{0}", "{0} - 1.7 * np.rint({0} / 1.7)", "np.tanh({0} * a)", "{0}")
_EVEN = ("{0} * {0}", "{0} ** 2", "0.3 * {0} * {0}", "1 + np.cos({0})", "abs({0}) * {1} * {1}", "({0} + {1}) ** 2")
_SHAPES = ("1 / math.sqrt(r + 0.3)", "np.exp(-r)", "np.log(1 + r)", "a / (1 + r) ** 2", "min(r, 1.5)")
_TERMS = (
    "y[i] * y[j] * {}",
    "{} * (x[i] + x[j])",
    "{}",
    "u * v * {}",
    "w * y[j] * {}",
    "w / (2 + np.cos(a)) * y[j] * {}",
)
_TESTS = ("i != j", "j != i", "r < 2.5", "x[i] * x[j] > -0.2", "abs(i - j) > 1")


def program(rng):
    """The text of a module whose `loss(x, y, m, a)` takes two vectors, a matrix and a float."""

    def pick(*options):
        return rng.choice(options)

    def seldom(usual, *flawed):
        return pick(*flawed) if rng.random() < 0.06 else usual

    def sometimes(lines):
        test = seldom(pick(*_TESTS), "j < i", "x[j] > -0.5", "w > 0", "u > 0.1")
        return pick(lines, lines, [f"if {test}:", *indented(lines)], [f"if not {test}:", "    continue", *lines])

    inner = []
    for name in "uv":
        inner.append(f"{name} = {seldom(pick(*_DIFFERENCES), 'x[i] - y[j]', 'x[i] - 2 * x[j]', 'm[i, j]', 'w - y[j]')}")
        inner.append(f"{name} = {seldom(pick(*_ODD), '{0} + 0.2', 'max({0}, -1.0)', 'np.exp({0}) - 1').format(name)}")
    inner.append(f"r = {pick(*_EVEN).format('u', 'v')} + {seldom(pick(*_EVEN), '1 + np.sin({0})').format('v', 'u')}")
    if rng.random() < 0.3:
        step = seldom("r += 0.1 * (m[i, k] - m[j, k]) ** 2", "r += 0.1 * (m[i, k] - m[k, j]) ** 2")
        inner += [f"for k in range({seldom(pick('3', 'n'), 'i', 'j')}):", *indented([step])]
    rows = ["row", "other"][: pick(1, 1, 2)]
    weighted, direct = rng.random() < 0.35, rng.random() < 0.25
    for row in rows:
        term = "y[j] * {}" if weighted else seldom(pick(*_TERMS), "y[j] * {}", "u * {}", "u ** 3 + {}")
        inner += sometimes([f"{'total' if direct else row} {pick('+=', '-=')} {term.format(f'({pick(*_SHAPES)})')}"])
    after = []
    for row in rows * (not direct):
        scaled = pick("0.5 * w * {}", "{} * y[i] / (2 + a * a)") if weighted else pick("{}", "{} / n", "a * ({} + w)")
        scaled = seldom(scaled, "x[i] * {}", "np.sin({})", "{0} * {0}", "1 / (9 + np.cos({}))").format(row)
        kept = [f"t = total + {scaled}", "if w > 0:", "    total = t"]
        after += seldom([f"total {pick('+=', '-=')} {scaled}"], kept, ["if w > 0:", f"    total += {scaled}"])
    if rng.random() < 0.15:
        again = ["for j in range(n):", f"    more += {pick('y[j]', 'a', 'w * y[j]', '(x[i] - x[j]) ** 2')}"]
        after = ["more = 0.0", *again, *(line.replace("row", pick("row * more", "(row + more)")) for line in after)]
    span = pick("n", "n", "1, n", "1, n - 1")
    inner_span = pick(*[seldom(span, "2, n", "n - 1")] * 3, pick("i", "i + 1, n", "i, n", "i + 3, n - 1", "2, i + 1"))
    body = ["w = y[i]", f"row, other = {pick('0.0', 'x[i]')}, 0.0", f"for j in range({inner_span}):"]
    threads = rng.random() < 0.3 and not any("total = t" in line for line in after)
    outer = [f"for i in {'prange' if threads else 'range'}({span}):", *indented([*body, *indented(inner), *after])]
    lines = ["n, total = m.shape[0], 0.0", *outer, f"return {pick('0.1 * total', 'np.sin(0.05 * total)')}"]
    options = ", ".join(["parallel=True"] * threads + ["fastmath=True"] * (rng.random() < 0.6))
    return "\n".join([HEADER, f"@njit({options})", "def loss(x, y, m, a):", *indented(lines), ""])
