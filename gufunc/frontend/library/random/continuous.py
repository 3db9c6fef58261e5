"""The distributions of floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.random.bits import next_fraction, positive_fraction
from gufunc.frontend.library.random.methods import draws, float_type, form, method, not_negative, positive_form, refuse
from gufunc.frontend.library.random.ziggurat import draw_exponential, draw_normal


@method
def random(rng: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return draws(next_fraction, rng, size, float_type(dtype), out=out)


@method
def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = np.float64(high) - np.float64(low)
    refuse(~np.isfinite(width), "high - low range exceeds valid bounds", OverflowError)
    return draws(draw_uniform, rng, size, np.float64(low), not_negative(width, "high - low < 0"))


def draw_uniform(rng: Any, low: Any, width: Any) -> Any:
    return low + width * next_fraction(rng)


@method
def standard_normal(rng: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return draws(draw_normal, rng, size, float_type(dtype), out=out)


@method
def normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return draws(_normal, rng, size, np.float64(loc), not_negative(scale, "scale < 0"))


def _normal(rng: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * draw_normal(rng)


@method
def lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return draws(_lognormal, rng, size, np.float64(mean), not_negative(sigma, "sigma < 0"))


def _lognormal(rng: Any, mean: Any, sigma: Any) -> Any:
    return np.exp(_normal(rng, mean, sigma))


@method
def standard_exponential(rng: Any, size: Any = None, dtype: Any = np.float64, *, out: Any = None) -> Any:
    return draws(draw_exponential, rng, size, float_type(dtype), out=out)


@method
def exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return draws(_exponential, rng, size, not_negative(scale, "scale < 0"))


def _exponential(rng: Any, scale: Any) -> Any:
    return scale * draw_exponential(rng)


@method
def standard_gamma(rng: Any, shape: Any, size: Any = None) -> Any:
    return gamma(rng, shape, 1.0, size)


@method
def gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return draws(_gamma, rng, size, not_negative(form(shape), "shape < 0"), not_negative(scale, "scale < 0"))


def _gamma(rng: Any, shape: Any, scale: Any) -> Any:
    return scale * draw_gamma(rng, shape)


def draw_gamma(rng: Any, shape: Any) -> Any:
    if shape == 0:
        return np.float64(0)
    if shape == 1:
        return draw_exponential(rng)
    return _gamma_below_one(rng, shape) if shape < 1 else _gamma_above_one(rng, shape)


def _gamma_below_one(rng: Any, shape: Any) -> Any:
    """Rejects from a power law that has an exponential tail."""
    while True:
        u = next_fraction(rng)
        limit, base = draw_exponential(rng), u
        if u > 1 - shape:
            excess = -np.log((1 - u) / shape)
            limit, base = limit + excess, 1 - shape + shape * excess
        x = np.power(base, 1 / shape)
        if x <= limit:
            return x


def _gamma_above_one(rng: Any, shape: Any) -> Any:
    """Marsaglia and Tsang's cube of a normal. A shape of NaN comes here, and the squeeze lets it out."""
    centre = shape - 1 / 3
    spread = 1 / np.sqrt(9 * centre)
    while True:
        z = draw_normal(rng)
        root = 1 + spread * z
        if root <= 0:
            continue
        cube, u = root * root * root, next_fraction(rng)
        if u < 1 - 0.0331 * (z * z) * (z * z) or np.log(u) < 0.5 * z * z + centre * (1 - cube + np.log(cube)):
            return centre * cube


@method
def beta(rng: Any, a: Any, b: Any, size: Any = None) -> Any:
    return draws(draw_beta, rng, size, positive_form(a, "a <= 0"), positive_form(b, "b <= 0"))


def draw_beta(rng: Any, a: Any, b: Any) -> Any:
    if a <= 1 and b <= 1:
        return _beta_up_to_one(rng, a, b)
    x = draw_gamma(rng, a)
    return x / (x + draw_gamma(rng, b))


def _beta_up_to_one(rng: Any, a: Any, b: Any) -> Any:
    """Jöhnk's method, in logarithms where its powers underflow."""
    if a < 3e-103 and b < 3e-103:  # anything but 0 and 1 is then rarer than the smallest float
        return np.float64((a + b) * next_fraction(rng) < a)
    while True:
        u, v = next_fraction(rng), next_fraction(rng)
        x, y = np.power(u, 1 / a), np.power(v, 1 / b)
        if x + y <= 1 and u + v > 0:
            if x > 0 and y > 0:
                return x / (x + y)
            lead = np.log(u) / a - np.log(v) / b
            return np.exp(min(lead, 0.0) - np.log1p(np.exp(-abs(lead))))


@method
def chisquare(rng: Any, df: Any, size: Any = None) -> Any:
    return draws(draw_chisquare, rng, size, positive_form(df, "df <= 0"))


def draw_chisquare(rng: Any, df: Any) -> Any:
    return 2 * draw_gamma(rng, df / 2)


@method
def f(rng: Any, dfnum: Any, dfden: Any, size: Any = None) -> Any:
    return draws(_f, rng, size, positive_form(dfnum, "dfnum <= 0"), positive_form(dfden, "dfden <= 0"))


def _f(rng: Any, dfnum: Any, dfden: Any) -> Any:
    return draw_chisquare(rng, dfnum) * dfden / (draw_chisquare(rng, dfden) * dfnum)


