"""The cache under faults. Whatever happens to it, the gradient is right."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import llvmlite
import numba
import numpy as np
import pytest

import s2s
from s2s.backends import cache, cache_folder
from tests.support.cache import afresh

pytestmark = pytest.mark.usefixtures("folder")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
KEY = "0" * 32
CUBE = "@njit\ndef f(x):\n    return x * x * x\n"


def test_any_damage_is_a_miss(folder):
    cache_folder.write(KEY, b"machine code")
    cache_folder.write("1" * 32, b"other code")
    path = folder / f"{KEY}.bin"
    good = path.read_bytes()
    flipped = [good[:k] + bytes([good[k] ^ 1]) + good[k + 1 :] for k in range(len(good))]
    for damaged in (
        *(good[:k] for k in range(len(good))),
        *flipped,
        good + b"\0",
        (folder / f"{'1' * 32}.bin").read_bytes(),
    ):
        path.write_bytes(damaged)
        assert cache_folder.read(KEY) is None


def test_an_entry_that_is_whole_but_useless_is_a_miss(model, folder):
    f = model(CUBE).f
    afresh(f, 2.0)
    (entry,) = folder.glob("*.bin")
    cache_folder.write(entry.stem, b"no pickle")
    assert [afresh(f, 2.0), afresh(f, 2.0)] == [(12.0, True), (12.0, False)]
    entry.unlink()
    entry.mkdir()
    assert afresh(f, 2.0) == (12.0, True)
    cache_folder.clear()


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_takes_nothing(model, folder, monkeypatch, number):
    def refuse(*args, **kwargs):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(*((os, "replace") if number == errno.ENOSPC else (Path, "mkdir")), refuse)
    assert afresh(model(CUBE).f, 2.0) == (12.0, True)
    assert not folder.exists() or not list(folder.iterdir())


@posix
def test_a_home_that_cannot_be_written(model, tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    for name in ("S2S_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert afresh(model(CUBE).f, 2.0) == (12.0, True)


@posix
def test_an_entry_that_others_can_write_or_own_is_not_loaded(folder, monkeypatch):
    cache_folder.write(KEY, b"code")
    (folder / f"{KEY}.bin").chmod(0o666)
    assert cache_folder.read(KEY) is None
    cache_folder.write(KEY, b"code")
    assert cache_folder.read(KEY) == b"code"
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert cache_folder.read(KEY) is None


def test_an_upgrade_compiles_again(model, monkeypatch, tmp_path, request):
    f = model(CUBE).f
    afresh(f, 2.0)
    request.addfinalizer(cache._software.cache_clear)
    (tmp_path / "runtime").mkdir()
    upgrades = [(module, "__version__", "99.0") for module in (numba, llvmlite, np)]
    upgrades += [(package, "__path__", [str(tmp_path / "runtime")]) for package in (s2s.runtime, s2s.numba_internals)]
    for upgrade in upgrades:
        with monkeypatch.context() as patch:
            patch.setattr(*upgrade)
            cache._software.cache_clear()
            assert afresh(f, 2.0) == (12.0, True)
    cache._software.cache_clear()
    assert afresh(f, 2.0) == (12.0, False)


EDITED = """
    import s2s
    from numba.extending import overload
    SCALE, TABLE = {}, np.array([{}, 0.0])

    @njit
    def callee(x):
        return {} * x

    @njit
    def ruled(x):
        return x

    s2s.defvjp(ruled, lambda x: (x, None), lambda saved, d: ({} * d,))

    def extended(x): ...

    @overload(extended)
    def _(x):
        return lambda x: {} * x

    @njit
    def f(x):
        return SCALE * TABLE[0] * callee(ruled(extended(x)))
"""


@pytest.mark.slow
def test_an_edit_is_never_served_stale(model):
    assert afresh(model(EDITED.format(*[2.0] * 5)).f, 2.0) == (32.0, True)
    for k in range(5):
        assert afresh(model(EDITED.format(*(3.0 if j == k else 2.0 for j in range(5)))).f, 2.0)[0] == 48.0


RUN = """
import os, resource, signal, sys
import s2s, s2s.backends.cache_folder, cube
fault = sys.argv[1]
if fault == "kill":
    replace = os.replace
    def killed(temporary, path):
        if str(path).endswith(".bin"):
            os.truncate(temporary, 100)
            os.kill(os.getpid(), signal.SIGKILL)
        replace(temporary, path)
    os.replace = killed
if fault == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
if fault == "race":
    for _ in range(3):
        os.fork()
    s2s.backends.cache_folder.MOST_FILES = 3
    for k in range(50):
        s2s.backends.cache_folder.write(f"{k % 5:032}", bytes(50_000))
        assert s2s.backends.cache_folder.read(f"{k % 3:032}") in (None, bytes(50_000))
os.write(1, f"{s2s.grad(cube.f)(2.0)} ".encode())
"""


@posix
@pytest.mark.slow
@pytest.mark.parametrize(("fault", "status", "count"), [("kill", -9, 0), ("full", 0, 1), ("race", 0, 8)])
def test_a_fault_in_another_process(model, folder, tmp_path, fault, status, count):
    f = model(CUBE, "cube").f
    env = {**os.environ, "PYTHONPATH": str(Path(s2s.__file__).parents[1]), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", RUN, fault], cwd=tmp_path, env=env, capture_output=True, timeout=600)
    assert (done.returncode, done.stdout, done.stderr) == (status, b"12.0 " * count, b"")
    assert len(list(folder.glob("*.tmp"))) == (fault == "kill")
    assert afresh(f, 2.0)[0] == 12.0 and afresh(f, 2.0) == (12.0, False)
    cache_folder.clear()
    assert not list(folder.iterdir())
