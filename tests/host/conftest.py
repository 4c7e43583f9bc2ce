import copy

import numpy as np
import pytest

import s2s


def flat(tree):
    """The floats of a tree as one real vector."""
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, (tuple, list)):
        return np.concatenate([np.zeros(0), *map(flat, tree)])
    if tree is None or np.asarray(tree).dtype.kind not in "fc":
        return np.zeros(0)
    return np.concatenate([np.ravel(tree).real, np.ravel(tree).imag]).astype(float)


def random_like(tree, rng):
    if isinstance(tree, dict):
        return {key: random_like(part, rng) for key, part in tree.items()}
    if isinstance(tree, (tuple, list)):
        return [random_like(part, rng) for part in tree]
    if np.asarray(tree).dtype.kind not in "fc":
        return None
    noise = rng.normal(size=np.shape(tree)) + (1j * rng.normal(size=np.shape(tree)) if np.iscomplexobj(tree) else 0)
    return np.array(noise, tree.dtype) if isinstance(tree, np.ndarray) else type(tree)(noise)


def slope(function, args, direction, h=1e-4):
    def at(t):
        moved = copy.deepcopy(args)
        return flat(
            function(
                *[a + t * d if np.isscalar(a) else a.__iadd__(t * d) for a, d in zip(moved, direction, strict=True)]
            )
        )

    return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)


def describe(tree):
    if isinstance(tree, (tuple, list)):
        return list(map(describe, tree))
    return type(tree), np.shape(tree), np.asarray(tree).dtype


def check(f, *args, order=2, tolerance=1e-6):
    """Check the value, the effects, both modes and second order against plain calls of `f`."""
    rng = np.random.default_rng(0)

    def close(got, want):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * max(1, np.abs(want).max(initial=0)))

    plain, mine = copy.deepcopy(args), copy.deepcopy(args)
    want = f(*plain)
    value, pullback = s2s.vjp(f, *mine)
    assert describe(value) == describe(want)
    close(flat(value), flat(want))
    close(flat(mine), flat(plain))
    direction, weights = random_like(args, rng), random_like(want, rng)
    change = slope(f, args, direction)
    assert np.abs(change).max() > 1e-6
    for _ in range(2):
        close(flat(pullback(weights)) @ flat(direction), flat(weights) @ change)
    if not order:
        return
    close(flat(s2s.jvp(f, copy.deepcopy(args), direction)[1]), change)
    if order < 2:
        return

    def gradient(*args):
        value, pullback = s2s.vjp(f, *args)
        return pullback(value)  # of half the squared norm, so that the cotangent is active too

    bend, probe = slope(gradient, args, direction), random_like(args, rng)
    close(flat(s2s.jvp(gradient, copy.deepcopy(args), direction)[1]), bend)
    close(flat(s2s.vjp(gradient, *copy.deepcopy(args))[1](probe)) @ flat(direction), flat(probe) @ bend)


@pytest.fixture(name="check")
def check_fixture():
    return check
