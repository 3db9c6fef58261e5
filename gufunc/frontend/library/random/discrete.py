"""The distributions of counts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gufunc.frontend.library.random.bits import next_fraction
from gufunc.frontend.library.random.methods import draws, form, method, refuse
from gufunc.frontend.library.random.ziggurat import draw_exponential

_MOST = 2**63 - 1
LARGEST_RATE = _MOST - 10 * math.sqrt(_MOST)  # ten standard deviations from overflow

# The means at which NumPy turns from counting to rejection.
_POISSON_REJECTS_FROM = 10
_BINOMIAL_REJECTS_ABOVE = 30

# Stirling's series for log Γ, as fractions, from its last term to its first.
_STIRLING = (
    *((-174611, 125400), (43867, 244188), (-3617, 122400), (1, 156), (-691, 360360)),
    *((1, 1188), (-1, 1680), (1, 1260), (-1, 360), (1, 12)),
)
_HALF_LOG_TAU = 0.5 * 1.8378770664093453

# NumPy 2.5 mended a digit and two signs in the last test of its binomial. Kernels give the installed NumPy's numbers.
_LEADING_TERM, _SAMPLE_SIGN = (13860, -1) if np.lib.NumpyVersion(np.__version__) >= "2.5.0" else (13680, 1)


@method
def poisson(rng: Any, lam: Any = 1.0, size: Any = None) -> Any:
    rate = form(lam)
    refuse(~(rate >= 0), "lam < 0 or lam is NaN")
    refuse(rate > LARGEST_RATE, "lam value too large")
    return draws(draw_poisson, rng, size, rate)


def draw_poisson(rng: Any, rate: Any) -> Any:
    if rate >= _POISSON_REJECTS_FROM:
        return _poisson_by_rejection(rng, rate)
    count, product, limit = np.int64(0), np.float64(1), np.exp(-rate)
    while rate > 0:
        product *= next_fraction(rng)
        if product <= limit:
            break
        count += 1
    return count


def _poisson_by_rejection(rng: Any, rate: Any) -> Any:
    """Hörmann's transformed rejection with a squeeze, PTRS. `a` and `b` shape its hat."""
    b = 0.931 + 2.53 * np.sqrt(rate)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = next_fraction(rng) - 0.5, next_fraction(rng)
        margin = 0.5 - abs(u)
        count = np.floor((2 * a / margin + b) * u + rate + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return np.int64(count)
        if count < 0 or (margin < 0.013 and v > margin):
            continue
        height = np.log(v) + np.log(1.1239 + 1.1328 / (b - 3.4)) - np.log(a / (margin * margin) + b)
        if height <= -rate + count * np.log(rate) - _log_gamma(count + 1):
            return np.int64(count)


def _log_gamma(x: Any) -> Any:
    """Of a whole number. At large rates the test above cancels, so this must round as NumPy's does, not as `lgamma`."""
    if x < 7:
        return np.log((1.0, 1.0, 2.0, 6.0, 24.0, 120.0)[np.int64(x) - 1])
    series, step = np.float64(0), (1 / x) * (1 / x)
    for numerator, denominator in _STIRLING:
        series = series * step + numerator / denominator
    return series / x + _HALF_LOG_TAU + (x - 0.5) * np.log(x) - x


@method
def binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    trials, chance = np.int64(n), form(p)
    refuse(~((chance >= 0) & (chance <= 1)), "p < 0, p > 1 or p is NaN")
    refuse(trials < 0, "n < 0")
    return draws(draw_binomial, rng, size, trials, chance)


def draw_binomial(rng: Any, n: Any, p: Any) -> Any:
    if n == 0 or p == 0:
        return np.int64(0)
    rarer = p if p <= 0.5 else 1 - p
    if rarer * n <= _BINOMIAL_REJECTS_ABOVE:
        count = _binomial_by_inversion(rng, n, rarer)
    else:
        count = _binomial_by_rejection(rng, n, rarer)
    return count if p <= 0.5 else n - count


def _binomial_by_inversion(rng: Any, n: Any, p: Any) -> Any:
    """Starts again where rounding has let the walk go ten standard deviations past the mean."""
    q, first = 1 - p, np.exp(n * np.log1p(-p))
    most = np.int64(min(n, n * p + 10 * np.sqrt(n * p * q + 1)))
    while True:
        count, mass, u = np.int64(0), first, next_fraction(rng)
        while u > mass and count <= most:
            count += 1
            u -= mass
            mass = (n - count + 1) * p * mass / (count * q)
        if count <= most:
            return count


def _binomial_by_rejection(rng: Any, n: Any, p: Any) -> Any:
    """Kachitvichyanukul and Schmeiser's BTPE. Its hat is a triangle, a parallelogram and two exponential tails."""
    q, peak = 1 - p, n * p + p
    mode = np.int64(np.floor(peak))
    radius = np.floor(2.195 * np.sqrt(n * p * q) - 4.6 * q) + 0.5
    middle = mode + 0.5
    left, right = middle - radius, middle + radius
    rim = 0.134 + 20.5 / (15.3 + mode)
    left_rate, right_rate = _tail_rate((peak - left) / (peak - left * p)), _tail_rate((right - peak) / (right * q))
    # The hat's area up to the end of each part. That of the triangle is `radius`.
    to_sides = radius * (1 + 2 * rim)
    to_left_tail = to_sides + rim / left_rate
    area = to_left_tail + rim / right_rate
    while True:
        u, v = next_fraction(rng) * area, next_fraction(rng)
        if u <= radius:
            return np.int64(np.floor(middle - radius * v + u))
        if u <= to_sides:
            x = left + (u - radius) / rim
            height = v * rim + 1 - abs(mode - x + 0.5) / radius
            inside = height <= 1
        elif u <= to_left_tail:
            x, height = left + np.log(v) / left_rate, v * (u - to_sides) * left_rate
            inside = x >= 0
        else:
            x, height = right - np.log(v) / right_rate, v * (u - to_left_tail) * right_rate
            inside = np.floor(x) <= n
        if inside and _under_binomial(height, np.int64(np.floor(x)), mode, n, p):
            return np.int64(np.floor(x))


def _tail_rate(slope: Any) -> Any:
    return slope * (1 + slope / 2)


def _under_binomial(height: Any, count: Any, mode: Any, n: Any, p: Any) -> Any:
    """Whether `height` is at most the chance of `count` over that of the mode."""
    q, distance = 1 - p, abs(count - mode)
    variance = n * p * q
    if distance <= 20 or distance >= variance / 2 - 1:
        odds, ratio = p / q, np.float64(1)
        for k in range(min(mode, count) + 1, max(mode, count) + 1):
            factor = odds * (n + 1) / k - odds
            ratio = ratio * factor if mode < count else ratio / factor
        return height <= ratio
    level, guess = np.log(height), -distance * distance / (2 * variance)
    slack = distance / variance * ((distance * (distance / 3 + 0.625) + 1 / 6) / variance + 0.5)
    if level < guess - slack or level > guess + slack:
        return level < guess
    hits, misses = np.float64(count) + 1, np.float64(n) - count + 1
    mode_hits, mode_misses = np.float64(mode) + 1, np.float64(n) + 1 - mode
    bound = (mode + 0.5) * np.log(mode_hits / hits) + (n - mode + 0.5) * np.log(mode_misses / misses)
    bound += (count - mode) * np.log(misses * p / (hits * q))
    bound = bound + _stirling_rest(mode_hits) + _stirling_rest(mode_misses)
    return level <= bound + _SAMPLE_SIGN * _stirling_rest(hits) + _SAMPLE_SIGN * _stirling_rest(misses)


def _stirling_rest(x: Any) -> Any:
    square = x * x
    return (_LEADING_TERM - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320


@method
def geometric(rng: Any, p: Any, size: Any = None) -> Any:
    chance = form(p)
    refuse(~((chance > 0) & (chance <= 1)), "p <= 0, p > 1 or p is NaN")
    return draws(_geometric, rng, size, chance)


def _geometric(rng: Any, p: Any) -> Any:
    if p < 1 / 3:
        trials = np.ceil(-draw_exponential(rng) / np.log1p(-p))
        return np.int64(trials) if trials < _MOST else np.int64(_MOST)
    count, mass, total, u = np.int64(1), p, p, next_fraction(rng)
    while u > total and mass > 0:  # the rounded total may never reach `u`
        mass *= 1 - p
        total += mass
        count += 1
    return count


@method
def logseries(rng: Any, p: Any, size: Any = None) -> Any:
    chance = form(p)
    refuse(~((chance >= 0) & (chance < 1)), "p < 0, p >= 1 or p is NaN")
    return draws(_log_series, rng, size, chance)


def _log_series(rng: Any, p: Any) -> Any:
    """Kemp's geometric distribution of a random ratio."""
    while True:
        v = next_fraction(rng)
        if v >= p:
            return np.int64(1)
        ratio = -np.expm1(np.log1p(-p) * next_fraction(rng))
        if v > ratio * ratio:
            return np.int64(1 if v >= ratio else 2)
        if v > 0:
            return np.int64(np.floor(1 + np.log(v) / np.log(ratio)))


@method
def zipf(rng: Any, a: Any, size: Any = None) -> Any:
    exponent = form(a)
    refuse(~(exponent > 1), "a <= 1 or a is NaN")
    return draws(_zipf, rng, size, exponent - 1)


def _zipf(rng: Any, decay: Any) -> Any:
    """Devroye's rejection from a Pareto distribution, which is cut off at the largest integer."""
    first, least = np.power(2.0, decay), np.power(np.float64(_MOST), -decay)
    while first < np.inf:
        u, v = next_fraction(rng), next_fraction(rng)
        count = np.floor(np.power(u * least + (1 - u), -1 / decay))
        ratio = np.power(1 + 1 / count, decay)
        if 1 <= count < _MOST and v * count * (ratio - 1) / (first - 1) <= ratio / first:
            return np.int64(count)
    return np.int64(1)
