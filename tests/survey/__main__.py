"""Differentiates functions of published packages as they are installed, and prints a table by package.

    pip install -r tests/survey/requirements.txt && pip install --no-deps hapsira==0.18.0
    python -m tests.survey [PREFIX ...]

A prefix such as `choclo` or `umap.distances:poincare` selects functions. The exit status is 0 if at least 90% are right
and none is wrong or ends in another exception.
"""

import sys
from collections import Counter, defaultdict
from importlib import metadata

from tests.survey.functions import FUNCTIONS
from tests.survey.harness import FAULT, REFUSED, RIGHT, WRONG, judge

_DISTRIBUTIONS = {"umap": "umap-learn", "numba_stats": "numba-stats"}


def main(prefixes):
    tallies = defaultdict(Counter)
    for path in (path for path in FUNCTIONS if path.startswith(tuple(prefixes) or "")):
        verdict, detail = judge(path)
        package = path.split(":")[0].split(".")[0]
        tallies[_DISTRIBUTIONS.get(package, package)][verdict] += 1
        print(f"{verdict:9}{path}", *detail.splitlines()[:12], sep="\n    ", file=sys.stderr, flush=True)
    if not tallies:
        sys.exit("No function of the survey starts with that.")
    total = sum(tallies.values(), Counter())
    print("| package | functions | right | refused | wrong | other fault |\n| --- |" + " ---: |" * 5)
    for label, tally in [*((f"{name} {metadata.version(name)}", t) for name, t in tallies.items()), ("all", total)]:
        print(f"| {label} | {tally.total()} |", *(f"{tally[kind]} |" for kind in (RIGHT, REFUSED, WRONG, FAULT)))
    return int(bool(total[WRONG] or total[FAULT] or total[RIGHT] < 0.9 * total.total()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
