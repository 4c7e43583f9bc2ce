"""The commands and their options. Nothing here imports Numba, so that `--help` answers at once."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from . import terminal
from .failures import reported

_FILE = click.Path(path_type=Path, readable=False)
_targets = click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
_types = click.option("--types", multiple=True, metavar="TYPES", help="Argument types, in Numba's notation.")
_inputs = click.option(
    "--inputs", multiple=True, metavar="SOURCE", help="A function that returns the arguments, or an .npz file."
)
_wrt = click.option(
    "--wrt", multiple=True, metavar="ARGS", help="The arguments to differentiate in, by position or name: 0,rate."
)
_mode = click.option(
    "--mode", type=click.Choice(["reverse", "forward"]), default="reverse", help="Adjoints (default), or tangents."
)
_memory = click.option("--memory", metavar="SIZE", help="A ceiling on saved values, such as 200MB.")
_gpu = click.option("--gpu", is_flag=True, help="For a portable kernel: the GPU, and not CPU threads.")
_launch = click.option(
    "--launch",
    multiple=True,
    metavar="SIZES",
    help='For a kernel: "blocks, threads", or for a portable one its ndrange.',
)


def _run(name: str, **options: Any) -> None:
    with reported():
        with terminal.progress("Loading Numba"):
            from . import commands
        getattr(commands, name)(**options)


def _command(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return main.command()(function)

    return register


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="s2s-ad", message="s2s %(version)s")
def main() -> None:
    """Automatic differentiation for Numba.

    A TARGET is path/to/model.py:loss or package.module:loss. Types come from --types, from --inputs, or else from the
    function's signatures or annotations.

    \b
    Examples:
      s2s gen model.py:loss --types "float64[:], float64[:, :], int64" --wrt 0 -o model_grad.py
      s2s show model.py:loss --inputs model.py:inputs
      s2s explain model.py:loss --inputs data.npz --html loss.html
      s2s check model.py:loss --inputs model.py:inputs

    The exit status is 0, or 1 for a failed check or a refusal, or 2 for bad usage.
    """


@_command(_targets, _types, _inputs, _wrt, _mode, _launch, _gpu, _memory)
@click.option("-o", "--output", type=_FILE, metavar="FILE", help="Where to write. The default is standard output.")
@click.option("--standalone", is_flag=True, help="Need only NumPy and Numba, and not s2s.")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if FILE is stale.")
def gen(**options: Any) -> None:
    """Generate a module of derivatives, to commit.

    Repeat --types for several versions of one target. With several targets, give --types, --inputs and --wrt once for
    all, or once for each.

    \b
    Examples:
      s2s gen model.py:loss --types "float64[::1], int64" -o model_grad.py
      s2s gen model.py:loss --types "float64[::1], int64" -o model_grad.py --check
      s2s gen lib.core:energy lib.core:step --standalone -o lib/_derivatives.py
    """
    _run("gen", **options)


@_command(_targets, _types, _inputs, _wrt, _mode, _launch, _gpu, _memory)
@click.option("--tuned", is_flag=True, help="The form after scheduling, which is what runs.")
def show(**options: Any) -> None:
    """Print a derivative as Python.

    \b
    Examples:
      s2s show model.py:loss --inputs model.py:inputs
      s2s show model.py:loss --types "float64[:], float64" --wrt x,rate --mode forward
    """
    _run("show", **options)


@_command(_targets, _types, _inputs, _wrt, _launch, _gpu, _memory)
@click.option(
    "--html", type=_FILE, is_flag=False, flag_value="", metavar="[FILE]", help="Write a page, by default NAME.html."
)
@click.option("-o", "--output", type=_FILE, metavar="FILE", help="The same as --html FILE.")
def explain(**options: Any) -> None:
    """Say what is active, saved and recomputed, line by line.

    With --inputs it also counts the bytes that are saved.

    \b
    Examples:
      s2s explain model.py:loss --inputs model.py:inputs
      s2s explain model.py:loss --inputs model.py:inputs --html loss.html
      s2s explain model.py:loss --inputs model.py:inputs --memory 200MB
    """
    _run("explain", **options)


@_command(_targets, _inputs, _wrt, _launch, _memory)
@click.option("--rtol", type=click.FloatRange(0, 1), metavar="R", help="The default suits the precision of the inputs.")
def check(**options: Any) -> None:
    """Compare a gradient with finite differences.

    \b
    Examples:
      s2s check model.py:loss --inputs model.py:inputs
      s2s check model.py:loss --inputs data.npz --wrt x,rate
      s2s check kernels.py:square --inputs data.npz --launch "4, 128"
    """
    _run("check", **options)


@_command(click.argument("action", type=click.Choice(["info", "clear"]), default="info"))
def cache(**options: Any) -> None:
    """Describe or empty the cache of compiled derivatives.

    S2S_CACHE_DIR chooses its folder.

    \b
    Examples:
      s2s cache
      s2s cache clear
    """
    _run("cache", **options)
