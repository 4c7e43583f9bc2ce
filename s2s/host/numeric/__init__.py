"""Compiles plain Python loops over numbers, where Numba can be made to mean what Python means.

The function is translated with a guard wherever the two could part: an integer that grows large, a `math` error, an
index out of range. It has no effect but on its arrays, and runs on copies of those, so if anything at all is raised the
call is simply recorded instead, and then does exactly what Python does.
"""
