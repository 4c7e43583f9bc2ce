"""One random program, with the way in which it is to be differentiated."""

import hashlib
import linecache
import re
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from tests.hunt import kernels, nests, programs

GRAMMARS = {
    "general": (programs.program, programs.N),
    "nest": (nests.program, nests.SIZE),
    "host": (lambda rng: re.sub(r"@njit.*\n(?=def loss)", "", programs.program(rng)), programs.N),
    "kernel": (kernels.program, kernels.SIZE),
}
FIRST_ORDER = ("tuned", "forward", "pullback", "checkpointed")
SECOND_ORDER = ("hvp", "reverse over reverse", "forward over reverse", "hessian")
JITTED = (*FIRST_ORDER, "tuned", "tuned", "plain", "save all", "struct")
WAYS = {
    "general": (*JITTED * 2, *SECOND_ORDER[:3], "compiled reverse over reverse"),
    "nest": (*JITTED * 2, "hvp"),
    "host": (*FIRST_ORDER * 3, *SECOND_ORDER),
    "kernel": (*FIRST_ORDER * 2, "hvp"),
}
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

    def inputs(self):
        """The arguments, and a direction for those in `argnums`."""
        rng, n = np.random.default_rng(self.seed), self.size
        start = [rng.normal(size=n), rng.normal(size=n), rng.normal(size=(n, n)), rng.normal()]
        return start, tuple(rng.normal(size=np.shape(start[k]) or None) for k in self.argnums)

    def loss(self):
        return _loss(self.text)

    def plain_loss(self):
        """The same text with neither Numba nor s2s."""
        text = self.text.replace("@njit", "# ").replace("import s2s", "").replace("s2s.barrier()", "yield")
        return _loss(text, s2s=kernels.StandIn())


def _loss(text, **namespace):
    file = f"<program {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), namespace)
    return namespace["loss"]


@st.composite
def cases(draw, grammars=("general", "general", "general", "nest", "nest", "host", "kernel"), ways=None):
    """With a draw for each choice, Hypothesis spends most of a run on near copies. So it draws only the stream."""
    rng = draw(st.randoms(use_true_random=True))
    grammar = rng.choice(grammars)
    write, size = GRAMMARS[grammar]
    return Case(write(rng), size, rng.choice(ways or WAYS[grammar]), rng.choice(ARGNUMS), rng.randrange(1000))
