"""The distances and rotations of `scipy.spatial`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial import distance, transform

from s2s.host.rules.kinds import Unsupported, composite
from s2s.host.table import named

_POWERS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}


def _between(u: Any, v: Any, metric: Any, p: Any) -> Any:
    if metric == "cosine":
        return 1 - np.sum(u * v, -1) / np.sqrt(np.sum(u * u, -1) * np.sum(v * v, -1))
    if metric == "sqeuclidean":
        return np.sum((u - v) ** 2, -1)
    if metric != "minkowski" and metric not in _POWERS:
        raise Unsupported(f"the metric {metric!r}")
    return np.linalg.norm(u - v, _POWERS.get(metric, p), -1)


@composite(distance.cdist, operands="XA XB")
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, p: Any = 2) -> Any:
    if XA.ndim != 2 or XB.ndim != 2 or XA.shape[1] != XB.shape[1]:
        raise ValueError("XA and XB must be matrices with the same number of columns")
    return _between(XA.astype(float)[:, None], XB.astype(float), metric, p)


@composite(distance.pdist, operands="X")
def _pdist(X: Any, metric: Any = "euclidean", *, p: Any = 2) -> Any:
    if X.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    first, second = np.triu_indices(len(X), 1)
    return _between(X.astype(float)[first], X.astype(float)[second], metric, p)


@composite(distance.squareform, operands="X")
def _squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    if X.ndim == 2:
        if checks:
            distance.is_valid_dm(X, throw=True, name="X")
        return X[np.triu_indices(len(X), 1)]
    numbers = distance.squareform(np.arange(1.0, X.size + 1).reshape(X.shape), force)
    return np.append(np.zeros(1, X.dtype), X)[numbers.astype(np.intp)]


def _in_python(compiled: Any, portable: Any) -> None:
    @composite(compiled)
    def call(*args: Any, **kwargs: Any) -> Any:
        return portable(*args, **kwargs)


# SciPy has each routine of a rotation twice: compiled, and in Python for other kinds of array.
_ROUTINES = "from_quat from_rotvec from_euler from_matrix as_quat as_matrix as_rotvec compose_quat inv apply magnitude"
for _name in _ROUTINES.split():
    _pair = [f for module in named(transform, "_rotation_cy _rotation_xp") for f in named(module, _name)]
    if len(_pair) == 2:
        _in_python(*_pair)
