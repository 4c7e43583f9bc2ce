"""Judges one case by finite differences of its text run as plain Python, and its effects by one such run.

A second derivative is judged by finite differences of the gradient, once that has passed.
"""

import itertools
import re
import sys
from collections import namedtuple
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace

import numpy as np
from numba import NumbaError, njit

import s2s
from s2s.compiler.pipeline import Mode
from s2s.compiler.specialised import Gradients
from tests.hunt import races
from tests.hunt.sizes import as_if_large
from tests.memory.sweep import smallest_ceiling

MODES = {
    "tuned": {"vectors": "wherever possible"},
    "plain": {"tuned": False},
    "save all": {"save_all": True, "vectors": "never"},
}
Fields = namedtuple("Fields", "x y m a")
STEP = 1e-6
_MOST_LINES = 2000


def check(case):
    """Gives "right", or "kink" if differences can judge no point. Raises AssertionError if the derivative is wrong.

    A program is "invalid" if even a plain call goes wrong: Numba cannot compile some nested parallel loops, and under
    `parallel=True` it overwrites what a store between overlapping slices has yet to read.
    """
    try:
        return _check(case)
    except (NumbaError, ValueError, TypeError, AssertionError) as error:
        is_of_the_primal = "parallel=True" in case.text and re.search("^(value|effects)$", str(error), re.MULTILINE)
        if (not isinstance(error, AssertionError) or is_of_the_primal) and _plain_call_goes_wrong(case):
            return "invalid"
        raise


def _plain_call_goes_wrong(case):
    if "import s2s" in case.text:  # its plain call is ours too
        return False
    f, python = case.loss(), case.plain_loss()
    for start, _ in case.points():
        ours, theirs = deepcopy(start), deepcopy(start)
        try:
            found, want = _flat([f(*ours), *ours]), _flat([python(*theirs), *theirs])
        except (NumbaError, ValueError, TypeError):  # the last two for some reductions and tuples in a `prange`
            return True
        if not np.allclose(found, want, rtol=1e-4, atol=1e-4, equal_nan=True):
            return True
    return False


