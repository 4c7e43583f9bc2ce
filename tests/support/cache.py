"""Whether a derivative comes from the compile cache."""

import numba
from numba.core import event

import s2s
from s2s.backends import loader


def afresh(function, *args):
    """The gradient as a new process would get it, and whether the derivative had to be compiled."""
    loader._LOADED.clear()
    with event.install_recorder("numba:compile") as recorder:
        gradient = s2s.grad(numba.njit(function.py_func))(*args)
    return gradient, any("value_and_grad" in e.data["dispatcher"].__name__ for _, e in recorder.buffer)
