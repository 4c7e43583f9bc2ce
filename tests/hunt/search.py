"""Lets Hypothesis draw the cases, and shrinks one that fails."""

import ast
import re
from collections import Counter
from dataclasses import replace

import hypothesis
from hypothesis import HealthCheck, Phase

import s2s
from tests.hunt.checks import check

_ESSENTIAL = re.compile(r"s2s\.barrier\(\)|k\d+ (\+= 1|//= 2)")  # without these come races and endless loops


def shrinking_check(case):
    try:
        return check(case)
    except s2s.Error as error:
        return f"refused: {error}"
    except Exception as error:
        error.add_note(f"The smallest program that fails alike:\n{shrunk(case)!r}")
        raise


def search(strategy, seed, count, judge=shrinking_check):
    """Counts the verdicts. Raises at the first failure."""
    verdicts = Counter()

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count, phases=[Phase.generate], deadline=None, database=None, suppress_health_check=[*HealthCheck]
    )
    @hypothesis.given(strategy)
    def run(case):
        verdicts[judge(case)] += 1

    run()
    return verdicts


def symptom(case):
    """The class of the failure, and what was wrong. None if there is none."""
    try:
        check(case)
    except Exception as error:
        return type(error), re.findall("value|effects|slope|curvature|race", str(error))[:1]
    return None


def shrunk(case):
    """Deletes statements, and puts a branch's body in its place, for as long as the symptom stays."""
    tree, wanted = ast.parse(case.text), symptom(case)
    pending = [tree.body]
    while pending:
        block = pending.pop()
        for k in reversed(range(len(block))):
            old = block[:]
            if isinstance(old[k], ast.Import | ast.ImportFrom) or _ESSENTIAL.fullmatch(ast.unparse(old[k])):
                continue
            for instead in [[], old[k].body] if isinstance(old[k], ast.If) else [[]]:
                block[k : k + 1] = instead
                if block and symptom(replace(case, text=ast.unparse(tree) + "\n")) == wanted:
                    break
                block[:] = old
        pending += [getattr(node, part) for node in block for part in ("body", "orelse") if getattr(node, part, None)]
    smaller = replace(case, text=ast.unparse(tree) + "\n")
    return case if smaller == case else shrunk(smaller)
