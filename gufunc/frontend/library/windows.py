"""The windows that taper a row before its spectrum is taken."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.axes import tabulate
from gufunc.frontend.library.butterflies import exact_root
from gufunc.frontend.library.checks import require_integer
from gufunc.frontend.library.registry import implements

_MOST_TERMS = 1000  # of Bessel's series, which needs about 500 where it is about to overflow
_ROUNDING = 2.0**-54


def _window(length: Any, shape: Any, *extra: Any) -> Any:
    """`shape(k, last)` gives the first half, which the second mirrors."""
    require_integer(length, "the length of a window")
    return tabulate(_sample, np.arange(length).shape, length, shape, *extra)


def _sample(index: tuple[int], length: int, shape: Any, *extra: Any) -> Any:
    k, last = index[0], int(np.int64(length)) - 1
    return np.float64(shape(min(k, last - k), last, *extra) if last > 0 else 1.0)


def _cosine(k: int, period: int) -> Any:
    """On a GPU, `np.cos` would read a table in device memory."""
    return exact_root(k, period).real


@implements(np.hanning)
def hanning(M: int) -> Any:
    return _window(M, lambda k, last: 0.5 - 0.5 * _cosine(k, last))


@implements(np.hamming)
def hamming(M: int) -> Any:
    return _window(M, lambda k, last: 0.54 - 0.46 * _cosine(k, last))


@implements(np.blackman)
def blackman(M: int) -> Any:
    return _window(M, lambda k, last: 0.42 - 0.5 * _cosine(k, last) + 0.08 * _cosine(2 * k, last))


@implements(np.bartlett)
def bartlett(M: int) -> Any:
    return _window(M, lambda k, last: 2 * k / last)


@implements(np.kaiser)
def kaiser(M: int, beta: Any) -> Any:
    wide = np.float64(beta)
    return _window(M, _kaiser, wide, _bessel_i0(wide))


def _kaiser(k: int, last: int, beta: Any, peak: Any) -> Any:
    x = (2 * k - last) / last
    return _bessel_i0(beta * np.sqrt(1 - x * x)) / peak


def _bessel_i0(x: Any) -> Any:
    """By its power series, whose terms are all positive."""
    term = total = np.float64(1)
    for k in range(1, _MOST_TERMS):
        term *= (x / (2 * k)) ** 2
        total += term
        if not term > _ROUNDING * total:
            break
    return total
