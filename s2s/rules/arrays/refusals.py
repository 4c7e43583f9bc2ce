"""The functions of NumPy that Numba compiles and that active data may not reach, each with its cause and remedy."""

from __future__ import annotations

from typing import Any

import numpy as np

_REJECTION = (
    "accepts or rejects what it draws, so a draw is no smooth function of its parameters",
    "Draw with constant parameters, or give the draw a derivative with `s2s.defvjp`.",
)
_SAMPLERS = "beta chisquare dirichlet f noncentral_chisquare standard_gamma standard_t vonmises wald".split()

REFUSED: dict[Any, tuple[str, str]] = {
    **{getattr(np.random, name): _REJECTION for name in _SAMPLERS},
    np.frombuffer: ("reads floats as bytes", "Use a slice, `.reshape` or `.view` of the array."),
    np.polynomial.Polynomial: (
        "keeps its coefficients in an object that has no shadow",
        "Pass the coefficients as an array, and evaluate them with `polyval`.",
    ),
}
