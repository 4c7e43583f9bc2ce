from s2s.runtime import remainder


def test_a_remainder_is_that_of_python(jit):
    run = jit(lambda a, period: remainder(a, period))
    largest = 2**63 - 1
    for period in (1, 2, 7, -1, -7, largest, -largest):
        for a in (*range(-16, 17), largest, -largest):
            assert run(a, period) == a % period
