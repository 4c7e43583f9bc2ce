import os
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

import s2s
from s2s.backends import cache_folder, loader
from tests.support.cache import afresh

pytestmark = pytest.mark.usefixtures("folder")
CUBE = "@njit\ndef f(x):\n    return {} * x * x * x\n"


def test_second_use_compiles_nothing_and_other_source_does(model):
    f = model(CUBE.format(2.0)).f
    assert afresh(f, 2.0) == (24.0, True)
    assert afresh(f, 2.0) == (24.0, False)
    assert afresh(model(CUBE.format(3.0)).f, 2.0) == (36.0, True)


def test_numba_s_own_overloads_do_not_keep_a_loop_out(model):
    import numba.experimental.jitclass.overloads  # noqa: F401  it adds to those of `len`

    f = model("@njit\ndef f(x, n):\n    for _ in range(1, n, 2):\n        x = x * x\n    return x\n").f
    assert "len(" in s2s.source(f, 2.0, 5, tuned=True)
    assert [afresh(f, 2.0, 5) for _ in range(2)] == [(32.0, True), (32.0, False)]


def test_damaged_entries_are_replaced(model, folder):
    f = model(CUBE.format(2.0)).f
    afresh(f, 2.0)
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:-9] + b"damaged!!")
    assert afresh(f, 2.0) == (24.0, True)
    assert afresh(f, 2.0) == (24.0, False)
    assert "def value_and_grad_f" in next(folder.glob("*.py")).read_text()


def test_a_folder_that_cannot_be_made_fails_no_call(model, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("S2S_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert afresh(model(CUBE.format(2.0)).f, 2.0) == (24.0, True)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_used(folder):
    cache_folder.write("0" * 32, b"code")
    assert cache_folder.read("0" * 32) == b"code"
    assert all(path.stat().st_mode & 0o077 == 0 for path in (folder, *folder.iterdir()))
    folder.chmod(0o777)
    assert cache_folder.read("0" * 32) is None


def test_the_least_recently_used_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache_folder, "MOST_BYTES", 3500)
    (cache_folder.private_folder() / "notes.py").write_text("mine")
    for k in range(3):
        cache_folder.write(str(k) * 32, bytes(1000))
        os.utime(folder / f"{str(k) * 32}.bin", (k, k))
    cache_folder.read("0" * 32)
    cache_folder.write("3" * 32, bytes(1000))
    assert sorted(path.name[0] for path, _ in cache_folder.files()) == ["0", "2", "3"]
    cache_folder.clear()
    assert [path.name for path in folder.iterdir()] == ["notes.py"]


def test_the_number_of_files_is_bounded(monkeypatch):
    monkeypatch.setattr(cache_folder, "MOST_FILES", 4)
    for k in range(10):
        cache_folder.write(str(k) * 32, b"code")
    assert 0 < len(cache_folder.files()) <= 4


def test_data_that_the_text_does_not_show_is_not_cached(model, folder):
    f = model("TABLE = np.arange(5000.0)\n@njit\ndef f(x, k):\n    return x * TABLE[k]\n").f
    assert afresh(f, 1.0, 7) == (7.0, True)
    assert not list(folder.glob("*.bin"))


def test_a_class_that_cannot_be_imported_is_not_cached(model, folder):
    f = model("@njit\ndef f(x, p):\n    return x * p.a\n").f
    assert afresh(f, 1.0, namedtuple("Local", "a b")(2.0, 3.0)) == (2.0, True)
    assert afresh(f, 1.0, namedtuple("Local", "b a")(2.0, 3.0)) == (3.0, True)
    assert not list(folder.glob("*.bin"))


@pytest.mark.slow
def test_another_process_gets_threads_tapes_and_its_own_classes(model, tmp_path):
    module = model("""
        from collections import namedtuple
        P = namedtuple("P", "x rate")
        class Negative(Exception):
            pass
        @njit(parallel=True)
        def f(p):
            if p.rate < 0:
                raise Negative("rate")
            total = 0.0
            for i in prange(p.x.size):
                y = p.x[i]
                while y > 1:
                    y = y * p.rate
                total += y
            return total
    """)
    script = f"""
import numpy as np, s2s, {module.__name__} as m
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    g = s2s.grad(m.f)(m.P(np.array([3.0, 0.5]), 0.5))
assert type(g) is m.P and g.x.tolist() == [0.25, 1.0] and g.rate == 3.0
try:
    s2s.grad(m.f)(m.P(np.ones(2), -1.0))
except m.Negative:
    print(any("value_and_grad" in e.data["dispatcher"].__name__ for _, e in recorder.buffer))
"""
    env = {**os.environ, "PYTHONPATH": str(Path(s2s.__file__).parents[1])}
    runs = [subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env, text=True) for _ in "12"]
    assert runs == ["True\n", "False\n"]


def test_a_traceback_points_into_a_file_on_disk(model, interpreted):
    loader._LOADED.clear()
    with pytest.raises(IndexError) as caught:
        s2s.grad(model("@njit\ndef f(x):\n    return x[5] * x[0]\n").f)(np.ones(2))
    frame = caught.traceback[-1]
    assert "x[5]" in Path(frame.path).read_text().splitlines()[frame.lineno]
