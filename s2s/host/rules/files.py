"""An objective may write active data to a log or a checkpoint, as long as it then reads nothing from outside."""

from __future__ import annotations

import builtins
import io
import json
import os
import pickle
import subprocess
from typing import Any

import numpy as np

from s2s.errors import Error
from s2s.host.calls import opaque
from s2s.host.level import Level
from s2s.host.operators import shown
from s2s.host.origin import name_of
from s2s.host.table import Args, Kwargs, handles, named


@handles(*named(np, "save savez savez_compressed savetxt"), np.ndarray.tofile, json.dump, json.dumps, pickle.dump)
def _write(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    level.exported = name_of(function)
    result = level.lower(function, *args, **kwargs)
    return shown(level, result, args) if type(result) is str else result


@handles(
    *named(np, "load loadtxt genfromtxt fromfile fromstring frombuffer"), *named(subprocess, "run call check_call"),
    subprocess.check_output, subprocess.Popen, os.system, os.popen, json.load, json.loads, pickle.load, pickle.loads,
    builtins.open, io.StringIO.getvalue, io.StringIO.seek, io.BytesIO.getvalue, io.BytesIO.seek, always=True,
)  # fmt: skip
def _read(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    mode = (args[1] if len(args) > 1 else kwargs.get("mode", "r")) if function is builtins.open else "r"
    if level.exported and ("r" in mode or "+" in mode):
        raise level.refuse(
            Error(
                f"`{name_of(function)}` may read back the active data that `{level.exported}` has written",
                "s2s cannot follow it there. Give the function that does both a rule with s2s.defvjp, or write "
                "s2s.stop_gradient(x).",
            )
        )
    return opaque(level, function, args, kwargs)
