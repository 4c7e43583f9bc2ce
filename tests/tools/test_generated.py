import ast
import importlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import s2s
from s2s.tools.stored.embedding import KEPT

MODEL = """
    from collections import namedtuple
    Params = namedtuple("Params", "w count rate")
    SCALE = 3.0
    TABLE = np.arange(5000.0)

    @njit
    def term(x):
        return SCALE * x * x

    @njit
    def loss(x, rate=2.0):
        total = 0.0
        for i in range(x.size):
            total += term(x[i]) * rate
        return total

    @njit(parallel=True)
    def square(x):
        for i in prange(x.size):
            x[i] *= x[i]

    @njit
    def into(out, x, a):
        for i in range(x.size):
            out[i] = a * x[i] * x[i]
        return out[0] + x[0]

    @njit
    def curve(x, a):
        return np.exp(a * x), x.size

    @njit
    def fit(p):
        return p.w[0] * p.rate * TABLE[p.count]
"""
LOSS = "gen", "model.py:loss", "--types", "float64[:], float64"
X = np.array([1.0, 2.0, 3.0])


@pytest.fixture
def made(command, save, stored, tmp_path):
    save("model.py", MODEL)

    def make(*words, jit=False):
        done = command("gen", *words, "-o", "out.py")
        assert done.exit_code == 0, done.stderr
        return stored(tmp_path / "out.py", jit)

    return make


@pytest.mark.parametrize("alone", [(), ("--standalone",)])
def test_gradient_value_and_pullback(made, alone):
    module = made(*LOSS[1:], "--wrt", "x,rate", *alone)
    value, (d_x, d_rate) = module.value_and_grad_loss(X)
    assert (value, d_x.tolist(), d_rate) == (84.0, [12.0, 24.0, 36.0], 42.0)
    assert module.grad_loss(X[::2], rate=1.0)[0].tolist() == [6.0, 18.0]
    x = X.copy()
    pull = module.vjp_loss(x)[1]
    x[:] = 0
    assert pull(0.5)[0].tolist() == [6.0, 12.0, 18.0] and pull(2)[1] == 84.0


@pytest.mark.parametrize(("alone", "error"), [((), s2s.Error), (("--standalone",), TypeError)])
def test_other_types_and_aliasing_raise(made, alone, error):
    module = made("model.py:loss", "model.py:into", "--types", "f8[::1]", "--types", "f8[:], f8[:], f8", *alone)
    for args in (
        (X.astype("f4"),),
        (X[::2],),
        (X[:, None],),
        (X, 1),
        (X.tolist(),),
        (np.ma.array(X),),
        (X.astype(">f8"),),
    ):
        with pytest.raises(error, match="was generated for"):
            module.grad_loss(*args)
    x = X.copy()
    with pytest.raises(error, match="shares memory"):
        module.grad_into(x[1:], x[:-1], 1.0)
    assert x.tolist() == X.tolist()


def test_each_list_of_types_gives_a_version(made):
    module = made("model.py:loss", "--types", "f8[:]", "--types", "f4[:], f4", "--wrt", "rate")
    assert type(module.grad_loss(X)) is not np.float32
    assert repr(module.grad_loss(X.astype("f4"), np.float32(1))) == "np.float32(42.0)"


def test_sweeps(made):
    module = made("model.py:square", "model.py:curve", "--types", "f8[:]", "--types", "f8[:], f8")
    x, d_x = X.copy(), np.ones(6)[::2]
    saved = module.square_forward(x)
    assert x.tolist() == [1.0, 4.0, 9.0]
    for wanted in ([2.0, 4.0, 6.0], [4.0, 16.0, 36.0]):
        module.square_reverse(d_x, saved)
        assert d_x.tolist() == wanted
    for shadow, problem in ((np.ones(2), "shape"), (x, "shares memory")):
        with pytest.raises(s2s.Error, match=problem):
            module.square_reverse(shadow, saved)
    ((y, count), saved), d_x = module.curve_forward(X, 0.5), np.zeros(3)
    assert module.curve_reverse(d_x, (np.ones(3), None), saved) == pytest.approx(X @ y)
    assert d_x == pytest.approx(0.5 * np.exp(0.5 * X)) and count == 3


def test_forward_mode(made):
    module = made("model.py:loss", "model.py:square", "--types", "f8[:]", "--mode", "forward")
    assert module.jvp_loss((X, 2.0), (np.array([1.0, 0.0, 1.0]),)) == (84.0, 48.0)
    x, d_x = X.copy(), np.ones(3)
    module.square_tangent(x, d_x)
    assert (x.tolist(), d_x.tolist()) == ([1.0, 4.0, 9.0], [2.0, 4.0, 6.0])
    with pytest.raises(s2s.Error, match="shape"):
        module.jvp_loss((X, 2.0), (np.ones(2),))


def test_a_standalone_module_holds_its_constants_and_classes(made, model, tmp_path):
    module = made("model.py:fit", "--types", "Params(f8[:], i8, rate=f8)", "--standalone")
    assert "model import" not in (tmp_path / "out.py").read_text()
    params = model(MODEL).Params(X, 4999, 2.0)
    gradient = module.grad_fit(params)
    assert type(gradient) is type(params) and (gradient.w[0], gradient.count, gradient.rate) == (9998.0, None, 4999.0)