@method
def standard_t(rng: Any, df: Any, size: Any = None) -> Any:
    return draws(_student, rng, size, positive_form(df, "df <= 0"))


def _student(rng: Any, df: Any) -> Any:
    return np.sqrt(df / 2) * draw_normal(rng) / np.sqrt(draw_gamma(rng, df / 2))


@method
def standard_cauchy(rng: Any, size: Any = None) -> Any:
    return draws(lambda rng: draw_normal(rng) / draw_normal(rng), rng, size)


@method
def pareto(rng: Any, a: Any, size: Any = None) -> Any:
    return draws(lambda rng, a: np.expm1(draw_exponential(rng) / a), rng, size, positive_form(a, "a <= 0"))


@method
def power(rng: Any, a: Any, size: Any = None) -> Any:
    return draws(_power, rng, size, positive_form(a, "a <= 0"))


def _power(rng: Any, a: Any) -> Any:
    return np.power(-np.expm1(-draw_exponential(rng)), 1 / a)


@method
def weibull(rng: Any, a: Any, size: Any = None) -> Any:
    return draws(_weibull, rng, size, not_negative(form(a), "a < 0"))


def _weibull(rng: Any, a: Any) -> Any:
    return np.float64(0) if a == 0 else np.power(draw_exponential(rng), 1 / a)


@method
def rayleigh(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return draws(_rayleigh, rng, size, not_negative(scale, "scale < 0"))


def _rayleigh(rng: Any, scale: Any) -> Any:
    return scale * np.sqrt(2 * draw_exponential(rng))


@method
def laplace(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return draws(_laplace, rng, size, np.float64(loc), not_negative(scale, "scale < 0"))


def _laplace(rng: Any, loc: Any, scale: Any) -> Any:
    u = positive_fraction(rng)
    return loc + scale * np.log(u + u) if u < 0.5 else loc - scale * np.log(2 - u - u)


@method
def logistic(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return draws(_logistic, rng, size, np.float64(loc), not_negative(scale, "scale < 0"))


def _logistic(rng: Any, loc: Any, scale: Any) -> Any:
    u = positive_fraction(rng)
    return loc + scale * np.log(u / (1 - u))


@method
def gumbel(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return draws(_gumbel, rng, size, np.float64(loc), not_negative(scale, "scale < 0"))


def _gumbel(rng: Any, loc: Any, scale: Any) -> Any:
    return loc - scale * np.log(-np.log(1 - positive_fraction(rng)))


@method
def triangular(rng: Any, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    left, mode, right = form(left), form(mode), form(right)
    refuse(left > mode, "left > mode")
    refuse(mode > right, "mode > right")
    refuse(left == right, "left == right")
    return draws(_triangular, rng, size, left, mode, right)


def _triangular(rng: Any, left: Any, mode: Any, right: Any) -> Any:
    u, base = next_fraction(rng), right - left
    if u <= (mode - left) / base:
        return left + np.sqrt(u * ((mode - left) * base))
    return right - np.sqrt((1 - u) * ((right - mode) * base))


@method
def wald(rng: Any, mean: Any, scale: Any, size: Any = None) -> Any:
    return draws(_wald, rng, size, positive_form(mean, "mean <= 0"), positive_form(scale, "scale <= 0"))


def _wald(rng: Any, mean: Any, scale: Any) -> Any:
    """Michael, Schucany and Haas's choice between the two roots of a quadratic."""
    z = draw_normal(rng)
    smaller = mean * (1 - 2 / (1 + np.sqrt(1 + 4 * scale / (mean * z * z))))
    return smaller if next_fraction(rng) <= mean / (mean + smaller) else mean * mean / smaller


@method
def vonmises(rng: Any, mu: Any, kappa: Any, size: Any = None) -> Any:
    return draws(_von_mises, rng, size, np.float64(mu), not_negative(form(kappa), "kappa < 0"))


def _von_mises(rng: Any, mu: Any, kappa: Any) -> Any:
    """Uniform or normal where `kappa` is extreme."""
    if np.isnan(kappa):
        return kappa
    if kappa < 1e-8:
        return np.pi * (2 * next_fraction(rng) - 1)
    if kappa > 1e6:
        angle = mu + np.sqrt(1 / kappa) * draw_normal(rng)
        return angle + 2 * np.pi if angle < -np.pi else angle - 2 * np.pi if angle > np.pi else angle
    turn = np.arccos(_von_mises_cosine(rng, kappa))
    angle = mu - turn if next_fraction(rng) < 0.5 else mu + turn
    wrapped = np.fmod(abs(angle) + np.pi, 2 * np.pi) - np.pi
    return -wrapped if angle < 0 else wrapped


def _von_mises_cosine(rng: Any, kappa: Any) -> Any:
    """Best and Fisher's rejection from a wrapped Cauchy distribution."""
    tau = 1 + np.sqrt(1 + 4 * kappa * kappa)
    rho = (tau - np.sqrt(2 * tau)) / (2 * kappa)
    pole = 1 / kappa + kappa if kappa < 1e-5 else (1 + rho * rho) / (2 * rho)
    while True:
        z = np.cos(np.pi * next_fraction(rng))
        cosine = (1 + pole * z) / (pole + z)
        gap, v = kappa * (pole - cosine), next_fraction(rng)
        if gap * (2 - gap) >= v or np.log(gap / v) + 1 - gap >= 0:
            return cosine
