"""All that s2s needs of Numba beyond its documented interface. For the CUDA target, see `cuda_adapter`.

`tests/numba_internals` tests each name here, and fails if another module reaches past that interface.
"""

# ruff: noqa: F401
from s2s.numba_internals.bytecode import BYTECODE_IR, bytecode_blocks
from s2s.numba_internals.caching import cache_in, make_portable, overload_modules
from s2s.numba_internals.codegen import (
    EXCEPTION_POINTER,
    SUCCESS,
    borrowed,
    boxed,
    call_compiled,
    call_procedure,
    checks_bounds,
    declare,
    emit_pending_error,
    emit_raise,
    end_procedure,
    fill_array,
    meminfos_in,
    procedure_arguments,
    procedure_type,
    propagate,
    run_on_load,
    typing_context_of,
)
from s2s.numba_internals.containers import (
    JITCLASS,
    JITCLASS_INSTANCE,
    accessor_of,
    blank_instance,
    container_address,
    container_type,
    field_types,
    instance_type,
    jitclass_method_name,
    jitclass_wrapper_code,
    methods_of,
    static_methods_of,
)
from s2s.numba_internals.dispatchers import (
    JITTED,
    call_key,
    compiled_for,
    declared_locals,
    declared_signature,
    embeds_stale_data,
    entry_point,
    fingerprint,
    frozen_values,
    has_fixed_signatures,
    is_copied_when_frozen,
    is_intrinsic,
    is_jitted,
    jit_options,
    private_copy,
    versions_of,
)
from s2s.numba_internals.inference import (
    COMPILER_LOCK,
    Signature,
    attribute_overloads,
    attribute_type,
    call_signature,
    common_type,
    converts,
    dtype_of,
    folded_types,
    load_registries,
    notice_new_overloads,
    overload_implementations,
    static_item_signature,
    value_type,
)
from s2s.numba_internals.process import (
    lender_of,
    random_state,
    runtime_address,
    set_random_state,
    start_threads,
    started_layer,
)
from s2s.numba_internals.ufuncs import (
    GUVECTORIZED,
    STENCIL,
    VECTORIZED,
    core_dimensions,
    has_fixed_loops,
    kernel_of,
    kernel_types,
    loop_signature,
    overwrites_inputs,
    stencil_options,
)
