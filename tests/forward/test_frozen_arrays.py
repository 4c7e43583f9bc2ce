"""A derivative in compiled code must not see other contents of a global array than the plain function does."""

import numpy as np
import pytest
from numba import njit, prange

import s2s


def looping(weights):
    def energy(x):
        total = 0.0
        for i in prange(x.size):
            total += weights[i] * x[i] ** 2
        return total

    return energy


def folded(weights):
    return lambda x: weights[0] * x[0] ** 2 + weights[1] * x[1] ** 2 + weights[2] * x[2] ** 2


@pytest.mark.slow
@pytest.mark.parametrize(("make", "parallel"), [(looping, False), (folded, False), (looping, True)])
def test_an_array_that_changed_in_place_is_refused(make, parallel):
    weights, x = np.array([1.5, 2.5, 3.5]), np.ones(3)
    energy = njit(parallel=parallel)(make(weights))
    assert energy(x) == 7.5
    force = s2s.grad(energy)
    np.testing.assert_allclose(njit(lambda x: force(x))(x), [3, 5, 7])
    weights[0] = 10.0
    both = s2s.value_and_grad(energy)
    with pytest.raises(s2s.Error, match="`weights`.*changed since Numba froze it"):
        njit(lambda x: both(x))(x)
    energy.recompile()
    np.testing.assert_allclose(njit(lambda x: both(x))(x)[1], [20, 5, 7])
