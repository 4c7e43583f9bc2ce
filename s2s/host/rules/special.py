"""The common functions of `scipy.special`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from s2s.host import namespace
from s2s.host.arrays import PARTIALS
from s2s.host.rules.kinds import Unsupported, composite, constant
from s2s.host.rules.ufuncs import COMPOSITES

_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)
NONE: Any = NotImplemented  # the function varies with this argument, but the partial is not known


def rule(names: str, *partials: Any) -> None:
    for name in names.split():
        function = getattr(special, name, None)
        if isinstance(function, np.ufunc):
            PARTIALS[function] = partials


def _over(a: Any, b: Any) -> Any:
    """a / b, and zero where both are."""
    return a / np.where((a == 0) & (b == 0), 1, b)


def _j1_by_x(j1: Any, x: Any) -> Any:
    return np.where(x == 0, 0.5, j1 / np.where(x == 0, 1, x))


def gamma_density(a: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def _exprel(m: Any, y: Any, x: Any) -> Any:
    near = np.abs(x) < 1e-2
    series = 1 / 2 + x * (1 / 3 + x * (1 / 8 + x * (1 / 30 + x * (1 / 144 + x / 840))))
    return np.where(near, series, (np.exp(x) - y) / np.where(near, 1, x))


for _ours, _theirs in {"gammaln": math.lgamma, "erf": math.erf, "erfc": math.erfc, "exp2": np.exp2}.items():
    rule(_ours, *PARTIALS[_theirs])
for _name in ("cbrt", "log1p", "expm1"):
    rule(_name, *PARTIALS[getattr(np, _name)])

rule("gamma", lambda m, y, x: y * m.psi(x))
rule("rgamma", lambda m, y, x: np.where(y == 0, np.cos(np.pi * x) * m.gamma(1 - x), -y * m.psi(x)))
rule("loggamma", lambda m, y, x: m.psi(x))
rule("gammasgn", None)
rule("psi", lambda m, y, x: m.polygamma(1, x))
rule("betaln", lambda m, y, a, b: m.psi(a) - m.psi(a + b), lambda m, y, a, b: m.psi(b) - m.psi(a + b))
rule("beta", lambda m, y, a, b: y * (m.psi(a) - m.psi(a + b)), lambda m, y, a, b: y * (m.psi(b) - m.psi(a + b)))
rule("poch", lambda m, y, z, k: y * (m.psi(z + k) - m.psi(z)), lambda m, y, z, k: y * m.psi(z + k))
rule(
    "binom",
    lambda m, y, n, k: y * (m.psi(n + 1) - m.psi(n - k + 1)),
    lambda m, y, n, k: y * (m.psi(n - k + 1) - m.psi(k + 1)),
)
rule("gammainc", NONE, lambda m, y, a, x: gamma_density(a, x))
rule("gammaincc", NONE, lambda m, y, a, x: -gamma_density(a, x))
rule("gammaincinv", NONE, lambda m, y, a, p: 1 / gamma_density(a, y))
rule("gammainccinv", NONE, lambda m, y, a, p: -1 / gamma_density(a, y))
rule("betainc", NONE, NONE, lambda m, y, a, b, x: beta_density(a, b, x))
rule("betaincinv", NONE, NONE, lambda m, y, a, b, p: 1 / beta_density(a, b, y))

rule("erfcx", lambda m, y, x: 2 * x * y - 2 / _ROOT_PI)
rule("erfi", lambda m, y, x: 2 / _ROOT_PI * np.exp(x * x))
rule("erfinv", lambda m, y, x: _ROOT_PI / 2 * np.exp(y * y))
rule("erfcinv", lambda m, y, x: -_ROOT_PI / 2 * np.exp(y * y))
rule("dawsn", lambda m, y, x: 1 - 2 * x * y)
rule("wofz", lambda m, y, z: 2j / _ROOT_PI - 2 * z * y)
rule("ndtr", lambda m, y, x: np.exp(-x * x / 2) / _ROOT_TWO_PI)
rule("log_ndtr", lambda m, y, x: 2 / _ROOT_TWO_PI / m.erfcx(-x / math.sqrt(2)))
rule("ndtri", lambda m, y, p: _ROOT_TWO_PI * np.exp(y * y / 2))

rule("expit", lambda m, y, x: y * m.expit(-x))
rule("log_expit", lambda m, y, x: m.expit(-x))
rule("logit", lambda m, y, p: 1 / (p * (1 - p)))
rule("exp10", lambda m, y, x: math.log(10) * y)
rule("exprel", _exprel)
rule("cosm1", lambda m, y, x: -np.sin(x))
rule("xlogy", lambda m, y, a, b: np.log(b), lambda m, y, a, b: _over(a, b))
rule("xlog1py", lambda m, y, a, b: np.log1p(b), lambda m, y, a, b: _over(a, 1 + b))
rule("entr", lambda m, y, x: -np.log(x) - 1)
rule("rel_entr", lambda m, y, a, b: np.log(a / b) + 1, lambda m, y, a, b: -_over(a, b))
rule("kl_div", lambda m, y, a, b: np.log(a / b), lambda m, y, a, b: 1 - _over(a, b))
rule("huber", lambda m, y, d, r: np.maximum(np.abs(r) - d, 0), lambda m, y, d, r: np.clip(r, -d, d))
rule(
    "pseudo_huber",
    lambda m, y, d, r: 2 * y / d - r * r / np.hypot(d, r),
    lambda m, y, d, r: r * d / np.hypot(d, r),
)

rule("j0", lambda m, y, x: -m.j1(x))
rule("y0", lambda m, y, x: -m.y1(x))
rule("i0", lambda m, y, x: m.i1(x))
rule("k0", lambda m, y, x: -m.k1(x))
rule("j1", lambda m, y, x: m.j0(x) - _j1_by_x(y, x))
rule("y1", lambda m, y, x: m.y0(x) - y / x)
rule("i1", lambda m, y, x: m.i0(x) - _j1_by_x(y, x))
rule("k1", lambda m, y, x: -m.k0(x) - y / x)
rule("i0e", lambda m, y, x: m.i1e(x) - np.sign(x) * y)
rule("i1e", lambda m, y, x: m.i0e(x) - _j1_by_x(y, x) - np.sign(x) * y)
rule("k0e", lambda m, y, x: y - m.k1e(x))
rule("k1e", lambda m, y, x: y - m.k0e(x) - y / x)
rule("jv", NONE, lambda m, y, v, x: (m.jv(v - 1, x) - m.jv(v + 1, x)) / 2)
rule("yv yn", NONE, lambda m, y, v, x: (m.yv(v - 1, x) - m.yv(v + 1, x)) / 2)
rule("iv", NONE, lambda m, y, v, x: (m.iv(v - 1, x) + m.iv(v + 1, x)) / 2)
rule("kv kn", NONE, lambda m, y, v, x: -(m.kv(v - 1, x) + m.kv(v + 1, x)) / 2)
rule("hankel1", NONE, lambda m, y, v, x: (m.hankel1(v - 1, x) - m.hankel1(v + 1, x)) / 2)
rule("hankel2", NONE, lambda m, y, v, x: (m.hankel2(v - 1, x) - m.hankel2(v + 1, x)) / 2)

rule("exp1", lambda m, y, x: -np.exp(-x) / x)
rule("expi", lambda m, y, x: np.exp(x) / x)
rule("ellipk", lambda m, y, k: np.pi / 8 * m.hyp2f1(1.5, 1.5, 2, k))
rule("ellipe", lambda m, y, k: -np.pi / 8 * m.hyp2f1(0.5, 1.5, 2, k))
rule("hyp1f1", NONE, NONE, lambda m, y, a, b, x: a / b * m.hyp1f1(a + 1, b + 1, x))
rule("hyp2f1", NONE, NONE, NONE, lambda m, y, a, b, c, x: a * b / c * m.hyp2f1(a + 1, b + 1, c + 1, x))

COMPOSITES[special.voigt_profile] = lambda x, sigma, gamma: (
    special.wofz((x + 1j * gamma) / (sigma * math.sqrt(2))).real / (sigma * _ROOT_TWO_PI)
)


@composite(special.polygamma, operands="x")
def _polygamma(n: Any, x: Any) -> Any:
    return np.asarray(namespace.polygamma(n, x))


@composite(special.logsumexp, operands="a b")
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    if np.iscomplexobj(a) or np.iscomplexobj(b):
        raise Unsupported("complex numbers")
    a, weights = np.broadcast_arrays(np.atleast_1d(a), True if b is None else b)
    top = _finite_maximum(np.where(weights != 0, a, -np.inf), axis)
    terms = np.exp(a - top)
    with np.errstate(all="ignore"):
        if b is not None:
            terms = weights * np.where(np.isfinite(terms) | (weights != 0), terms, 0)
        total = np.sum(terms, axis, keepdims=keepdims)
        result = np.log(np.abs(total) if return_sign else total) + top.reshape(np.shape(total))
    return (result, np.sign(total)) if return_sign else result


def _finite_maximum(a: Any, axis: Any) -> Any:
    top = np.max(a, axis, keepdims=True)
    return np.where(np.isfinite(top), top, 0)


constant(_finite_maximum)


@composite(special.softmax, operands="x")
def _softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(x - _finite_maximum(x, axis))
    return terms / np.sum(terms, axis, keepdims=True)


@composite(special.log_softmax, operands="x")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = x - _finite_maximum(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
