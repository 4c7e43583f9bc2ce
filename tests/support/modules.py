"""Functions from files and from text."""

import importlib.util
import itertools
import linecache
import math
import re
import sys
import textwrap

import numpy as np
from numba import njit, prange

_COUNT = itertools.count()


def imported(path, fresh=False):
    name = f"{path.parent.name}_{path.stem}"
    if fresh or name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def jitted(text, options="", **names):
    """The last function of some source, with `@njit(options)` on each. Its first line is line 2."""
    text = re.sub("^def ", f"@njit({options})\ndef ", textwrap.dedent(text).lstrip("\n"), flags=re.MULTILINE)
    file = f"<text {next(_COUNT)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    namespace = {"math": math, "np": np, "njit": njit, "prange": prange, **names}
    exec(compile(text, file, "exec"), namespace)
    return namespace[re.findall(r"^def (\w+)", text, re.MULTILINE)[-1]]
