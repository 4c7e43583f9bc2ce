import pickle
import re

import numpy as np
import pytest

import s2s

pytestmark = pytest.mark.usefixtures("interpreted")


def notes(explanation, source):
    """What is said under the line that holds this text."""
    return re.search(rf"{re.escape(source)}.*\n((?: +\^ .*\n)*)", explanation + "\n")[1]


def active(explanation):
    return [int(number) for number in re.findall(r"^ *(\d+) \*", explanation, re.MULTILINE)]


def test_an_overwritten_value_is_saved(model):
    square = model("@njit(parallel=True)\ndef square(x):\n    for i in prange(x.size):\n        x[i] *= x[i]\n").square
    x = np.full(1000, 3.0, "f4")
    found = s2s.explain(square, x)
    assert found.saved_bytes == 4000 and (x == 3).all()
    said = notes(found, "x[i] *= x[i]")
    assert "saved: an element of `x`: 4 kB, because line 7 overwrites it" in said
    assert "`d_x`: a plain write" in said
    assert pickle.loads(pickle.dumps(found)).saved_bytes == 4000


def test_a_copy_counts_as_saved(model):
    module = model("""
        @njit
        def f(x):
            total = 0.0
            for i in range(x.size):
                for j in range(x.size):
                    total += math.sin(x[i] * x[j])
            x[:] = total
            return math.log(total)
    """)
    found = s2s.explain(module.f, np.ones(50))
    assert found.saved_bytes == 400 and "a copy of `x`: 400 bytes" in notes(found, "for i in")


def test_activity_and_recomputation(model):
    module = model("""
        @njit
        def f(x, w):
            total = 0.0
            for i in range(x.size):
                weight = math.exp(w[i])
                y = x[i] * weight
                total += y * y
            return math.log(total)
    """)
    found = s2s.explain(module.f, np.ones(9), np.ones(9))
    assert active(found) == [9, 10, 11] and found.saved_bytes == 0 and "#" not in found
    assert "constant: `w`" in notes(found, "def f") and "recomputed: `y`" in notes(found, "y = x[i]")
    assert active(s2s.explain(module.f, np.ones(9), np.ones(9), argnums=1)) == [8, 9, 10, 11]


def test_only_the_users_names_are_shown(model):
    module = model("""
        @njit
        def f(u):
            total = 1.0
            for _ in range(3):
                u[:] = u / np.sum(u * u) + np.max(u) * np.prod(u)
                total *= np.linalg.norm(u)
            return total
    """)
    found = s2s.explain(module.f, np.linspace(0.5, 1, 4))
    assert set(re.findall(r"`(\w+)", found)) == {"f", "u", "total"}
    assert "`total`" in notes(found, "total *=") and "total" not in notes(found, "u[:] =") and "ends" not in found


def test_bytes_are_counted_where_data_decides(model, capsys):
    module = model("""
        @njit
        def f(x):
            print("running")
            while x < 100:
                x = x * x
            return x

        @njit
        def many(x):
            total = 0.0
            for i in range(x.size):
                y = x[i]
                for _ in range(50):
                    y = y * y
                total += y
            return total
    """)
    assert [s2s.explain(module.f, x).saved_bytes for x in (200.0, 11.0, 2.0)] == [0, 8, 24]
    assert capsys.readouterr().out == ""
    found = s2s.explain(module.many, np.ones(7))
    assert found.saved_bytes == 50 * 8 and "reused by each iteration" in found


@pytest.mark.parametrize(
    ("update", "how"),
    [
        ("x[i] ** 2", "`d_x`: a plain write, because no other"),
        ("x[i] * x[i + 1]", "`d_x`: a plain write, because only iterations within 1"),
        ("x[index[i]] ** 2", "`d_x`: a private copy"),
        ("a * i", "`d_a`: a reduction"),
        ("put(x, index[i], a)", "an atomic update"),
    ],
)
@pytest.mark.slow
def test_parallel_writes(model, update, how):
    module = model(f"""
        @njit
        def put(x, k, a):
            x[k] = a * a
            return a

        @njit(parallel=True)
        def f(x, a, index):
            total = 0.0
            for i in prange(x.size - 1):
                total += {update}
            return total + x[0]
    """)
    args = module.f, np.ones(4), 1.0, np.arange(4)
    found = s2s.explain(*args, argnums=(0, 1))
    assert how in found
    assert ("atomic" in found) == ("atomic_" in s2s.source(*args, argnums=(0, 1), tuned=True))


@pytest.mark.parametrize(
    ("line", "how"),
    [
        ("z = int(y)", "it becomes an integer"),
        ("z = np.floor(y)", "`floor` is piecewise constant"),
        ("z = 1.0 if y > 0 else 2.0", "it is only compared"),
        ("z = s2s.stop_gradient(y)", "`stop_gradient` makes a constant"),
        ("z, w = 1.0, y * y", "what this line computes from it is never used"),
    ],
)
def test_where_a_dependence_ends(model, line, how):
    module = model(f"import s2s\n@njit\ndef f(x, a, b):\n    y = 2 * x\n    {line}\n    return z * a\n")
    found = s2s.explain(module.f, 1.5, 2.0, 3.0, argnums=(0, 1, 2))
    assert f"does not depend on `x`, so its gradient is zero. The dependence ends at line 8, where {how}" in found
    assert "`b` is never used" in found and "depend on `a`" not in found


def test_jupyter_gets_text_and_html(model):
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    f = model("@njit\ndef f(x):\n    y = math.sin(x)\n    return y * x  # <b>\n").f
    for shown in (s2s.explain(f, 1.0), s2s.source(f, 1.0)):
        forms = formatter.format(shown)[0]
        assert forms["text/plain"] == str(shown) and "cos" in forms["text/html"] and "# <b>" not in forms["text/html"]


def test_the_command_explains_types_alone(command, save):
    save("model.py", "@njit\ndef f(x):\n    for i in range(x.size):\n        x[i] *= x[i]\n")
    assert "8 bytes each time" in command("explain", "model.py:f", "--types", "f8[:]").stdout
