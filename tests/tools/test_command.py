import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import types

import s2s
from cli.notation import BadType, parse_types

MODEL = """
    @njit
    def loss(x, rate, steps=2):
        total = 0.0
        for i in range(x.size):
            total += math.sin(x[i]) * rate * steps
        return total

    def inputs():
        return np.arange(3.0), 0.5
"""
TYPES = "--types", "float64[::1], float64"


def test_every_source_of_types_gives_the_same_adjoint(command, save, tmp_path):
    save("model.py", MODEL)
    np.savez(tmp_path / "named.npz", rate=0.5, x=np.arange(3.0).astype(">f8"))
    np.savez_compressed(tmp_path / "ordered.npz", np.arange(3.0), 0.5, 2)
    wanted = command("show", "model.py:loss", *TYPES).stdout
    assert "math.cos(x[i])" in wanted
    for way in ("model.py:inputs", "model:inputs", "named.npz", "ordered.npz"):
        assert command("show", "model:loss", "--inputs", way).stdout == wanted
    save("model.py", MODEL.replace("@njit", '@njit("f8(f8[::1], f8, i8)")'))
    assert command("show", "model.py:loss").stdout == wanted
    save("model.py", MODEL.replace("(x, rate,", '(x: "float64[::1]", rate: float,'))
    assert command("show", "model.py:loss").stdout == wanted


def test_wrt_takes_positions_and_names(command, save):
    save("model.py", MODEL)
    texts = {
        command("show", "model.py:loss", *TYPES, *way).stdout
        for way in (["--wrt", "0,1"], ["--wrt", "x", "--wrt", "rate"])
    }
    assert len(texts) == 1 and "(d_x, d_rate)" in texts.pop()


def test_forward_mode_and_the_tuned_form(command, save):
    save("model.py", MODEL)
    assert "def jvp_loss(x, rate, steps, d_x)" in command("show", "model.py:loss", *TYPES, "--mode", "forward").stdout
    assert "error_model" in command("show", "model.py:loss", *TYPES, "--tuned").stdout


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("float64[:], f4[:, ::1], i8", [types.float64[:], types.float32[:, ::1], types.int64]),
        ("float64(numba.float64[::1, :], bool)", [types.float64[::1, :], types.boolean]),
        ("void(UniTuple(float, 2))", [types.UniTuple(types.float64, 2)]),
        ("(f8, i4), none", [types.Tuple([types.float64, types.int32]), types.none]),
        ("Array(f8, 1, 'C', readonly=True)", [types.Array(types.float64, 1, "C", readonly=True)]),
    ],
)
def test_notation(text, wanted):
    assert parse_types(text, {}) == wanted


@pytest.mark.parametrize("text", ["", "f8[3]", "f8[::1, ::1]", "f8[:][:]", "f8 + 1", "(" * 999, "UniTuple(f8, -1)"])
def test_bad_notation(text):
    with pytest.raises(BadType):
        parse_types(text, {})


def test_types_are_never_evaluated(command, save, tmp_path):
    save("model.py", MODEL)
    assert command("show", "model.py:loss", "--types", "open('made', 'w'), float64").exit_code == 2
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["show", "modle.py:loss"], 2, "modle.py does not exist. Did you mean model.py?"),
        (["show", "absent.pkg:loss"], 2, "no module `absent`"),
        (["show", "model.py"], 2, "names no function"),
        (["show", "model.py:los"], 2, "no function `los`. Did you mean loss?"),
        (["show", "model.py:np"], 2, "not a function"),
        (["show", "syntax.py:f"], 1, "syntax.py:4: SyntaxError"),
        (["show", "raises.py:f"], 1, "raises.py:4: KeyError: 'mesh'"),
        (["show", "raises:f"], 1, "raises.py:4: KeyError: 'mesh'"),
        (["show", "exits.py:f"], 1, "SystemExit"),
        (["show", "model.py:loss"], 2, "Give --types or --inputs"),
        (["show", "model.py:loss", "--types", "flaot64[:], f8"], 2, "Did you mean float64"),
        (["show", "model.py:loss", "--types", "f8[:"], 2, "no list of types"),
        (["show", "model.py:loss", "--types", "f8[:]"], 2, "takes 3 arguments"),
        (["show", "model.py:loss", "--types", "f8, f8"], 1, "model.py:7"),
        (["show", "model.py:loss", *TYPES, "--wrt", "rat"], 2, "Did you mean rate?"),
        (["show", "model.py:loss", *TYPES, "--wrt", "3"], 2, "counted from 0"),
        (["show", "model.py:loss", *TYPES, "--wrt", "steps"], 1, "holds no floats"),
        (["show", "model.py:loss", "--inputs", "absent.npz"], 2, "No such file"),
        (["show", "model.py:loss", "--inputs", "text.npz"], 2, "not an .npz archive"),
        (["show", "model.py:loss", "--inputs", "pickled.npz"], 2, "Object arrays"),
        (["show", "model.py:loss", "--inputs", "short.npz"], 2, "missing a required argument: 'rate'"),
        (["gen", "model.py:inputs"], 1, "is not compiled"),
        (["gen", "model.py:loss", *TYPES, "-o", "absent/out.py"], 1, "its folder does not exist"),
        (["gen", "model.py:loss", *TYPES, "-o", "model.py/out.py"], 1, "cannot write"),
        (["gen", "model.py:loss", *TYPES, "-o", "."], 1, "it is a folder"),
        (["gen", "model.py:loss", *TYPES, "--check"], 2, "-o"),
        (["show", "model.py:inputs", "--memory", "1MB"], 2, "--memory is for functions with @njit"),
        (["check", "model.py:loss"], 2, "needs values"),
        (["cache", "purge"], 2, "purge"),
    ],
)
def test_a_fault_gives_a_short_message(command, save, tmp_path, words, status, message):
    for name, text in {
        "model": MODEL,
        "syntax": "def f(:",
        "raises": "{}['mesh']",
        "exits": "raise SystemExit(0)",
    }.items():
        save(f"{name}.py", text)
    save("text.npz", "1, 2")
    np.savez(tmp_path / "pickled.npz", x=np.array([{}]), rate=1.0)
    np.savez(tmp_path / "short.npz", x=np.ones(2))
    done = command(*words)
    assert (done.exit_code, done.stdout) == (status, "")
    assert message in done.stderr and len(done.stderr.splitlines()) <= 6
    assert "Traceback" not in done.stderr and str(Path(s2s.__file__).parent) not in done.stderr


