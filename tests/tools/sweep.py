"""Takes whole programs through the tools: `python -m tests.tools.sweep [--explain] [--check] [--gen] FILE...`.

Each file defines `loss` and `inputs(rng)`, and may define `ARGNUMS`. A standalone module must pass ruff and give the
gradient that `s2s.grad` gives. With S2S_DISABLE_JIT=1 the derivatives run as Python.
"""

import importlib.util
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from unittest import mock

import numba
import numpy as np

import s2s
from cli.targets import find
from s2s.api.derivation import types_for
from s2s.host.trees import leaves
from s2s.numba_internals import is_jitted
from s2s.settings import jit_disabled
from s2s.tools.stored.module import Request, generate


def standalone(loss, inputs, argnums):
    text = generate([Request("loss", "case", loss, [types_for(loss, inputs(), {})], argnums)], standalone=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "made.py")
        path.write_text(text, encoding="utf-8")
        lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--output-format", "concise", path]
        linted = subprocess.run(lint, capture_output=True, text=True)
        spec = importlib.util.spec_from_file_location("made", path)
        module = sys.modules["made"] = importlib.util.module_from_spec(spec)
        with mock.patch.object(numba.config, "DISABLE_JIT", jit_disabled()):
            spec.loader.exec_module(module)
        with np.errstate(all="ignore"):
            found = module.grad_loss(*inputs())
    for ours, theirs in zip(leaves((found,)), leaves(s2s.grad(loss, argnums)(*inputs())), strict=True):
        if theirs is not None:
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-6 * np.max(np.abs(theirs), initial=0))
    assert linted.returncode == 0, linted.stdout
    return f"{len(text.splitlines())} lines"


TOOLS = {
    "--explain": lambda loss, inputs, argnums: f"{s2s.explain(loss, *inputs(), argnums=argnums).saved_bytes} bytes",
    "--check": lambda loss, inputs, argnums: " ".join(
        repr(s2s.check_grad(loss, *inputs(), argnums=argnums)).split("\n")[1:]
    ),
    "--gen": standalone,
}


def main(words):
    failures = 0
    for file in (word for word in words if word not in TOOLS):
        case = find(f"{file}:loss").module
        for name in (name for name in TOOLS if name in words and (name == "--check" or is_jitted(case.loss))):
            try:
                said = TOOLS[name](
                    case.loss, lambda c=case: c.inputs(np.random.default_rng(0)), getattr(case, "ARGNUMS", (0,))
                )
            except s2s.Error as error:
                said = f"REFUSED {error}"
            except Exception:
                failures, said = failures + 1, f"FAILED {traceback.format_exc(-3)}"
            print(Path(file).stem, name, said, flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:])))
