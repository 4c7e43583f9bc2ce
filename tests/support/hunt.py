"""Checks the gradients of random programs against finite differences of the same text run as plain Python.

    python -m tests.support.hunt FIRST_SEED COUNT

With S2S_DISABLE_JIT=1 it checks several programs a second.
"""

import linecache
import sys
import traceback

import numpy as np

from s2s.compiler.pipeline import Mode
from s2s.compiler.specialised import Gradients
from tests.support import random_nests, random_programs

MODES = {"tuned": Mode(vectors="wherever possible"), "plain": Mode(tuned=False), "save_all": Mode(save_all=True)}


def program(seed):
    """Its text, and the extent of its arrays. One in three is a pipeline of loops."""
    if seed % 9 in (0, 4, 8):
        return random_nests.program(seed), random_nests.SIZE
    return random_programs.program(seed), random_programs.N


def load(text, file):
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    namespace = {}
    exec(compile(text, file, "exec"), namespace)
    return namespace["loss"]


def check(seed, mode):
    """True if the gradient is right, and None if the program sits on a kink. Raises AssertionError if it is wrong."""
    (text, N), rng = program(seed), np.random.default_rng(seed)
    jitted = load(text, f"<program {seed}>")
    python = load(text.replace("@njit", "# "), f"<python {seed}>")
    start = [rng.normal(size=N), rng.normal(size=N), rng.normal(size=(N, N)), rng.normal()]
    argnums = [(0,), (0, 1, 2, 3), (3,), (1, 2)][seed % 4]
    along = {k: rng.normal(size=np.shape(start[k])) for k in argnums}

    def at(step):
        return [
            (value + step * along.get(k, 0)) if k < 3 else float(value + step * along.get(k, 0))
            for k, value in enumerate(start)
        ]

    args, plain = at(0), at(0)
    value, gradient = Gradients(jitted, argnums, False, MODES[mode])(tuple(args))
    want = python(*plain)
    above, below = (python(*at(step)) for step in (1e-6, -1e-6))
    slope = (above - below) / 2e-6
    if not abs(above + below - 2 * want) < 1e-10 * (1 + abs(slope)) or abs(want) > 1e4:
        return None
    np.testing.assert_allclose(value, want, rtol=1e-9, atol=1e-9, err_msg="value")
    for got, left in zip(args, plain, strict=True):
        np.testing.assert_allclose(got, left, rtol=1e-9, atol=1e-9, err_msg="effects")
    found = sum(np.sum(part * along[k]) for k, part in zip(argnums, gradient, strict=True))
    np.testing.assert_allclose(found, slope, rtol=1e-5, atol=1e-6, err_msg="gradient")
    return True


def main(first, count):
    tally = {True: 0, None: 0, False: 0}
    for seed in range(first, first + count):
        mode = list(MODES)[seed % 3 if seed % 5 else 0]
        try:
            tally[check(seed, mode)] += 1
        except Exception as error:
            tally[False] += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(
                seed,
                mode,
                f"{len(program(seed)[0].splitlines())} lines",
                type(error).__name__,
                place.name,
                " ".join(str(error).split())[:150],
                flush=True,
            )
    print(f"{tally[True]} right, {tally[None]} on a kink, {tally[False]} failed")
    return bool(tally[False])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