def test_check_finds_a_stale_file(command, save, tmp_path):
    save("model.py", MODEL)
    out, check = tmp_path / "out.py", (*LOSS, "-o", "out.py", "--check")
    assert command(*check).exit_code == 1 and not out.exists()
    command(*LOSS, "-o", "out.py")
    text = out.read_bytes()
    for saved in (text.rstrip(), text.replace(b"\n", b" \n") + b"\n", text.replace(b"\n", b"\r\n")):
        out.write_bytes(saved)
        assert command(*check).exit_code == 0
    for edit in (("SCALE = 3.0", "SCALE = 4.0"), ("SCALE * x * x", "SCALE * x + x")):
        save("model.py", MODEL.replace(*edit))
        done = command(*check)
        assert done.exit_code == 1 and "stale" in done.stderr
    assert out.read_bytes() == text.replace(b"\n", b"\r\n")


def test_only_generated_files_are_overwritten(command, save, tmp_path):
    source = save("model.py", MODEL).read_text()
    done = command(*LOSS, "-o", "model.py")
    assert done.exit_code == 1 and "left alone" in done.stderr and (tmp_path / "model.py").read_text() == source
    (tmp_path / "empty.py").touch()
    assert command(*LOSS, "-o", "empty.py").exit_code == 0 and "def grad_" in (tmp_path / "empty.py").read_text()


def test_a_failed_write_leaves_the_old_file(command, save, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    save("model.py", MODEL)
    command(*LOSS, "-o", "out.py")
    before = (tmp_path / "out.py").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    done = command(*LOSS, "--wrt", "rate", "-o", "out.py")
    assert done.exit_code == 1 and "No space left" in done.stderr
    assert (tmp_path / "out.py").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.py", "out.py"]


@pytest.mark.skipif(os.name != "posix", reason="needs such file names")
def test_hostile_text_stays_text(command, save, stored, tmp_path):
    name = 'a\'"""\nraise SystemExit #.py'
    save(
        name,
        '''
        @njit
        def f(gradient, value="""\\n'raise"""):
            """</script> \\"\\"\\" {name}\\n"""
            if gradient < 0:
                raise ValueError("a\\n\\"b\\" captured('x')")
            return gradient * gradient  # \x1b[31m """ \\
    ''',
    )
    assert command("gen", f"{name}:f", "--types", "f8", "-o", "out.py").exit_code == 0
    module = stored(tmp_path / "out.py")
    assert module.vjp_f(3.0)[1](1.0) == (6.0,)
    with pytest.raises(ValueError, match='a\n"b" captured'):
        module.grad_f(-1.0)
    for verb in ("show", "explain"):
        done = command(verb, f"{name}:f", "--types", "f8")
        assert done.exit_code == 0 and "\x1b" not in done.stdout and "\nraise" not in done.stdout


@pytest.mark.slow
def test_output_is_the_same_anywhere_and_passes_ruff(command, save, python, tmp_path):
    save("model.py", MODEL)
    words = "gen", "model.py:square", "model.py:curve", "--types", "f8[:]", "--types", "f8[:], f8"
    for alone, out in (((), "plain.py"), (("--standalone",), "alone.py")):
        command(*words, *alone, "-o", out)
        assert str(tmp_path) not in (tmp_path / out).read_text()
        python("-m", "ruff", "check", "--isolated", out)
        python("-m", "ruff", "check", "--isolated", "--select", "B,E,F,I,UP,W", out)
    shutil.move(tmp_path / "model.py", save("else where/model.py", ""))
    moved = [word.replace("model.py", "else where/model.py") for word in words]
    python("-m", "cli", *moved, "--standalone", "-o", "alone.py", "--check", PYTHONHASHSEED="7")


def test_a_module_imports_only_what_is_kept(command, save):
    save("model.py", MODEL)
    tree = ast.parse(command("gen", "model.py:square", "--types", "f8[:]").stdout)
    ours = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module.startswith("s2s")]
    assert ours and all(alias.name in KEPT[node.module] for node in ours for alias in node.names)
    documented = (Path(__file__).parents[2] / "docs" / "generated-modules.md").read_text()
    for home, names in KEPT.items():
        assert all(hasattr(importlib.import_module(home), name) and f"`{name}`" in documented for name in names)


def test_a_later_format_is_refused(made, stored, tmp_path):
    made(*LOSS[1:])
    out = tmp_path / "out.py"
    out.write_text(out.read_text().replace("require_format(1)", "require_format(99)"))
    with pytest.raises(ImportError, match="Upgrade"):
        stored(out)


@pytest.mark.slow
def test_a_standalone_module_runs_without_s2s(command, python):
    source = Path(__file__).with_name("format_1") / "model.py"
    assert (
        command("gen", f"{source}:loss", "--types", "f8[::1], i8[::1], f8", "--standalone", "-o", "out.py").exit_code
        == 0
    )
    script = (
        "import sys; sys.modules['s2s'] = None; import numpy as np, out\n"
        "x = np.array([0.8, 3.0]); k = np.arange(2000) % 2\n"
        "f = lambda x: out.value_and_grad_loss(x, k, 0.5)\n"
        "print(f(x)[1].sum() / ((f(x + 1e-6)[0] - f(x - 1e-6)[0]) / 2e-6))"
    )
    assert float(python("-c", script)) == pytest.approx(1)
