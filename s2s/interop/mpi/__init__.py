"""Differentiates host code that calls mpi4py.

There is one rule: the adjoint of a message is a message the other way (`messages`). An active message says that it is,
so the receiver always agrees with the sender. A collective on active data is built from such messages, and one on
constant data is left to MPI. The reverse sweep retraces messages that did arrive, so it cannot deadlock.
"""
