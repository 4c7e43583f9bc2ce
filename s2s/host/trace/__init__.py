"""Checkpoints for Python's time loops.

The user's Python runs once. Under a ceiling the recorder also keeps a trace of the operations on arrays, and may drop
their steps from the tape. The reverse sweep makes those again by running the trace from a snapshot, on copies. So no
print, draw, branch or append is repeated, and no loop needs to be recognised.
"""
