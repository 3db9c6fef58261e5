"""The number of good items in a sample without replacement."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gufunc.frontend.library.random.bits import next_fraction
from gufunc.frontend.library.random.integers import masked_up_to
from gufunc.frontend.library.random.methods import draws, method, refuse

_MOST_ITEMS = 10**9  # of either kind; the test of a larger population would lose too many digits
_REJECTS_FROM = 10  # items in the sample, and outside it
_STIRLING_FROM = 126
_HALF_LOG_TAU = 0.9189385332046728
_HAT_SLOPE, _HAT_BASE = 2 * math.sqrt(2 / math.e), 3 - 2 * math.sqrt(3 / math.e)


@method
def hypergeometric(rng: Any, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
    good, bad, sample = np.int64(ngood), np.int64(nbad), np.int64(nsample)
    refuse((good < 0) | (bad < 0) | (sample < 0), "ngood, nbad or nsample < 0")
    refuse((good >= _MOST_ITEMS) | (bad >= _MOST_ITEMS), "both ngood and nbad must be less than 1000000000")
    refuse(good + bad < sample, "ngood + nbad < nsample")
    return draws(_hypergeometric, rng, size, good, bad, sample)


def _hypergeometric(rng: Any, good: Any, bad: Any, sample: Any) -> Any:
    """Draws the smaller of the sample and the rest."""
    taken = min(sample, good + bad - sample)
    if taken < _REJECTS_FROM:
        count = _one_by_one(rng, good, bad, taken)
    else:
        rarer = _by_rejection(rng, min(good, bad), max(good, bad), taken)
        count = taken - rarer if good > bad else rarer
    return count if taken == sample else good - count


def _one_by_one(rng: Any, good: Any, bad: Any, taken: Any) -> Any:
    count = np.int64(0)
    while taken > 0 and good > 0 and bad > 0:
        is_good = np.int64(masked_up_to(rng, good + bad - 1) < good)
        count, good, bad, taken = count + is_good, good - is_good, bad - 1 + is_good, taken - 1
    return count + taken if bad == 0 else count


def _by_rejection(rng: Any, few: Any, many: Any, taken: Any) -> Any:
    """Stadlober's ratio of uniforms, HRUA."""
    total = few + many
    centre = taken * (few / total) + 0.5
    spread = np.sqrt(np.float64(total - taken) * taken * (few / total) * (many / total) / (total - 1) + 0.5)
    mode = np.int64(np.float64(taken + 1) * (few + 1) / (total + 2))
    at_mode = _log_divisor(mode, few, many, taken)
    end = min(min(taken, few) + 1, np.floor(centre + 16 * spread))
    while True:
        u, v = next_fraction(rng), next_fraction(rng)
        x = centre + (_HAT_SLOPE * spread + _HAT_BASE) * (v - 0.5) / u
        if 0 <= x < end:
            level = at_mode - _log_divisor(np.int64(x), few, many, taken)
            if u * (4 - u) - 3 <= level or (u * (u - level) < 1 and 2 * np.log(u) <= level):
                return np.int64(x)


def _log_divisor(count: Any, few: Any, many: Any, taken: Any) -> Any:
    """The part of a count's chance that depends on the count."""
    of_few = _log_factorial(count) + _log_factorial(few - count)
    return of_few + _log_factorial(taken - count) + _log_factorial(many - taken + count)


def _log_factorial(n: Any) -> Any:
    if n < _STIRLING_FROM:
        return math.lgamma(n + 1.0)
    x = np.float64(n)
    return (x + 0.5) * np.log(x) - x + (_HALF_LOG_TAU + 1 / x * (1 / 12 - 1 / (360 * x * x)))
