"""Makes small programs use threads and vectors, and finds races when the chunks run one after another as Python."""

import contextlib
from collections import Counter
from unittest import mock

import numpy as np

from s2s.backends import loader
from s2s.backends.cpu import work
from s2s.compiler import pipeline, specialised
from s2s.compiler.arguments import leaves
from s2s.runtime import run_chunks


@contextlib.contextmanager
def watched():
    execute = loader._execute

    def instrumented(module, interpret, prepare):
        namespace = execute(module, interpret, prepare)
        if interpret and "run_chunks" in namespace:
            _Detector().install(namespace)
        return namespace

    with (
        mock.patch.multiple(work, _GRAIN=1e-3, _COPY=0.0),
        mock.patch.object(loader, "_execute", instrumented),
        mock.patch.object(pipeline, "jit_disabled", lambda: False),  # so that the schedule is the one that is compiled
        mock.patch.object(specialised, "_usual", lambda disabled: pipeline.Mode()),
    ):
        yield


class _Detector:
    """Two chunks may change one element only if both do so atomically."""

    def __init__(self):
        self.atomic = set()

    def install(self, namespace):
        namespace.update({name: self.noting(f) for name, f in namespace.items() if name.startswith("atomic_")})
        namespace.update(run_chunks=self.run_chunks, thread_count=lambda: 3)

    def noting(self, update):
        def call(array, index, *rest):
            self.atomic.add(int(_addresses(array)[index]))
            return update(array, index, *rest)

        return call

    def run_chunks(self, function, count, *args):
        arrays = [leaf for leaf in leaves(args) if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f"]
        writers, plain = Counter(), set()

        def chunk(k):
            self.atomic.clear()
            before = [array.copy() for array in arrays]
            function(k, *args)
            changes = (_addresses(a)[a.view(f"u{a.itemsize}") != b.view(f"u{a.itemsize}")] for a, b in pairs(before))
            changed = {int(address) for some in changes for address in some}
            writers.update(changed)
            plain.update(changed - self.atomic)

        def pairs(before):
            return zip(arrays, before, strict=True)

        run_chunks(chunk, count)
        assert all(writers[address] == 1 for address in plain), f"a race in {function.__name__}"


def _addresses(array):
    return array.ctypes.data + np.tensordot(np.array(array.strides, int), np.indices(array.shape), 1)
