"""Compares gradients under tight ceilings with those under none, for programs in the form of the conformance cases.

python -m tests.memory.sweep FILE...
"""

import contextlib
import copy
import io
import re
import runpy
import sys
import traceback

import numba
import numpy as np

import s2s


@numba.njit
def seed_compiled(seed):
    np.random.seed(seed)


def smallest_ceiling(call):
    """The ceiling that `call(memory)` asks for when it is given none to speak of."""
    try:
        call(0)
    except s2s.Error as error:
        found = re.search(r"smallest that works is (\d+) bytes", str(error))
        if found is None:
            raise
        return int(found[1])
    return 0


def flat(tree):
    if isinstance(tree, (dict, tuple, list)):
        return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in flat(part)]
    if hasattr(tree, "__dataclass_fields__"):
        return flat(vars(tree))
    tree = tree.copy_to_host() if hasattr(tree, "copy_to_host") else tree
    return [np.asarray(tree)] if isinstance(tree, (float, complex, np.number, np.ndarray)) else []


def assert_alike(found, expected):
    for a, b in zip(flat(found), flat(expected), strict=True):
        if a.dtype.kind in "fc":
            tolerance = 1000 * np.finfo(a.dtype).eps
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * np.abs(b).max(initial=0))
        else:
            np.testing.assert_array_equal(a, b)


def outcome(f, args, argnums, **options):
    """All that one call gives and does."""
    args, printed = copy.deepcopy(args), io.StringIO()
    seed_compiled(1)
    np.random.seed(1)
    with contextlib.redirect_stdout(printed):
        result = s2s.value_and_grad(f, argnums, **options)(*args)
    return (result, args, np.random.random()), printed.getvalue()


def compare(f, args, argnums=0, factors=(1, 3, 20)):
    """Gives the smallest ceiling."""
    expected, printed = outcome(f, args, argnums)
    least = smallest_ceiling(lambda memory: outcome(f, args, argnums, memory=memory))
    for factor in factors:
        found, shown = outcome(f, args, argnums, memory=least * factor)
        assert_alike(found, expected)
        assert shown == printed
    return least


def main(files):
    failures = 0
    for file in files:
        try:
            case = runpy.run_path(file)
            args = case["inputs"](np.random.default_rng(0))
            print(f"{compare(case['loss'], args, case.get('ARGNUMS', 0)):>10}  {file}", flush=True)
        except Exception:
            failures += 1
            print(f"    FAILED  {file}\n{traceback.format_exc(limit=-3)}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:])))
