"""The rest of `scipy.special`: orthogonal polynomials, distributions, and functions that give several results."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from s2s.host.arithmetic import scale, scale_back
from s2s.host.arrays import PARTIALS
from s2s.host.rules.kinds import Term, Unsupported, composite, primitive
from s2s.host.rules.special import NONE, beta_density, gamma_density, rule
from s2s.host.rules.ufuncs import COMPOSITES
from s2s.host.table import named


def _lower(n: Any) -> Any:
    """One degree less. The term that holds it is multiplied by zero where there is none."""
    return np.maximum(n - 1, 0).astype(int) if np.all(n == np.floor(n)) else n - 1


def _jacobi(n: Any, a: Any, b: Any, x: Any) -> Any:
    return (n != 0) * (n + a + b + 1) / 2 * special.eval_jacobi(_lower(n), a + 1, b + 1, x)


def _student_density(df: Any, t: Any) -> Any:
    return np.exp(-special.betaln(df / 2, 0.5) - (df + 1) / 2 * np.log1p(t * t / df)) / np.sqrt(df)


def _box_cox(log: Any, y: Any, power: Any) -> Any:
    near = np.abs(power * log) < 1e-3
    series = log**2 * (1 / 2 + power * log * (1 / 3 + power * log * (1 / 8 + power * log / 30)))
    return np.where(near, series, (log * (power * y + 1) - y) / np.where(near, 1, power))


rule("eval_jacobi", NONE, NONE, NONE, lambda m, y, n, a, b, x: _jacobi(n, a, b, x))
rule("eval_legendre", NONE, lambda m, y, n, x: _jacobi(n, 0, 0, x))
rule("eval_chebyt", NONE, lambda m, y, n, x: n * m.eval_chebyu(_lower(n), x))
rule("eval_chebyu", NONE, lambda m, y, n, x: 2 * (n != 0) * m.eval_gegenbauer(_lower(n), 2, x))
rule("eval_gegenbauer", NONE, NONE, lambda m, y, n, a, x: 2 * a * (n != 0) * m.eval_gegenbauer(_lower(n), a + 1, x))
rule("eval_hermite", NONE, lambda m, y, n, x: 2 * n * m.eval_hermite(_lower(n), x))
rule("eval_hermitenorm", NONE, lambda m, y, n, x: n * m.eval_hermitenorm(_lower(n), x))
rule("eval_laguerre", NONE, lambda m, y, n, x: -1.0 * (n != 0) * m.eval_genlaguerre(_lower(n), 1, x))
rule("eval_genlaguerre", NONE, NONE, lambda m, y, n, a, x: -1.0 * (n != 0) * m.eval_genlaguerre(_lower(n), a + 1, x))
rule("lpmv", NONE, NONE, lambda m, y, k, n, x: ((n - k + 1) * m.lpmv(k, n + 1, x) - (n + 1) * x * y) / (x * x - 1))

rule("stdtr", NONE, lambda m, y, df, t: _student_density(df, t))
rule("stdtrit", NONE, lambda m, y, df, p: 1 / _student_density(df, y))
rule("chdtr", NONE, lambda m, y, df, x: gamma_density(df / 2, x / 2) / 2)
rule("chdtrc", NONE, lambda m, y, df, x: -gamma_density(df / 2, x / 2) / 2)
rule("pdtr", NONE, lambda m, y, k, mean: -gamma_density(np.floor(k) + 1, mean))
rule("pdtrc", NONE, lambda m, y, k, mean: gamma_density(np.floor(k) + 1, mean))
rule("betaincc", NONE, NONE, lambda m, y, a, b, x: -beta_density(a, b, x))
rule("boxcox", lambda m, y, x, k: x ** (k - 1), lambda m, y, x, k: _box_cox(np.log(x), y, k))
rule("boxcox1p", lambda m, y, x, k: (1 + x) ** (k - 1), lambda m, y, x, k: _box_cox(np.log1p(x), y, k))
rule("expn", NONE, lambda m, y, n, x: -np.where(n == 0, y + y / x, m.expn(_lower(n), x)))
rule("ellipkinc", lambda m, y, angle, k: (1 - k * np.sin(angle) ** 2) ** -0.5, NONE)
rule("ellipeinc", lambda m, y, angle, k: (1 - k * np.sin(angle) ** 2) ** 0.5, NONE)
rule("kve", NONE, lambda m, y, v, x: y - (m.kve(v - 1, x) + m.kve(v + 1, x)) / 2)
PARTIALS.update({f: (lambda m, y, z, *_: np.exp(-y) / (1 + y), None, None) for f in named(_ufuncs, "_lambertw")})
COMPOSITES.update(
    {f: lambda k, n, p: special.binom(n, k) * p**k * (1 - p) ** (n - k) for f in named(_ufuncs, "_binom_pmf")}
)


def _along(operand: Any, slope: Callable[..., Any], *saved: Any, result: int | None = None) -> Term:
    def push(d: Any, *values: Any) -> Any:
        return scale(d, slope(*values))

    def pull(g: Any, *values: Any) -> Any:
        return scale_back(g, slope(*values))

    return Term(operand, push, pull, saved, result)


@primitive(special.ive, operands="v x")
def _ive(y: Any, v: Any, x: Any, /) -> list[Term]:
    if np.iscomplexobj(x):
        raise Unsupported("complex numbers")
    return [_along(x, lambda v, x, y: (special.ive(v - 1, x) + special.ive(v + 1, x)) / 2 - np.sign(x) * y, v, x, y)]


def _several(function: Any, *slopes: Callable[..., Any]) -> None:
    """Each slope takes the argument and the results."""

    @primitive(function, operands="x")
    def terms(y: Any, x: Any, /) -> list[Term]:
        return [_along(x, slope, x, *y, result=k) for k, slope in enumerate(slopes)]


_several(special.sici, lambda x, *y: np.sinc(x / math.pi), lambda x, *y: np.cos(x) / x)
_several(special.fresnel, lambda x, *y: np.sin(math.pi / 2 * x * x), lambda x, *y: np.cos(math.pi / 2 * x * x))
_several(special.airy, lambda x, *y: y[1], lambda x, *y: x * y[0], lambda x, *y: y[3], lambda x, *y: x * y[2])


def _spherical(function: Any, before: int, after: int) -> None:
    """The derivative is a weighted mean of the neighbouring orders, which has no pole at zero."""

    def slope(n: Any, z: Any) -> Any:
        return (before * n * function(_lower(n), z) + after * (n + 1) * function(n + 1, z)) / (2 * n + 1)

    def value(n: Any, z: Any) -> Any:
        return function(n, z)

    @primitive(value, operands="n z")
    def terms(y: Any, n: Any, z: Any) -> list[Term]:
        return [_along(z, slope, n, z)]

    @composite(function, operands="n z")
    def either(n: Any, z: Any, derivative: bool = False) -> Any:
        return slope(n, z) if derivative else value(n, z)


for _name, _signs in {"jn": (1, -1), "yn": (1, -1), "in": (1, 1), "kn": (-1, -1)}.items():
    _spherical(getattr(special, f"spherical_{_name}"), *_signs)


@primitive(*named(special, "sph_harm_y"), operands="n m theta phi")
def _harmonic(y: Any, n: Any, m: Any, theta: Any, phi: Any) -> list[Term]:
    if np.iscomplexobj(theta) or np.iscomplexobj(phi):
        raise Unsupported("complex angles")

    def by_theta(n: Any, m: Any, theta: Any, phi: Any) -> Any:
        def neighbour(step: int) -> Any:
            weight = np.sqrt(np.maximum((n - step * m) * (n + step * m + 1), 0))
            return weight * np.exp(-1j * step * phi) * special.sph_harm_y(n, m + step, theta, phi)

        return (neighbour(1) - neighbour(-1)) / 2

    if np.any(np.sin(theta) < -1e-15):
        raise Unsupported("a polar angle outside [0, pi]")
    return [_along(theta, by_theta, n, m, theta, phi), _along(phi, lambda m, y: 1j * m * y, m, y)]
