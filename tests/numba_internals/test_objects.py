"""Jitclasses, ufuncs, stencils, caches and the state of the process are as we assume."""

import ctypes
import pickle
import sys
from types import ModuleType

import numba
import numpy as np
import pytest
from numba import float64, int64, njit, typed
from numba.experimental import jitclass
from numba.extending import overload

from s2s import numba_internals as internals

same = njit(lambda x: x)


@jitclass([("length", float64), ("count", int64)])
class Rod:
    def __init__(self, length):
        self.length = length

    def doubled(self):
        return 2 * self.length

    @property
    def half(self):
        return self.length / 2

    @staticmethod
    def unit():
        return 1.0


def test_a_jitclass():
    kind = internals.instance_type(Rod)
    assert isinstance(Rod, internals.JITCLASS) and internals.instance_type(float) is None
    assert list(internals.field_types(kind).items()) == [("length", float64), ("count", int64)]
    assert set(internals.methods_of(kind)) == {"__init__", "doubled"}
    assert set(internals.static_methods_of(kind)) == {"unit"} and not internals.static_methods_of(float64)
    assert internals.accessor_of(kind, "half").__name__ == "half" and not internals.accessor_of(kind, "half", True)
    rod = internals.blank_instance(kind)
    assert isinstance(rod, internals.JITCLASS_INSTANCE) and internals.container_type(rod) is kind and rod.length == 0
    assert same(rod) is not rod and internals.container_address(same(rod)) == internals.container_address(rod)
    assert rod.doubled.__code__ is internals.jitclass_wrapper_code()
    assert internals.jitclass_method_name(rod.doubled.__func__) == "doubled"


@pytest.mark.slow
def test_a_typed_list():
    items, other = typed.List.empty_list(float64), typed.List.empty_list(float64)
    assert internals.container_type(typed.List()) is None and internals.container_type(items) == numba.typeof(items)
    addresses = [internals.container_address(each) for each in (items, same(items), other)]
    assert addresses[0] == addresses[1] != addresses[2]


def test_ufuncs_and_stencils():
    def twice(x):
        return 2 * x

    def first(row, out):
        out[0] = row[0]

    lazy, fixed = numba.vectorize(twice), numba.vectorize(["float64(float64)"])(twice)
    rows = numba.guvectorize(["(float64[:], float64[:])"], "(n)->()")(first)
    stencil = numba.stencil(cval=1.0)(twice)
    assert isinstance(lazy, internals.VECTORIZED) and isinstance(rows, internals.GUVECTORIZED)
    assert isinstance(stencil, internals.STENCIL) and internals.stencil_options(stencil) == {"cval": 1.0}
    assert [*map(internals.kernel_of, (lazy, rows, stencil))] == [twice, first, twice]
    assert internals.has_fixed_loops(fixed) and not internals.has_fixed_loops(lazy)
    assert internals.loop_signature(fixed, (int64,)) == float64(float64)
    assert internals.loop_signature(lazy, (int64,)) is None
    assert internals.core_dimensions(rows) == ([("n",)], [()])
    assert internals.kernel_types(rows) == [(float64[:], float64[:])] and not internals.overwrites_inputs(rows)
    assert internals.overwrites_inputs(numba.guvectorize("(n)->()", writable_args=(0,))(first))


class Store(dict):
    read, write = dict.get, dict.__setitem__

    def key(self, kinds, processor):
        return repr((kinds, processor))


def test_a_function_loads_what_another_has_stored():
    store, writer, reader = Store(), njit(lambda x: x + 1), njit(lambda x: x + 2)
    internals.cache_in(writer, store)
    internals.cache_in(reader, store)
    assert writer(1) == reader(1) == 2 and reader(1.0) == 3.0 and len(store) == 2


def test_the_home_of_an_overload_is_found():
    def helper(x): ...

    overload(helper)(lambda x: lambda x: x)
    caller = njit("float64(float64)")(lambda x: helper(x))
    assert internals.overload_modules([caller, np]) == {__name__}


def test_portable_code_names_no_generated_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "s2s_generated_test", module := ModuleType("s2s_generated_test"))
    namespace = vars(module)
    exec("def f(x): return x", namespace)
    version = njit("int64(int64)")(namespace["f"]).overloads[int64,]
    assert b"numba_internals" not in pickle.dumps(version.environment)
    assert b"numba_internals" in pickle.dumps(internals.make_portable(version).environment)


def test_a_view_from_compiled_code_leads_to_its_lender():
    array = np.zeros(3)
    view, fresh = njit(lambda a: (a[1:], np.empty(1)))(array)
    assert internals.lender_of(view.base) is array
    assert internals.lender_of(fresh.base) is None and internals.lender_of(array) is None


def test_the_random_state_holds_a_kept_normal_draw():
    draw = njit(lambda: np.random.standard_normal())
    for _ in range(2):  # draws come in pairs
        draw()
        state = internals.random_state()
        expected = [draw(), draw()]
        internals.set_random_state(state)
        assert [draw(), draw()] == expected


def test_the_addresses_of_the_runtime_and_of_the_threading_layer():
    block = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(internals.runtime_address("NRT_Allocate"))(8)
    assert block
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(internals.runtime_address("NRT_Free"))(block)
    parallel_for, get_num_threads = internals.start_threads()
    assert parallel_for and ctypes.CFUNCTYPE(ctypes.c_int)(get_num_threads)() == numba.get_num_threads()
    assert internals.started_layer() == numba.threading_layer()
