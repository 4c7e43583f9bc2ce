import pytest

from tests.idioms import containers, crossings, generators, natives, syntax
from tests.idioms.support import cases, check, interpreted

NUMBA_ONLY = {"signatures_and_locals", "overloads"}  # Python would give these another meaning, or none
QUICK = {
    "changed_by_a_callee", "dict_by_name", "records_by_field", "plain_list_changed", "stars_and_defaults",
    "repeated_cut_and_ranked", "dict_from_pairs",
}  # fmt: skip
COMPILED = [(containers, "trajectory"), (containers, "dict_by_name"), (crossings, "instance_from_python")]
CASES = [
    pytest.param(module, name, id=name, marks=() if name in QUICK else pytest.mark.slow)
    for module in (containers, crossings, generators, syntax)
    for name in cases(module)
]


@pytest.mark.parametrize(("module", "name"), CASES)
def test_derivatives(module, name):
    check(getattr(module, name), None if name in NUMBA_ONLY else interpreted(module, name))


@pytest.mark.slow
@pytest.mark.compiled
@pytest.mark.parametrize(("module", "name"), COMPILED, ids=[name for _, name in COMPILED])
def test_compiled_gradient(module, name):
    check(getattr(module, name), interpreted(module, name), order=0)


@pytest.mark.slow
@pytest.mark.compiled
@pytest.mark.parametrize("name", cases(natives))
def test_native_calls(name):
    check(getattr(natives, name), order=0)