def _check(case):
    python, f = case.plain_loss(), case.loss()
    rival = None if hasattr(f, "py_func") else case.plain_loss(reads_first=False)
    if case.way == "checkpointed":
        python, f, rival = _repeated(python), _repeated(f), rival and _repeated(rival)
    elif case.way == "struct":
        f = _of_a_struct(f)
    verdicts = []
    for k, (start, along) in enumerate(case.points(), case.seed // 2):
        with races.watched(), as_if_large() if k % 2 else nullcontext():
            verdicts.append(_check_at(case, python, rival, f, start, along))
        if case.way in _SECOND and "right" in verdicts:  # these compile anew at each call
            break
    return "right" if "right" in verdicts else "kink"


def _check_at(case, python, rival, f, start, along):
    direction, single = dict(zip(case.argnums, along, strict=True)), "float32" in case.text
    close, rough = (1e-4, 1e-3) if single else (1e-9, 1e-5)

    def at(step):
        args = [value + step * direction.get(k, 0) for k, value in enumerate(start)]
        return _strided(*args) if case.way == "strided" else args

    def same_effects(args):
        np.testing.assert_allclose(_flat(args), _flat(plain), rtol=close, atol=close, err_msg="effects")

    with np.errstate(all="ignore"):
        try:
            want, above, below = python(*(plain := at(0))), python(*at(STEP)), python(*at(-STEP))
        except (OverflowError, ValueError):
            return "kink"
        if rival and not np.array_equal(_flat([rival(*(args := at(0))), *args]), _flat([want, *plain])):
            return "kink"  # host code has two meanings here: what NumPy documents, and what it does
    slope = (above - below) / (2 * STEP)
    if not abs(above + below - 2 * want) < 1e-10 * (1 + abs(slope)) or not np.abs(_flat([want, *plain])).max() < 1e4:
        return "kink"
    value, found = _first(case, f, args := at(0), along, lambda: at(0))
    np.testing.assert_allclose(value, want, rtol=close, atol=close, err_msg="value")
    same_effects(args)
    np.testing.assert_allclose(found, slope, rtol=rough, atol=rough / 10 + 1e-9 * abs(want), err_msg="slope")
    if case.way not in _SECOND:
        return "right"
    if single:  # the judge is then the gradient of the same text in double precision
        gradient = s2s.grad(replace(case, text=case.text.replace("float32", "float64")).loss(), case.argnums)
    else:
        gradient = s2s.grad(f, case.argnums)
    above, middle, below = (_flat(gradient(*at(step))) for step in (STEP, 0, -STEP))
    size = 1 + np.abs(above - below).max() / (2 * STEP)
    if not np.abs(above + below - 2 * middle).max() < 1e-9 * size:
        return "kink"
    found = _flat(_SECOND[case.way](f, case.argnums, args := at(0), along))
    np.testing.assert_allclose(found, (above - below) / (2 * STEP), rtol=0, atol=rough * size, err_msg="curvature")
    same_effects(args)
    return "right"


def _strided(x, y, m, a):
    """The same numbers, laid out backwards, with gaps, and by columns."""
    return [x[::-1].copy()[::-1], np.repeat(y, 2)[::2], np.asfortranarray(m), a]


def _of_a_struct(f):
    return njit(lambda s: f(s.x, s.y, s.m, s.a))


def _flat(parts):
    return np.concatenate([np.ravel(part) for part in parts])


def _repeated(f):
    def steps(x, y, m, a):
        total = 0.0
        for _ in range(5):
            total = 0.5 * total + f(x, y, m, a)
        return total

    return njit(steps) if hasattr(f, "py_func") else steps


def _lines_run(f, args):
    events, before = itertools.count(), sys.gettrace()

    def trace(frame, *_):
        if frame.f_code.co_filename.startswith("<program"):
            next(events)
            return trace

    sys.settrace(trace)
    try:
        f(*args)
    finally:
        sys.settrace(before)
    return next(events)


def _first(case, f, args, along, fresh):
    """The value, and the slope in one direction."""
    way, argnums = case.way, case.argnums
    if way == "forward":
        return s2s.jvp(f, args, along, argnums)
    if way == "pullback":
        value, pullback = s2s.vjp(f, *args)
        pullback(0.3)  # the second pull must find what the first did
        gradient = pullback(1.0)
        gradient = [gradient[k] for k in argnums]
    elif way == "checkpointed":
        least = smallest_ceiling(lambda memory: s2s.grad(f, argnums, memory=memory)(*fresh()))
        # The time at the smallest ceiling grows with the square of the operations that Python records.
        is_long = not hasattr(f, "py_func") and _lines_run(f, fresh()) > _MOST_LINES
        memory = least * (1 + case.seed % 2) * (4 if is_long else 1)
        value, gradient = s2s.value_and_grad(f, argnums, memory=memory)(*args)
    elif way == "struct":
        value, gradient = s2s.value_and_grad(f)(Fields(*args))
        gradient = [gradient[k] for k in argnums]
    elif way in MODES and hasattr(f, "py_func"):
        value, gradient = Gradients(f, argnums, False, Mode(**MODES[way]))(tuple(args))
    else:
        value, gradient = s2s.value_and_grad(f, argnums)(*args)
    return value, _flat(gradient) @ _flat(along)


def _reverse_over_reverse(f, argnums, args, along):
    gradient = s2s.grad(f, argnums)
    return s2s.grad(lambda *a: sum(np.sum(g * along[k]) for k, g in enumerate(gradient(*a))), argnums)(*args)


def _compiled_reverse_over_reverse(f, argnums, args, along):
    gradient, direction = s2s.grad(f, (0, 1, 2, 3)), dict(zip(argnums, along, strict=True))

    @njit
    def slope(a, b, m, s, w):
        g = gradient(a, b, m, s)
        return np.sum(g[0] * w[0]) + np.sum(g[1] * w[1]) + np.sum(g[2] * w[2]) + g[3] * w[3]

    return s2s.grad(slope, argnums)(*args, tuple(direction.get(k, 0 * arg) for k, arg in enumerate(args)))


def _hessian(f, argnums, args, along):
    rows = s2s.hessian(f, argnums)(*args)
    return [sum(np.tensordot(block, v, np.ndim(v)) for block, v in zip(row, along, strict=True)) for row in rows]


_SECOND = {
    "hvp": lambda f, argnums, args, along: s2s.hvp(f, args, along, argnums),
    "forward over reverse": lambda f, argnums, args, along: s2s.jvp(s2s.grad(f, argnums), args, along, argnums)[1],
    "reverse over reverse": _reverse_over_reverse,
    "compiled reverse over reverse": _compiled_reverse_over_reverse,
    "hessian": _hessian,
}
