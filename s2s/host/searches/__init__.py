"""Refuses a derivative that lacks the motion of a point which a search has picked by comparisons.

for _ in range(50):                 The compared values close in on each other, and `lo` moves with `a` though no
    mid = (lo + hi) / 2             arithmetic says so.
    lo, hi = (lo, mid) if f(mid, a) > 0 else (mid, hi)
return a * lo

`comparisons` watches such a loop, and knows it by its source (`brackets`) or by the `paths` of its variables. `points`
follows those to the result.
"""
