"""NumPy's array functions as plain loops, and linear algebra as primitives. Each module adds its own to the table."""

from s2s.rules.arrays import (  # noqa: F401
    draws,
    eigenvalues,
    factorisations,
    joining,
    least_squares,
    matrices,
    norms,
    ordering,
    pointwise,
    polynomials,
    products,
    ranges,
    reductions,
    scans,
    selection,
    signals,
    singular,
    statistics,
    systems,
)
from s2s.rules.arrays.refusals import REFUSED
from s2s.rules.arrays.registry import IMPLEMENTATIONS, PRIMITIVES, Implementation

__all__ = ["IMPLEMENTATIONS", "PRIMITIVES", "REFUSED", "Implementation"]
