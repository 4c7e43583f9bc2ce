"""Checks tangents and second derivatives of random programs against finite differences of their gradients.

    python -m tests.support.hunt_forward FIRST_SEED COUNT

`hunt` checks the gradients themselves. With S2S_DISABLE_JIT=1 nothing is compiled.
"""

import sys
import traceback

import numpy as np
from numba import njit

import s2s
from tests.support.hunt import load, program

WAYS = ("hvp", "reverse in compiled code", "forward in plain Python", "reverse in plain Python", "jacobian")


def check(seed, way):
    """True if all is right, and None if the program sits on a kink. Raises AssertionError if something is wrong."""
    (text, n), rng = program(seed), np.random.default_rng(seed)
    f = load(text, f"<program {seed}>")
    start = [rng.normal(size=n), rng.normal(size=n), rng.normal(size=(n, n)), rng.normal()]
    argnums = [(0,), (0, 1, 2, 3), (3,), (1, 2)][seed % 4]
    along = tuple(rng.normal(size=np.shape(start[k]) or None) for k in argnums)
    both = s2s.value_and_grad(f, argnums)

    def at(step):
        return [value + step * dict(zip(argnums, along, strict=True)).get(k, 0) for k, value in enumerate(start)]

    def flat(parts):
        return np.concatenate([np.ravel(part) for part in parts])

    def same_effects(args):
        np.testing.assert_allclose(flat(args), flat(plain), rtol=1e-9, atol=1e-9, err_msg="effects")

    value, gradient = both(*(plain := at(0)))
    above, below = (flat(both(*at(step))[1]) for step in (1e-6, -1e-6))
    want, size = (above - below) / 2e-6, 1 + np.abs(above - below).max() / 2e-6
    if not np.abs(above + below - 2 * flat(gradient)).max() < 1e-9 * size or abs(value) > 1e4:
        return None
    found = s2s.jvp(f, args := at(0), along, argnums)
    np.testing.assert_allclose(found, (value, flat(gradient) @ flat(along)), rtol=1e-8, atol=1e-8, err_msg="jvp")
    same_effects(args)
    found = _product(way, f, both, argnums, args := at(0), along)
    np.testing.assert_allclose(flat(found), want, rtol=0, atol=1e-5 * size, err_msg=way)
    same_effects(args)
    return True


def _product(way, f, both, argnums, args, along):
    if way == "hvp":
        return s2s.hvp(f, args, along, argnums)
    if way == "forward in plain Python":
        return s2s.jvp(lambda *args: both(*args)[1], args, along, argnums)[1]
    if way == "reverse in plain Python":
        return s2s.grad(lambda *a: sum(np.sum(g * along[k]) for k, g in enumerate(both(*a)[1])), argnums)(*args)
    if way == "jacobian":
        rows = s2s.hessian(f, argnums)(*args)
        return [sum(np.tensordot(block, v, np.ndim(v)) for block, v in zip(row, along, strict=True)) for row in rows]
    gradient, weights = s2s.grad(f, (0, 1, 2, 3)), [0 * arg for arg in args]
    for k, v in zip(argnums, along, strict=True):
        weights[k] = v

    @njit
    def slope(a, b, m, s, w):
        g = gradient(a, b, m, s)
        return np.sum(g[0] * w[0]) + np.sum(g[1] * w[1]) + np.sum(g[2] * w[2]) + g[3] * w[3]

    return s2s.grad(slope, argnums)(*args, tuple(weights))


def main(first, count):
    tally = {True: 0, None: 0, False: 0}
    for seed in range(first, first + count):
        way = WAYS[seed % len(WAYS)]
        try:
            tally[check(seed, way)] += 1
        except Exception as error:
            tally[False] += 1
            place, lines = traceback.extract_tb(error.__traceback__)[-1], len(program(seed)[0].splitlines())
            print(seed, way, lines, type(error).__name__, place.name, " ".join(str(error).split())[:200], flush=True)
    print(f"{tally[True]} right, {tally[None]} on a kink, {tally[False]} failed")
    return bool(tally[False])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
