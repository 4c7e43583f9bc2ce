import os
import subprocess
import sys
from pathlib import Path

import pytest

import s2s
from s2s.tools.explain import threads
from tests.threads import scenario

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_threads_and_processes_on_each_layer(layer):
    module = {"omp": "omppool", "tbb": "tbbpool"}.get(layer, layer)
    pytest.importorskip(f"numba.np.ufunc.{module}", exc_type=ImportError)
    done = subprocess.run(
        [sys.executable, "-m", "tests.threads.scenario", "25"],
        env=os.environ | {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "16"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert (done.returncode, done.stdout.strip()) == (0, layer), done.stderr


@pytest.mark.parametrize("name", ["owned", "stencil", "private", "atomic"])
def test_the_scenario_has_each_kind_of_parallel_write(name):
    explanation = " ".join(str(s2s.explain(getattr(scenario, name), *scenario.problem(0)[0])).split())
    assert getattr(threads, name.upper()).partition("{")[0] in explanation
