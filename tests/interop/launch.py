"""Starts real MPI ranks on loopback."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def mpiexec() -> str | None:
    """MPICH's launcher, which its wheel puts beside the interpreter."""
    return shutil.which("mpiexec.hydra", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}")


def on_ranks(count: int, *arguments: str, timeout: float = 600, **variables: str) -> str:
    """Run `python ARGUMENTS` on each rank, and give what they print."""
    command = [str(mpiexec()), "-launcher", "fork", "-hosts", "127.0.0.1", "-n", str(count), sys.executable, *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "NUMBA_NUM_THREADS": "1", "UCX_TLS": "self,sm"} | variables
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as launcher:
        try:
            output, errors = launcher.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            launcher.send_signal(signal.SIGTERM)  # which it passes on to the ranks
            raise AssertionError(f"no end after {timeout} s\n" + "\n".join(launcher.communicate())) from None
    assert launcher.returncode == 0, output + errors
    return output
