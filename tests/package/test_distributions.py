"""A wheel, an sdist and a git URL each install all of s2s, and it works away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
JOB = """
import numpy as np
from numba import njit
import s2s

@njit
def cubes(x):
    return np.sum(x**3)

if __name__ == "__main__":
    print(s2s.__file__, s2s.grad(cubes)(np.arange(3.0)))
"""

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    pytest.importorskip("build")
    clone = tmp_path_factory.mktemp("clone")
    for name in ("s2s", "cli"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    for command in (["init"], ["add", "."], ["-c", "user.name=s2s", "-c", "user.email=s2s@localhost", "commit", "-m."]):
        run("git", *command, cwd=clone)
    run(sys.executable, "-m", "build", "--no-isolation", cwd=clone)
    return clone


@pytest.mark.parametrize("kind", ["whl", "tar.gz", "git"])
def test_installed(kind, clone, tmp_path):
    source, site = f"git+{clone.as_uri()}" if kind == "git" else next(clone.glob(f"dist/*.{kind}")), tmp_path / "site"
    options = "--no-deps --no-build-isolation --no-index --no-compile --no-cache-dir".split()
    run(sys.executable, "-m", "pip", "install", *options, "--target", site, source)
    assert files(site / "s2s") == files(ROOT / "s2s") >= {Path("py.typed")}
    assert files(site / "s2s_cli") == files(ROOT / "cli")
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "s2s", "s2s_ad", "s2s_cli"}
    (tmp_path / "job.py").write_text(JOB)
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = run(sys.executable, "job.py", cwd=tmp_path, env=environment)
    assert printed == f"{site / 's2s' / '__init__.py'} [ 0.  3. 12.]\n"
    assert "explain" in run(site / "bin" / "s2s", "--help", cwd=tmp_path, env=environment)
