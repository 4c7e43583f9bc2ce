"""What a module from `s2s gen` puts between its callers and its compiled functions.

People commit such modules, so the names in `__all__` and their parameters are a stored format: they may gain optional
parameters, and otherwise never change. See docs/generated-modules.md.
"""

from s2s.runtime.stored.gradients import Gradient, pullback
from s2s.runtime.stored.grids import launched
from s2s.runtime.stored.launches import Launches, Stage
from s2s.runtime.stored.sweeps import Sweeps, reverse
from s2s.runtime.stored.tangents import Tangent, push_forward
from s2s.runtime.stored.versions import Versions

__all__ = [
    "Gradient",
    "Launches",
    "Stage",
    "Sweeps",
    "Tangent",
    "Versions",
    "launched",
    "pullback",
    "push_forward",
    "require_format",
    "reverse",
]

FORMAT = 1


def require_format(version: int) -> None:
    if version > FORMAT:
        raise ImportError(f"this module has format {version}, and s2s reads up to {FORMAT}. Upgrade s2s-ad.")
