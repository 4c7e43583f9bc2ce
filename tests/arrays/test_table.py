import numpy as np
import pytest

import s2s
from tests.arrays import coverage
from tests.arrays.harness import Case, cross2d, jitted
from tests.arrays.sweep import check_types
from tests.arrays.table import LINES


def lines_with(*texts):
    return [next(line for line in LINES if text in line) for text in texts]


@pytest.mark.slow
@pytest.mark.parametrize("line", LINES)
def test_gradient_matches_finite_differences(line, interpreted):
    case = Case(line)
    if "planar" in case.marks and cross2d is None:
        pytest.skip("this NumPy has no cross product in the plane")
    case.check("plain")
    if "empty" not in case.marks:
        case.check("empty")
    case.check(" ".join(variant for variant in ("strided", "single") if variant not in case.marks))


@pytest.mark.slow
@pytest.mark.parametrize("line", lines_with("m @ u", "solve(q", "inv(", "slogdet", "cholesky", "qr(n"))
def test_primitives_have_tangents_and_second_derivatives(line, interpreted):
    Case(line).check(modes=("forward", "hvp"))


@pytest.mark.slow
@pytest.mark.parametrize("line", ["m @ n, np.sum(m, 0)"])
def test_compiled_derivative_agrees_with_numba(line):
    case = Case(line)
    case.check(compiled=True)
    check_types(case, "plain")


def test_every_compiled_name_is_accounted_for():
    found = coverage.statuses()
    assert len(found) > 350
    assert [key for key, status in found.items() if status is None] == []
    differentiable, refused = map(list(found.values()).count, (coverage.DIFFERENTIABLE, coverage.REFUSED_BY_NAME))
    assert differentiable >= 0.95 * (differentiable + refused)


def test_the_page_is_current():
    assert coverage.PAGE.read_text(encoding="utf-8") == coverage.page(), "run python -m tests.arrays.coverage"


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("np.frombuffer(v, np.float64)[0]", "frombuffer"),
        ("np.random.vonmises(v[0], 1.0)", "vonmises"),
        ("v.view(np.int64)[0] * 1.0", "view"),
    ],
)
def test_refusal_names_the_function_and_the_line(call, name, interpreted):
    with pytest.raises(s2s.Error, match=rf":2: `\.?{name}` has no derivative"):
        s2s.grad(jitted(f"def loss(v):\n    return v[1] + {call}\n"))(np.ones(2))


@pytest.mark.slow
def test_an_index_clamped_in_vector_lanes():
    Case("np.percentile(m, 30), np.quantile(v, s)").check()