PLAIN = (
    "from numba import njit\n# café\n@njit\ndef coût(été):\n    if été > 0:\n        été = été * été\n    return été\n"
)
SAVED = {
    "crlf": ("m.py", PLAIN.replace("\n", "\r\n").encode()),
    "cr": ("m.py", PLAIN.replace("\n", "\r").encode()),
    "bom": ("m.py", PLAIN.encode("utf-8-sig")),
    "tabs": ("m.py", PLAIN.replace("    ", "\t").encode()),
    "latin-1": (
        "m.py",
        PLAIN.replace("café", "coding: latin-1")
        .replace("from numba import njit\n#", "#")
        .replace("1\n", "1\nfrom numba import njit\n")
        .encode("latin-1"),
    ),
    "form feed": ("m.py", PLAIN.replace("# café", "\f# a\u2028b").encode()),
    "no final newline": ("m.py", PLAIN.rstrip().encode()),
    "spaces": ("my models/my model-2.v1.py", PLAIN.encode()),
    "a name in use": ("json.py", PLAIN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.slow
def test_source_as_people_save_it(command, tmp_path, way):
    outputs = []
    for name, content in (("plain.py", PLAIN.encode()), SAVED[way]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        done = [command(verb, f"{name}:coût", "--types", "f8") for verb in ("show", "gen", "explain")]
        assert [each.exit_code for each in done] == [0, 0, 0]
        outputs.append([re.sub(r"# source.*|.*\.py:3", "", each.stdout) for each in done])
    assert outputs[0] == outputs[1] and "d_été" in outputs[0][0]


@pytest.mark.parametrize("marked", [True, False])
def test_relative_imports(command, save, marked):
    for name in ["lib/__init__.py", "lib/core/__init__.py"] * marked:
        save(f"src dir/{name}", "")
    save("src dir/lib/shapes.py", "@njit\ndef cube(x):\n    return x**3\n")
    save("src dir/lib/core/model.py", "from ..shapes import cube\n@njit\ndef f(x):\n    return cube(x)\n")
    done = command("gen", "src dir/lib/core/model.py:f", "--types", "f8")
    assert "# source: lib/core/model.py:f\n" in done.stdout and "3.0 * x ** 2" in done.stdout


def test_what_a_module_prints_stays_out_of_the_output(command, save):
    save("model.py", MODEL + "\n    print('loading')")
    done = command("show", "model.py:loss", *TYPES)
    assert "loading" in done.stderr and "loading" not in done.stdout


def test_check_goes_through_every_target(command, save):
    save("model.py", MODEL + "\n    import s2s\n    def wrong(x, rate):\n        return x @ s2s.stop_gradient(x)\n")
    assert command("check", "model.py:loss", "--inputs", "model.py:inputs").exit_code == 0
    done = command("check", "model.py:wrong", "model.py:loss", "--inputs", "model.py:inputs")
    assert done.exit_code == 1 and "worst entry is x[2]" in done.stderr and "ok: the gradient of `loss`" in done.stdout


@pytest.mark.parametrize("decorator", ["", "@njit\n"])
def test_inputs_reach_a_parameter_that_takes_no_position(command, save, tmp_path, decorator):
    save("model.py", f"{decorator}def f(x, *, floor=-1.0):\n    return np.sum(np.log(x * floor))\n")
    np.savez(tmp_path / "data.npz", x=np.ones(2), floor=2.0)
    done = command("check", "model.py:f", "--inputs", "data.npz")
    assert done.exit_code == 0, done.output


def test_cache_info_and_clear(command, save, tmp_path, monkeypatch):
    monkeypatch.setenv("S2S_CACHE_DIR", str(tmp_path / "cache"))
    s2s.backends.cache_folder.write("0" * 32, bytes(968))
    assert "1 file, 1 kB" in command("cache").stdout
    assert "Removed 1 file" in command("cache", "clear").stdout
    assert "0 files" in command("cache", "info").stdout


def test_help_has_examples_and_loads_nothing_heavy(command, python):
    for words in ([], ["gen"], ["show"], ["explain"], ["check"], ["cache"]):
        assert "Examples:" in command(*words, "--help").stdout
    script = "import sys, cli.main; cli.main.main(['gen', '-h'], standalone_mode=False); print(*sys.modules)"
    assert not {"numpy", "numba", "rich", "s2s"} & set(python("-c", script).splitlines()[-1].split())


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_and_progress(monkeypatch, no_color):
    from cli import terminal

    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "_PATIENCE", 0)
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        seen = b""
        with terminal.progress("Working on [/x]"):
            while b"Working on [/x]" not in seen:
                seen += screen.read(4096)
        terminal.code("def f(x):\n    return x\n")
        terminal.rows([("source", "1 ", "y = '[bold]'"), ("saved", "  ", "done")])
        while b"done" not in seen:
            seen += screen.read(4096)
    assert b"[bold]" in seen
    assert (b"\x1b" not in seen) if no_color else re.search(rb"\x1b\[[\d;]+mdef", seen)
