"""Hunts for wrong derivatives among random programs. With S2S_DISABLE_JIT=1 the derivatives are not compiled.

python -m tests.hunt --seed 0 --count 1000 --keep failures     # goes on past a failure, and writes it to the folder
python -m tests.hunt failures/*.txt                            # runs those again, and shrinks any that still fails
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

from tests.hunt.cases import GRAMMARS, Case, cases
from tests.hunt.search import search, shrinking_check
from tests.hunt.worker import Worker

BATCH = 50  # cases for each seed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100, help="of distinct programs")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--grammar", choices=GRAMMARS, action="append")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    for file in options.files:
        print(file, shrinking_check(Case.read(file)))
    if options.files:
        return False
    strategy = cases(options.grammar) if options.grammar else cases()
    tally, seen, seed, end = Counter(), set(), options.seed, time.monotonic() + options.seconds

    def goes_on():
        return len(seen) < options.count and time.monotonic() < end

    def judge(case):
        if case.text in seen or not goes_on():
            return
        seen.add(case.text)
        verdict, detail = worker.judge(case)
        if detail:
            name = f"{verdict}_{seed}_{len(seen)}.txt"
            print(name, case.way, detail, flush=True)
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                (options.keep / name).write_text(repr(case))
        tally[verdict] += 1

    with Worker() as worker:
        while goes_on():
            search(strategy, seed, BATCH, judge=judge)
            print(f"up to seed {seed}: {len(seen)} programs, {dict(tally)}", flush=True)
            seed += 1
    return any(tally[verdict] for verdict in ("failed", "crashed", "hung"))


if __name__ == "__main__":
    sys.exit(main())
