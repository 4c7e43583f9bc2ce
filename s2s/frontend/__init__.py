"""From a Python function and the types of its arguments to IR.

`functions` lowers a function and its callees. The modules imported here register the syntax that they lower.
"""

from s2s.frontend import (  # noqa: F401
    allocation,
    calls,
    classes,
    containers,
    expressions,
    loops,
    outline,
    records,
    statements,
    stencils,
    streams,
    ufuncs,
    views,
)
