"""Checks the table more deeply than the tests have time for.

    python -m tests.arrays.sweep [--variants plain strided] [--modes reverse forward hvp] [--only TEXT ...]

The derivative is compiled unless `S2S_DISABLE_JIT=1`. With `--numba` the reference is the compiled plain call, whose
exceptions must be matched exactly, and each result must have the type that Numba gives it.
"""

import argparse
import sys
import time
import traceback

import numba

from s2s.compiler.pipeline import Mode, compiling, lower
from s2s.frontend.values import numba_type
from tests.arrays.harness import Case
from tests.arrays.table import LINES


def check_types(case, variant):
    function = case.plain
    kinds = tuple(map(numba.typeof, case.arguments(variant)))
    with compiling():
        ours = numba_type(lower(function, kinds, Mode()).result)
    function.compile(kinds)
    for text, got, want in zip(case.results, ours, function.overloads[kinds].signature.return_type, strict=True):
        assert got == want, f"{text} is {got}, and in Numba {want}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variants", nargs="+", default=["plain", "empty", "strided", "single"])
    parser.add_argument("--modes", nargs="+", default=["reverse"])
    parser.add_argument("--only", nargs="+", default=[""], help="the lines that contain one of these, or these numbers")
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--numba", action="store_true")
    options, faults = parser.parse_args(), 0
    for number, line in list(enumerate(LINES))[options.start :]:
        case = Case(line)
        if not any(int(text) == number if text.isdigit() else text in line for text in options.only):
            continue
        for variant in (variant for variant in options.variants if variant not in case.marks):
            start, verdict = time.process_time(), "ok"
            try:
                case.check(variant, options.modes, options.numba)
                if options.numba and variant != "empty":
                    check_types(case, variant)
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                detail = " ".join(f"{error!r} {error.__cause__ or ''}".split())[:600]
                verdict, faults = f"FAILED {line}\n    {detail}\n    {place.filename}:{place.lineno}", faults + 1
            print(f"{number:3} {variant:8} {time.process_time() - start:5.1f} s {verdict}", flush=True)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
