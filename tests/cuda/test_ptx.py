"""Every adjoint compiles to PTX and links for `sm_90`, with the real toolchain."""

import json

import pytest

from tests.cuda.table import CASES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def linked(with_numba_cuda):
    return {(row["name"], row["part"]): row for row in map(json.loads, with_numba_cuda("toolchain"))}


def test_each_adjoint_links_and_spills_no_register(linked):
    assert {(name, part) for name in CASES for part in ("forward", "reverse")} <= linked.keys()
    assert {("copies", "copy"), ("copies", "fill"), ("forces", "primal")} <= linked.keys()
    assert {key for key, row in linked.items() if not row["spills"] or any(row["spills"])} == set()


def test_a_float32_adjoint_has_no_float64_instruction(linked):
    singles = [
        (name, part) for name in ("single", "single_tiles", "harmonics.encode_one") for part in ("forward", "reverse")
    ]
    assert [linked[key]["float64"] for key in singles] == [[]] * 6
    assert linked["square", "reverse"]["float64"]  # so the search does find them


def test_a_device_function_casts_as_its_signature_says(with_numba_cuda):
    assert with_numba_cuda("signatures") == ["[5.0, 0.0]"]


def test_the_in_place_square_has_no_atomic(linked):
    assert [linked["square", part]["atomics"] for part in ("forward", "reverse")] == [0, 0]
    assert linked["respond", "reverse"]["atomics"]
