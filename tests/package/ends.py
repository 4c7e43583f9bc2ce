"""Runs the quick tests in a new environment, with the oldest or the newest versions that pyproject.toml allows.

python -m tests.package.ends oldest|newest PYTHON [arguments for pytest]
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def main(end, python, *arguments):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ranges = project["dependencies"] + project["optional-dependencies"]["mpi"]
    pins = {"oldest": [re.sub(r">=([\d.]+).*", r"==\1", each) for each in ranges], "newest": []}[end]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, "-m", "venv", folder], check=True)
        python = Path(folder, "Scripts" if sys.platform == "win32" else "bin", "python")
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "--editable", ".[test]", *pins], cwd=ROOT, check=True
        )
        return subprocess.run([python, "-m", "pytest", *(arguments or ("-m", "not slow"))], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 and sys.argv[1] in ("oldest", "newest") else __doc__)
