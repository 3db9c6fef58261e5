"""The distributions whose draws are made of those of others."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.checks import unsupported
from gufunc.frontend.library.derivatives import unvaried
from gufunc.frontend.library.random.continuous import draw_beta, draw_chisquare, draw_gamma
from gufunc.frontend.library.random.discrete import LARGEST_RATE, draw_binomial, draw_poisson
from gufunc.frontend.library.random.methods import draws, form, method, not_negative, positive_form, refuse, shape_of
from gufunc.frontend.library.random.ziggurat import draw_normal

_SMALLEST_FOR_GAMMAS = 0.1  # below this, all of a Dirichlet draw's gammas may underflow


@method
def negative_binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    successes, chance = positive_form(n, "n <= 0"), form(p)
    refuse(np.isnan(successes), "n must not be NaN")
    refuse(~((chance > 0) & (chance <= 1)), "p <= 0, p > 1 or p is NaN")
    odds = (1 - chance) / chance
    refuse(odds * (successes + 10 * np.sqrt(successes)) > LARGEST_RATE, "n too large or p too small")
    return draws(lambda rng, n, odds: draw_poisson(rng, odds * draw_gamma(rng, n)), rng, size, successes, odds)


@method
def noncentral_chisquare(rng: Any, df: Any, nonc: Any, size: Any = None) -> Any:
    return draws(_noncentral_chisquare, rng, size, positive_form(df, "df <= 0"), not_negative(form(nonc), "nonc < 0"))


def _noncentral_chisquare(rng: Any, df: Any, shift: Any) -> Any:
    if np.isnan(shift):
        return shift
    has_normal = df > 1 and shift > 0
    central = draw_chisquare(rng, df - 1 if has_normal else df + 2 * draw_poisson(rng, shift / 2))
    z = draw_normal(rng) + np.sqrt(shift) if has_normal else 0.0
    return central + z * z


@method
def multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    if np.ndim(n) != 0 or np.ndim(pvals) != 1:
        unsupported("`multinomial` takes one count and a vector of chances in a kernel")
    trials, chances = np.int64(n), unvaried(np.asarray(pvals, np.float64))
    refuse(len(chances) == 0, "pvals must not be empty")
    refuse(~((chances >= 0) & (chances <= 1)), "pvals < 0, pvals > 1 or pvals contains NaNs")
    refuse(chances[:-1].sum() > 1 + 1e-12, "sum(pvals[:-1]) > 1.0")
    refuse(trials < 0, "n < 0")
    counts = np.empty((*shape_of(size), len(chances)), np.int64)
    for row in np.ndindex(shape_of(size)):
        left, rest = trials, np.float64(1)
        for k in range(len(chances) - 1):
            count = draw_binomial(rng, left, min(chances[k] / rest, 1.0))
            counts[(*row, k)] = count
            left, rest = left - count, rest - chances[k]
        counts[(*row, len(chances) - 1)] = left
    return counts


@method
def dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    if np.ndim(alpha) != 1:
        unsupported("`dirichlet` takes a vector")
    weights = unvaried(np.asarray(alpha, np.float64))
    refuse(weights < 0, "alpha < 0")
    shares = np.zeros((*shape_of(size), len(weights)))
    are_small = np.all(weights < _SMALLEST_FOR_GAMMAS)
    for row in np.ndindex(shape_of(size)):
        if are_small:
            _break_a_stick(rng, weights, shares[(*row, ...)])
        else:
            _share_out_gammas(rng, weights, shares[(*row, ...)])
    return shares


def _share_out_gammas(rng: Any, weights: Any, shares: Any) -> None:
    total = np.float64(0)
    for k in range(len(weights)):
        shares[k] = draw_gamma(rng, weights[k])
        total += shares[k]
    shares *= 1 / total


def _break_a_stick(rng: Any, weights: Any, shares: Any) -> None:
    later, left = np.cumsum(weights[::-1])[::-1], np.float64(1)
    if len(weights) == 0 or later[0] == 0:
        return
    for k in range(len(weights) - 1):
        part = draw_beta(rng, weights[k], later[k + 1])
        shares[k], left = left * part, left * (1 - part)
        if later[k + 1] == 0:
            break
    shares[len(weights) - 1] = left
