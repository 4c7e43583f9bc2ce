"""Each example solves a small problem and draws its picture."""

import importlib
import importlib.util
import re

import numpy as np
import pytest

from tests.interop.launch import mpiexec, on_ranks

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("matplotlib"), reason="needs matplotlib"),
]
needs_mpi = pytest.mark.skipif(
    not (importlib.util.find_spec("mpi4py") and mpiexec()), reason="needs the mpi4py and mpich packages"
)


def check(printed, most, picture):
    assert float(re.search(r": (\d\.\d+)", printed)[1]) < most
    assert picture.read_bytes().startswith(b"\x89PNG") and picture.stat().st_size > 10_000


@pytest.mark.parametrize(("name", "most"), [("peaks", 3), ("tomography", 0.3), ("harmonics", 0.2), ("waveform", 0.9)])
def test_example(name, most, tmp_path, capsys):
    if name == "harmonics":
        pytest.importorskip("torch")
    importlib.import_module("matplotlib").use("agg")
    importlib.import_module(f"docs.examples.{name}").main(small=True, output=tmp_path / "picture.png")
    check(capsys.readouterr().out, most, tmp_path / "picture.png")


@needs_mpi
def test_shallow_water(tmp_path):
    printed = on_ranks(2, "docs/examples/shallow_water.py", "--small", "--output", str(tmp_path / "picture.png"))
    check(printed, 0.5, tmp_path / "picture.png")


GRADIENTS = """
import sys, numpy as np, s2s
from mpi4py import MPI
from docs.examples.shallow_water import loss, problem

def gradient(comm):
    _, _, truth, _, own, arguments = problem(comm, 150, 12)
    start = 0.02 * np.sin(np.arange(truth.size))
    found = np.concatenate(comm.allgather(s2s.grad(loss)(start[own], *arguments)))
    above, below = (loss((start + h * truth)[own], *arguments) for h in (1e-4, -1e-4))
    assert np.isclose(found @ truth, (above - below) / 2e-4, rtol=1e-6)
    return found

world = MPI.COMM_WORLD
pair = world.Split(world.rank // 2)  # ranks 0 and 1 share the mesh, while rank 2 has all of it
found = world.gather([gradient(pair), gradient(world)])
if world.rank == 0:
    np.save(sys.argv[1], [found[2][0], *found[0]])
"""


@needs_mpi
def test_shallow_water_has_one_gradient_on_one_two_and_three_ranks(tmp_path):
    (tmp_path / "gradients.py").write_text(GRADIENTS)
    on_ranks(3, str(tmp_path / "gradients.py"), str(tmp_path / "found.npy"), S2S_DISABLE_JIT="1")
    one, two, three = np.load(tmp_path / "found.npy")
    assert np.abs(one).max() > 1
    np.testing.assert_allclose([two, three], [one, one], rtol=1e-10, atol=1e-10)
