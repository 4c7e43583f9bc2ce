"""A syntax tree for a function that has no source, as one made by `exec` or typed into the plain REPL has none.

Numba reads the bytecode, whatever the version of Python, into blocks of simple statements. `blocks` turns each back
into Python, and `structure` puts them in branches and loops.
"""

from s2s.frontend.recovery.structure import Unrecoverable, recovered

__all__ = ["Unrecoverable", "recovered"]
