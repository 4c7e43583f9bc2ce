"""A module of rules that fails to import, as it may under another version of its library, stops all host code."""

import importlib

import pytest

import s2s


@pytest.mark.slow
def test_host_code_works_beside_all_of_scipy():
    for name in "fft interpolate linalg ndimage signal sparse.linalg spatial special".split():
        importlib.import_module(f"scipy.{name}")
    assert s2s.grad(lambda t: 3 * t * t)(2.0) == 12.0
