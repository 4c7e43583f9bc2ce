"""The time of s2s's own passes, from source to tuned source, against the length of a function.

    python -m tests.benchmarks.length                  a mixture of all shapes, at 300, 3,000 and 30,000 lines
    python -m tests.benchmarks.length branches 3000    chosen shapes and lengths

Numba's time to compile the result is not included. Memory is how far the peak of the process has risen since before the
first length, so give the lengths in rising order.
"""

import itertools
import linecache
import resource
import sys
import time

import numpy as np

import s2s

TARGET_LINES, TARGET_SECONDS = 3000, 5.0
SHAPES = {
    "scalars": lambda k: [f"a{k} = x[{k % 8}] * s + p{k % 33}", f"b{k} = a{k} * a{k} - 0.5", f"s = np.sin(b{k}) + s"],
    "stores": lambda k: [f"y[{k % 8}] = y[{(k + 3) % 8}] * x[{k % 7}] + p{k % 33}", f"y[{k % 5}] -= s"],
    "branches": lambda k: [f"if x[{k % 8}] > s:", f"    s = s * x[{k % 5}]", "else:", f"    s -= p{k % 33}"],
    "loops": lambda k: ["for i in range(1, y.size):", f"    c{k} = y[i - 1] * x[i]", f"    y[i] += c{k} * p{k % 33}"],
    "calls": lambda k: [f"s = helper(y, s, p{k % 33})"],
    "returns": lambda k: [f"if s > {k + 50}.0:", f"    return s * x[{k % 8}]", f"s = s * x[{k % 5}] + 1.0"],
    "arrays": lambda k: [f"w{k} = y * x + p{k % 33}", f"s += w{k}[{k % 8}]"],
    "lists": lambda k: [f"l{k} = []", f"l{k}.append(s * x[{k % 8}])", f"s += l{k}[0]"],
}
MIXTURE = ["scalars"] * 12 + ["stores"] * 4 + ["branches"] * 2 + ["loops", "calls", "arrays"]
HEAD = f"""
import numpy as np
from numba import njit

@njit
def helper(y, s, p):
    for i in range(y.size):
        if y[i] > s:
            s = np.cos(s * y[i]) + p
    return s

@njit
def long(x, y, {", ".join(f"p{k}" for k in range(33))}):
    s = x[0]
"""
ARGS = (np.linspace(0.1, 0.8, 8), np.ones(8), *[0.1] * 33)


def function_of(shape, length):
    """A jitted function of 35 parameters, with a body of about this many lines."""
    lines, kinds = [], itertools.cycle(MIXTURE if shape == "mixture" else [shape])
    count = itertools.count()
    while len(lines) < length:
        lines += SHAPES[next(kinds)](next(count))
    text = HEAD + "".join(f"    {line}\n" for line in [*lines, "return s + y[0]"])
    file, namespace = f"<{shape} of {length} lines>", {}
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), namespace)
    return namespace["long"]


def measure(shape, length):
    function, start = function_of(shape, length), time.process_time()
    text = s2s.source(function, *ARGS, tuned=True)
    return time.process_time() - start, text.count("\n")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main(words):
    lengths = [int(word) for word in words if word.isdigit()] or [300, 3000, 30000]
    measure("mixture", 70)  # loads Numba's registries
    before = peak_megabytes()
    print(f"{'shape':10}{'lines':>8}{'CPU s':>8}{'ms/line':>9}{'MB':>7}{'lines out':>11}  target")
    for shape, length in itertools.product([word for word in words if not word.isdigit()] or ["mixture"], lengths):
        seconds, written = measure(shape, length)
        target = f"at most {TARGET_SECONDS:g} s" if length == TARGET_LINES else "in proportion"
        figures = f"{seconds:8.2f}{1000 * seconds / length:9.2f}{peak_megabytes() - before:7.0f}{written:11}"
        print(f"{shape:10}{length:8}{figures}  {target}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
