import pytest

from tests.support import hunt

FOUND_FAULTS = [564, 636, 1836, 1863]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(90), *FOUND_FAULTS])
def test_a_random_program(seed, interpreted):
    assert hunt.check(seed, "tuned" if seed in FOUND_FAULTS else list(hunt.MODES)[seed % 3]) is not False
