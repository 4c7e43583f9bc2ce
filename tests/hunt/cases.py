"""One random program, with the way in which it is to be differentiated."""

import hashlib
import linecache
import re
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from tests.hunt import (
    batches,
    edges,
    kernels,
    launches,
    losses,
    meshes,
    nests,
    pairs,
    programs,
    sweeps,
    wholes,
    wrappers,
)


def _unjitted(write):
    """The same grammar, with `loss` as plain Python."""
    return lambda rng: re.sub(r"@njit.*\n(?=def loss)", "", write(rng))


def _on_threads(write):
    return lambda rng: write(rng).replace("@njit\ndef loss", "@njit(parallel=True)\ndef loss")


GRAMMARS = {
    "general": (programs.program, programs.N),
    "nest": (nests.program, nests.SIZE),
    "mesh": (meshes.program, meshes.SIZE),
    "sweep": (sweeps.program, sweeps.SIZE),
    "batch": (batches.program, batches.SIZE),
    "pair": (pairs.program, pairs.SIZE),
    "edge": (edges.program, edges.SIZE),
    "loss": (losses.program, losses.SIZE),
    "whole": (wholes.program, wholes.SIZE),
    "parallel whole": (_on_threads(wholes.program), wholes.SIZE),
    "host": (_unjitted(programs.program), programs.N),
    "host mesh": (_unjitted(meshes.program), 5),
    "host whole": (_unjitted(wholes.program), 4),
    "wrapper": (wrappers.program, programs.N),
    "kernel": (kernels.program, kernels.SIZE),
    "launch": (launches.program, meshes.SIZE),
    "host launch": (_unjitted(launches.program), meshes.SIZE),
}
MIXTURE = (*GRAMMARS, *["general", "mesh"] * 3, *["whole", "host whole"] * 2, "nest", "host", "wrapper")
FIRST_ORDER = ("tuned", "forward", "pullback", "checkpointed")
SECOND_ORDER = ("hvp", "reverse over reverse", "forward over reverse", "hessian")
JITTED = (*FIRST_ORDER, "tuned", "usual", "usual", "strided", "plain", "save all", "struct")
WAYS = {
    "general": (*JITTED * 2, *SECOND_ORDER[:3], "compiled reverse over reverse"),
    "nest": (*JITTED * 2, "hvp"),
    "mesh": (*JITTED * 2, *SECOND_ORDER[:2]),
    "sweep": (*JITTED, *["tuned"] * 6, "hvp"),
    "batch": (*JITTED, *["tuned"] * 12, "hvp"),
    "pair": (*JITTED, *["tuned", "usual"] * 6, "hvp"),
    "edge": (*JITTED, *["tuned", "usual"] * 4, "hvp"),
    "loss": (*JITTED, *["tuned", "usual"] * 4, *SECOND_ORDER[:2]),
    "whole": (*JITTED * 2, *SECOND_ORDER[:2]),
    "parallel whole": (*JITTED, *["tuned", "usual"] * 4, *SECOND_ORDER[:2]),
    "host": (*FIRST_ORDER * 3, *SECOND_ORDER),
    "host mesh": (*FIRST_ORDER * 3, "strided", *SECOND_ORDER[:3]),
    "host whole": (*FIRST_ORDER * 3, "strided", "strided", *SECOND_ORDER),
    "wrapper": (*["usual"] * 9, "strided", *FIRST_ORDER[1:3]),
    "kernel": (*FIRST_ORDER * 2, "hvp"),
    "launch": (*JITTED, "hvp"),
    "host launch": (*FIRST_ORDER * 2, "tuned", "tuned", "strided", "hvp"),
}
_WIDE = 35  # more than the widest vector
ARGNUMS = (0, 1, 2, 3), (0,), (3,), (1, 2)


@dataclass(frozen=True)
class Case:
    text: str
    size: int
    way: str
    argnums: tuple[int, ...]
    seed: int  # of the inputs

    def __repr__(self):
        """As the files in `found/` have it."""
        return f"# size {self.size}, way {self.way}, argnums {self.argnums}, seed {self.seed}\n{self.text}"

    @staticmethod
    def read(path):
        first, text = path.read_text().split("\n", 1)
        size, way, argnums, seed = re.fullmatch(r"# size (\d+), way (.*), argnums \((.*)\), seed (\d+)", first).groups()
        return Case(text, int(size), way, tuple(map(int, re.findall(r"\d", argnums))), int(seed))

    def points(self):
        """Arguments, each with a direction for those in `argnums`. A second point costs little beside a compile."""
        rng, any_size = np.random.default_rng(self.seed), "m.shape[0]" in self.text
        sizes = [self.size, (3, 4, 8)[self.seed % 3] if any_size else self.size]
        for n in sizes + [_WIDE] * (any_size and self.way == "tuned" and self.size == nests.SIZE):
            start = [rng.normal(size=n), rng.normal(size=n), rng.normal(size=(n, n)), rng.normal()]
            yield start, tuple(rng.normal(size=np.shape(start[k]) or None) for k in self.argnums)

    def loss(self):
        return _loss(self.text)

    def plain_loss(self, reads_first=True):
        """The same text with neither Numba nor s2s, and in double precision, which differences need.

        Numba reads the whole right side of a store before it writes. NumPy means to, but does not in `m[1] = m[:, 3]`.
        """
        text = self.text.replace("@njit", "# ").replace("import s2s", "").replace("s2s.barrier()", "yield")
        text = re.sub(r":\] = (.*)", r":] = np.copy(\1)", text) if reads_first else text
        return _loss(text.replace("float32", "float64"), s2s=kernels.StandIn())


def _loss(text, **namespace):
    file = f"<program {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), namespace)
    return namespace["loss"]


@st.composite
def cases(draw, grammars=MIXTURE, ways=None):
    """With a draw for each choice, Hypothesis spends most of a run on near copies. So it draws only the stream."""
    rng = draw(st.randoms(use_true_random=True))
    grammar = rng.choice(grammars)
    write, size = GRAMMARS[grammar]
    return Case(write(rng), size, rng.choice(ways or WAYS[grammar]), rng.choice(ARGNUMS), rng.randrange(1000))
