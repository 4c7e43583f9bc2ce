"""Judges one function of the survey: its pullback against finite differences of the package's own compiled code."""

import copy
import importlib
import warnings

import numpy as np

import s2s
from tests.survey.functions import FUNCTIONS, Fixed, Named

RIGHT, REFUSED, WRONG, FAULT = "right", "refused", "wrong", "fault"
DIRECTIONS = 2
_DOUBLE, _SINGLE = (1e-4, 1e-5), (1e-2, 5e-3)  # the step, and the tolerance relative to the sum of the terms


def resolve(path):
    module, name = path.split(":")
    return getattr(importlib.import_module(module), name)


def floats(tree):
    if isinstance(tree, (tuple, list)):
        return [leaf for part in tree for leaf in floats(part)]
    return [tree] if isinstance(tree, (float, complex, np.ndarray, np.generic)) and _is_float(tree) else []


def _is_float(value):
    return np.asarray(value).dtype.kind in "fc"


def mapped(function, tree, *others):
    if isinstance(tree, tuple):
        return tuple(mapped(function, *parts) for parts in zip(tree, *others, strict=True))
    return function(tree, *others) if floats(tree) else tree


def _random_like(leaf, rng):
    noise = rng.normal(size=np.shape(leaf))
    noise = noise + 1j * rng.normal(size=np.shape(leaf)) if np.iscomplexobj(leaf) else noise
    return np.array(noise, leaf.dtype) if isinstance(leaf, np.ndarray) else type(leaf)(noise)


def _terms(left, right):
    return np.concatenate([np.ravel(np.real(np.conj(a) * b)) for a, b in zip(left, right, strict=True)])


def judge(path):
    """A verdict, and what there is to say about it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return _compare(resolve(path), FUNCTIONS[path])
        except s2s.Error as error:
            return REFUSED if error.span else FAULT, str(error)
        except Exception as error:
            return FAULT, f"{type(error).__name__}: {error}"


def _compare(function, given):
    places = [k for k, arg in enumerate(given) if floats(arg)]
    constants = [a.value if isinstance(a, Fixed) else resolve(a.path) if isinstance(a, Named) else a for a in given]
    point, rng = tuple(given[k] for k in places), np.random.default_rng(0)

    def call(*active):
        """The floats of the result, and of the arrays that the call may have overwritten."""
        args = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in constants]
        for k, arg in zip(places, active, strict=True):
            args[k] = arg.copy() if isinstance(arg, np.ndarray) else arg
        return floats([function(*args), [args[k] for k in outputs]])

    outputs = []
    after = [copy.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in constants]
    function(*after)
    outputs += [k for k in places if isinstance(given[k], np.ndarray) and not np.array_equal(after[k], given[k])]
    plain = call(*point)
    value, pullback = s2s.vjp(call, *point)
    step, tolerance = _SINGLE if _uses_float32(function, plain) else _DOUBLE
    for ours, theirs in zip(value, plain, strict=True):
        if not np.allclose(ours, theirs, rtol=tolerance, atol=tolerance * np.abs(theirs).max(initial=0)):
            return WRONG, f"the value is {ours}, but a plain call gives {theirs}"
    for _ in range(DIRECTIONS):
        weights = [_random_like(leaf, rng) for leaf in value]
        along = mapped(lambda leaf: _random_like(leaf, rng) * _scale(leaf), point)
        terms = _terms(floats(pullback(weights)), floats(along))

        def at(offset, along=along, weights=weights):
            return _terms(weights, call(*mapped(lambda a, d: a + offset * d, point, along))).sum()

        slope = (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)
        if not np.isfinite(slope) or slope == 0:
            return FAULT, f"finite differences give {slope}, so these arguments show nothing"
        if not abs(terms.sum() - slope) <= tolerance * np.abs(terms).sum():
            return WRONG, f"the slope is {terms.sum()}, but finite differences give {slope}"
    return RIGHT, ""


def _scale(leaf):
    """A step in proportion to the number, where it is large."""
    return max(1.0, float(np.abs(leaf).max(initial=0)) / 10)


def _uses_float32(function, results):
    declared = getattr(function, "locals", {}).values()
    single = any(np.asarray(leaf).dtype in (np.float32, np.complex64) for leaf in results)
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    return single or "float32" in names or any(str(kind) == "float32" for kind in declared)
