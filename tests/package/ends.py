"""Runs tests in a new environment, with the oldest or the newest versions that pyproject.toml allows.

python -m tests.package.ends oldest|newest PYTHON [arguments for pytest]

Without arguments it runs the quick tests, and all those of SciPy, JAX and MPI. PyTorch is left out for its size.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
QUICK = ("-m", "not slow")
INTEGRATIONS = ("-m", "slow", *(f"tests/interop/test_{name}.py" for name in ("scipy", "jax", "mpi")))
REPORT = "import sys, importlib.metadata as m; print(sys.version.split()[0], {n: m.version(n) for n in sys.argv[1:]})"


def main(end, python, *arguments):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    floors = dict(
        re.match(r"(.*?)>=([\d.]+)", r).groups() for r in project["dependencies"] + extras["jax"] + extras["mpi"]
    )
    pins = [f"{name}=={version}" for name, version in floors.items() if end == "oldest"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, "-m", "venv", folder], check=True)
        python = Path(folder, "Scripts" if sys.platform == "win32" else "bin", "python")
        install = "-m pip install --quiet --no-compile --editable .[test,jax]".split()
        subprocess.run([python, *install, *pins], cwd=ROOT, check=True)
        subprocess.run([python, "-c", REPORT, *floors], check=True)
        runs = [arguments] if arguments else [QUICK, INTEGRATIONS]
        return max(subprocess.run([python, "-m", "pytest", *each], cwd=ROOT).returncode for each in runs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 and sys.argv[1] in ("oldest", "newest") else __doc__)
