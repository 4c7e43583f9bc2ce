import re

import numpy as np
import pytest

import s2s
from tests.arrays.harness import check, jitted

pytestmark = pytest.mark.usefixtures("interpreted")

RNG = np.random.default_rng(0)


def loss_of(statements):
    return jitted("def loss(x, y):\n" + "".join(f"    {statement}\n" for statement in statements.split("; ")))


def allocations(loss, *args):
    return len(re.findall(r"= (?:scratch|np\.empty|np\.zeros)", s2s.source(loss, *args, tuned=True)))


@pytest.mark.parametrize("shapes", [(3, 3), ((2, 1), (2, 3))])
@pytest.mark.parametrize(
    "statements",
    [
        "a = 2 * x; b = np.sin(a); c = b * a + y; d = np.where(c > 0, c, b); return np.mean(d * d * x)",
        "a = x * y; a += 1; a *= x; a -= np.cos(a); return np.sum(a)",
        "a = x + y; " + "b = np.sin(a); a = a * b + x; " * 12 + "return np.sum(a)",
    ],
)
def test_a_chain_allocates_only_the_gradient(statements, shapes):
    loss, args = loss_of(statements), tuple(RNG.uniform(-0.5, 0.5, shape) for shape in shapes)
    assert allocations(loss, *args) == 1
    check(loss, loss.py_func, args, (0, 1))


@pytest.mark.parametrize(
    "statements",
    [
        "x = x.copy(); a = np.sin(x); x[0] = 5.0; return np.sum(a * x * y)",
        "x = x.copy(); a = x[::-1] * y; x += a; return np.sum(x * x)",
        "a = np.sin(x); b = a[::-1]; b[0] = y[0]; return np.sum(a * a)",
        "a = np.exp(x); return np.sum(a * y / np.sum(a))",
        "a = x * y; a += a[0]; return np.sum(a * a)",
        "a = x * y; total = 0.0; for i in range(a.size): total += a[i] * a[i - 1]; return total",
        "a = x * y; b = a; a += x; return np.sum(a * b)",
    ],
)
def test_an_array_that_must_be_kept(statements):
    loss = loss_of(statements)
    check(loss, loss.py_func, (RNG.normal(size=3), RNG.normal(size=3)), (0, 1))


def test_a_narrow_temporary_is_still_rounded():
    loss, x = loss_of("a = x.astype(np.float32); return np.sum((a - x) * y)"), np.array([0.1])
    assert s2s.grad(loss, 1)(x, x) == x.astype(np.float32) - x != 0


def test_shapes_are_still_checked():
    with pytest.raises(ValueError, match="broadcast"):
        s2s.grad(loss_of("a = np.sin(x); b = a + y; return np.sum(b)"))(np.ones(2), np.ones(3))
