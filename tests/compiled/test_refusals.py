"""Each refusal names the user's line, the cause and a remedy, and comes before any argument is touched."""

import numpy as np
import pytest
from numba import njit

import s2s
from tests.support.modules import imported, jitted


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("return float(x.view(np.int64)[0])", "view"),
        ("return x[0] * missing", "missing"),
        ("return x * 2", "real scalar"),
        ("return x[0] * 1j", "real scalar"),
        ("return x.size", "real scalar"),
        ("return x[0], x[1]", "has_aux"),
    ],
)
def test_a_line_that_has_no_gradient(line, cause, tmp_path):
    path = tmp_path / "model.py"
    path.write_text(f"import numba\nimport numpy as np\n@numba.njit\ndef f(x):\n    x[0] += 1.0\n    {line}\n")
    x = np.ones(2)
    with pytest.raises(s2s.Error, match=cause) as caught:
        s2s.grad(imported(path).f)(x)
    assert str(path) in str(caught.value) and "6" in str(caught.value) and line in str(caught.value)
    assert caught.value.remedy
    np.testing.assert_array_equal(x, 1)


@pytest.mark.parametrize("argument", [3, np.arange(3), "text", None])
def test_an_argument_that_holds_no_floats(argument):
    with pytest.raises(s2s.Error, match="holds no floats"):
        s2s.grad(jitted("def f(n, x):\n    return x * x\n"))(argument, 1.0)


def test_overlapping_arguments_of_which_one_is_written(interpreted):
    x = np.ones(4)
    with pytest.raises(s2s.Error, match="share memory"):
        s2s.grad(jitted("def f(x, y):\n    y[0] = 2 * x[1]\n    return x[1] * y[0]\n"))(x, x[1:])
    np.testing.assert_array_equal(x, 1)


@pytest.mark.parametrize("now", ["import numba\n@numba.njit\ndef f(x):\n    return 3.0 * x\n", "def ("])
def test_source_that_has_changed_since_import_is_never_used(now, tmp_path, interpreted):
    path = tmp_path / "model.py"
    path.write_text("import numba\n@numba.njit\ndef f(x):\n    return 2.0 * x\n")
    f = imported(path).f
    path.write_text(now)
    with pytest.raises(s2s.Error, match="model.py"):
        s2s.grad(f)(1.0)


def test_a_file_that_has_been_emptied_leaves_the_code_that_runs(tmp_path, interpreted):
    path = tmp_path / "model.py"
    path.write_text("import numba\n@numba.njit\ndef f(x):\n    return 2.0 * x\n")
    f = imported(path, fresh=True).f
    path.write_text("")
    assert s2s.grad(f)(1.0) == 2.0


def test_source_that_is_missing_and_cannot_be_recovered():
    namespace = {}
    exec("def f(x):\n    try:\n        x = 2.0 / x\n    except Exception:\n        pass\n    return x", namespace)
    with pytest.raises(s2s.Error, match="source"):
        s2s.grad(njit(namespace["f"]))(1.0)
