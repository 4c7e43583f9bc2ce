"""Random draws whose parameters are active."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.host import arrays
from s2s.host.calls import no_rule, opaque, run
from s2s.host.level import Level
from s2s.host.rules.kinds import constant
from s2s.host.table import Args, Kwargs, handles


def _draws(name: str) -> list[Any]:
    return [getattr(owner, name) for owner in (np.random.Generator, np.random.RandomState, np.random)]


def _located(name: str, location: str, spread: str) -> None:
    """A draw is its location plus its spread times a draw that depends on neither."""

    def draw(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        generator, args = (args[0], args[1:]) if not hasattr(function, "__self__") else (function.__self__, args)
        names = [part for part in (location, spread) if part]
        given = dict(zip([*names, "size"], args, strict=False)) | kwargs
        low, width = (arrays.as_array(level, given.get(k, default)) for k, default in ((location, 0.0), (spread, 1.0)))
        width = level.hooks.binary("Sub", width, low) if name == "uniform" else width
        if name != "uniform" and np.any(width < 0):
            raise ValueError("scale < 0")
        size = given.get("size", np.broadcast_shapes(np.shape(low), np.shape(width)) or None)
        return level.hooks.binary("Add", low, level.hooks.binary("Mult", width, getattr(generator, name)(size=size)))

    handles(*_draws(name))(draw)


for _name in ("normal", "laplace", "logistic", "gumbel"):
    _located(_name, "loc", "scale")
_located("uniform", "low", "high")
_located("exponential", "", "scale")


def _lognormal(generator: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(generator.normal(mean, sigma, size))


def _gamma(generator: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    size = np.broadcast_shapes(np.shape(shape), np.shape(scale)) or None if size is None else size
    return generator.standard_gamma(shape, size) * np.asarray(scale)


def _derived(name: str, rule: Any) -> None:
    def draw(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        return run(level, rule, (function.__self__, *args) if hasattr(function, "__self__") else args, kwargs)

    handles(*_draws(name))(draw)


_derived("lognormal", _lognormal)
_derived("gamma", _gamma)
constant(*(draw for name in ("poisson", "binomial", "multinomial", "geometric") for draw in _draws(name)))


def _reordering(name: str) -> None:
    """The same draw on the positions of the items tells where each goes."""

    def draw(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        generator, args = (args[0], args[1:]) if not hasattr(function, "__self__") else (function.__self__, args)
        if not args or isinstance(args[0], list) and name == "shuffle":
            return getattr(generator, name)(*args, **kwargs) if args else opaque(level, function, args, kwargs)
        if "axis" in kwargs or len(args) > (4 if name == "choice" else 1):
            raise no_rule(level, function, "whose rule does not cover `axis`")
        if isinstance(args[0], (int, np.integer)):
            return getattr(generator, name)(*args, **kwargs)
        items = arrays.as_array(level, args[0])
        order = getattr(generator, name.replace("shuffle", "permutation"))(len(items), *args[1:], **kwargs)
        result = level.call(arrays.getitem(level, items, order).copy)
        return arrays.setitem(level, items, ..., result) if name == "shuffle" else result

    handles(*_draws(name))(draw)


for _name in ("shuffle", "permutation", "choice"):
    _reordering(_name)
