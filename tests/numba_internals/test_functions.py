"""Dispatchers, type inference and bytecode are as we assume."""

import inspect
import operator

import numpy as np
import pytest
from numba import float32, float64, int64, njit, types
from numba.extending import intrinsic, overload, overload_attribute, overload_method

from s2s import numba_internals as internals

SCALE = 2.0


def scaled(x):
    return SCALE * x


def test_kinds_of_function():
    assert internals.is_jitted(njit(scaled)) and isinstance(njit(scaled), internals.JITTED)
    assert internals.is_intrinsic(intrinsic(lambda typing: None))
    assert not internals.is_jitted(scaled) and not internals.is_intrinsic(scaled)


def test_a_fingerprint_tells_types_apart_and_not_values():
    square = np.ones((2, 2))
    frozen = np.broadcast_to(square, (2, 2))
    values = [1, 1.0, np.float32(1), square, square.T, square[:, ::-1], frozen, (1, 2.0), njit(scaled), "a"]
    assert len({internals.fingerprint((value,)) for value in values}) == len(values)
    assert internals.fingerprint((square, 1.0)) == internals.fingerprint((np.zeros((3, 4)), 5.0))


def test_versions_and_what_is_frozen_in_them(monkeypatch):
    f = njit(fastmath=True, locals={"y": float32})(scaled)
    assert internals.entry_point(f, (float64,))(3.0) == 6.0
    (version,) = internals.compiled_for(f, (float64,))
    assert internals.versions_of(f) == {(float64,): version} and internals.compiled_for(f, (int64,)) == []
    assert version.signature == float64(float64) and internals.call_key(version)(1.0) == 2.0
    assert internals.jit_options(f)["fastmath"] and internals.declared_locals(f) == {"y": float32}
    assert not internals.has_fixed_signatures(f) and internals.declared_signature(f, (float64,)) is None
    assert not internals.embeds_stale_data(f, (float64,))
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert internals.frozen_values(f, [version]) == {"SCALE": 2.0}
    assert internals.embeds_stale_data(f, (float64,))


def test_a_declared_signature_is_chosen_as_a_call_chooses_it():
    f = njit("float32(float64)")(scaled)
    assert internals.has_fixed_signatures(f)
    assert internals.declared_signature(f, (int64,)) == float32(float64)
    with pytest.raises(TypeError, match="No matching definition"):
        internals.declared_signature(f, (float64[:],))


def test_a_private_copy_takes_the_error_model_and_leaves_the_original():
    f = njit(lambda x: 1.0 / x)
    assert internals.private_copy(f, checked=False)(0.0) == np.inf and not f.signatures


@pytest.mark.parametrize("array", [np.zeros(125_000), np.zeros(125_001), np.zeros(4)[::2]], ids=lambda a: str(a.size))
def test_which_global_arrays_are_copied(array):
    first = njit(lambda i: array[i])
    first(0)
    array[0] = 1.0
    assert internals.is_copied_when_frozen(array) == (first(0) == 0.0)


def test_questions_about_types():
    assert internals.value_type(np.float32(1)) is float32 and internals.dtype_of(float32) == np.float32
    found = internals.call_signature(operator.truediv, (int64, int64))
    assert isinstance(found, internals.Signature) and found == internals.Signature(float64, (int64, int64), None)
    assert internals.attribute_type(types.complex64, "real") is float32
    assert internals.static_item_signature(types.Tuple((int64, float32)), 1).return_type is float32
    assert internals.common_type(int64, float32) is float64 and internals.common_type(int64, float64[:]) is None
    assert internals.converts(float64, int64) and not internals.converts(types.complex128, float64)
    declared = inspect.signature(lambda a, b=1.0, c=None: None)
    assert internals.folded_types(declared, [types.literal(1)], {"c": float32}) == (int64, float64, float32)


def test_new_overloads_are_found_with_their_options():
    def first(x): ...
    def second(x): ...
    def choose(x):
        return lambda x: x

    overload(first, jit_options={"fastmath": True})(choose)
    internals.load_registries()
    ((found, options),) = internals.overload_implementations(internals.value_type(first))
    assert found is choose and options["fastmath"] and not options["prefer_literal"]
    overload(second)(choose)
    with internals.COMPILER_LOCK:
        internals.notice_new_overloads()
    assert isinstance(internals.value_type(second), types.Function)


def test_overloaded_attributes_are_found_unless_they_are_numbas():
    class Own(types.Opaque): ...

    method = overload_method(Own, "method")(lambda self: None)
    attribute = overload_attribute(Own, "attribute")(lambda self: None)
    internals.load_registries()
    assert internals.attribute_overloads(Own("own"), "method") == [(method, True)]
    assert internals.attribute_overloads(Own("own"), "attribute") == [(attribute, False)]
    assert internals.attribute_overloads(float64[:], "mean") == []


def test_bytecode_comes_as_blocks_with_their_loops():
    def count(n):
        for _ in range(n):
            n += 1
        return n

    blocks, graph = internals.bytecode_blocks(count)
    assert len(graph.loops()) == 1 and set(blocks) == set(graph.nodes())
    assert sum(isinstance(block.terminator, internals.BYTECODE_IR.Return) for block in blocks.values()) == 1
