"""How soon the command answers, and standalone modules against the adjoints by hand.

Run as `python -m tests.benchmarks.command [all | WORKLOAD ...]`. The check runs where s2s cannot be imported.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOADS = Path(__file__).with_name("workloads") / "programs"
WITHOUT_S2S = """
import importlib, sys
sys.modules["s2s"] = None
import numpy as np
for name in sys.argv[1:]:
    program = importlib.import_module(name)
    args = program.inputs(np.random.default_rng(0), 0.1)
    ours, theirs = importlib.import_module(f"{name}_grad").grad_loss(*args), program.by_hand(*args)[1]
    error, target = np.abs(ours - theirs).max() / np.abs(theirs).max(), 1e-4 if ours.itemsize == 4 else 1e-9
    print(f"{name + ', standalone: error':36}{error:10.1e}{target:10.0e}")
    assert error < target
"""


def seconds(*words: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "cli", *words], check=True, capture_output=True)
    return time.perf_counter() - began


def main(names: list[str]) -> None:
    print(f"{'':36}{'measured':>10}{'target':>10}")
    print(f"{'s2s --help, seconds':36}{min(seconds('--help') for _ in range(5)):10.2f}{0.3:10}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            file, out = WORKLOADS / f"{name}.py", Path(folder, f"{name}_grad.py")
            taken = seconds("gen", f"{file}:loss", "--inputs", f"{file}:inputs", "--standalone", "-o", out)
            print(f"{f's2s gen {name}, seconds':36}{taken:10.2f}", flush=True)
        env = {**os.environ, "PYTHONPATH": str(WORKLOADS)}
        subprocess.run([sys.executable, "-c", WITHOUT_S2S, *names], cwd=folder, env=env, check=True)


if __name__ == "__main__":
    everything = sorted(path.stem for path in WORKLOADS.glob("[!_]*.py"))
    main(everything if sys.argv[1:] == ["all"] else sys.argv[1:] or ["logsumexp", "mesh", "waves"])
