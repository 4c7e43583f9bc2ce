"""From a Python function and the types of its arguments to IR.

`functions` lowers a function and its callees. The modules imported here register the syntax that they lower.
"""

from s2s.frontend import allocation, calls, expressions, loops, statements, views

__all__ = ["allocation", "calls", "expressions", "loops", "statements", "views"]
