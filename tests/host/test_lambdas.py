"""Lambdas that share a line are told apart, also where Python gives their instructions no columns."""

import subprocess
import sys
from pathlib import Path

import pytest

import s2s

ROW = (lambda x: 1.0, lambda x: -1.0, lambda x: x * x, lambda x: 3 * x)


def mixture(x):
    two, five, scaled, shifted = (lambda y: 2.0), (lambda y: 5.0), (lambda y: x * y), (lambda y: x + y)
    constants = ROW[0](x) + 10 * ROW[1](x) + 100 * two(x) + 1000 * five(x)
    return x * constants + ROW[2](x) + ROW[3](x) + scaled(x) + shifted(x)


def test_lambdas_on_one_line():
    assert s2s.value_and_grad(mixture)(2.0) == (mixture(2.0), 5191 + 4 + 3 + 4 + 2)


@pytest.mark.slow
def test_lambdas_without_columns():
    command = "from tests.host.test_lambdas import test_lambdas_on_one_line as run; run()"
    options = ["-X", "no_debug_ranges", "-B"]
    subprocess.run([sys.executable, *options, "-c", command], cwd=Path(__file__).parents[2], check=True, timeout=300)
