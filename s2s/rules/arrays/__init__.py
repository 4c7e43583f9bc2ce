"""NumPy's array functions as plain loops. Each module adds its own to the table."""

from s2s.rules.arrays import draws, pointwise, reductions
from s2s.rules.arrays.registry import IMPLEMENTATIONS, Implementation

__all__ = ["IMPLEMENTATIONS", "Implementation", "draws", "pointwise", "reductions"]
