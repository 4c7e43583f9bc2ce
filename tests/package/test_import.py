"""`import s2s` loads nothing until a name is used."""

import subprocess
import sys
from pathlib import Path

import pytest

import s2s


def run(script):
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(s2s.__file__).parents[1], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_the_import_is_light():
    run("import sys, s2s; assert not {'numba', 'numpy', 's2s.api'} & {*sys.modules}; assert 'grad' in dir(s2s)")


def test_every_public_name_exists_and_no_other():
    assert all(getattr(s2s, name) is not None for name in s2s.__all__)
    with pytest.raises(AttributeError, match="gard"):
        s2s.gard  # noqa: B018


@pytest.mark.slow
def test_the_first_use_may_be_in_compiled_code_and_imports_no_extra():
    run(
        "import sys, numba, s2s; assert numba.njit(lambda x: s2s.stop_gradient(x) * x)(3.0) == 9.0;"
        "assert not {'torch', 'jax', 'mpi4py'} & {*sys.modules}"
    )
