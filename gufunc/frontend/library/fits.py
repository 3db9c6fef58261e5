"""Least squares, through the singular values, so that a matrix of low rank gets the solution of least norm."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.axes import flag_of
from gufunc.frontend.library.checks import differentiating, require_equal, unsupported
from gufunc.frontend.library.dtypes import accumulating, floating, real_part
from gufunc.frontend.library.jacobi import decomposed, left_and_right
from gufunc.frontend.library.perturbation import followed_inverse, followed_singular
from gufunc.frontend.library.qr import EPSILON, as_matrix, largest_part, power_of_two_near
from gufunc.frontend.library.reductions import squared
from gufunc.frontend.library.registry import implements

_NO_FIT = "SVD did not converge in Linear Least Squares"
_UNSET = "unset"


def _rank(values: Any, rcond: Any) -> int:
    if np.ndim(rcond) != 0:
        unsupported("the limit on singular values must be a number in a kernel")
    rank = 0
    for value in values:
        rank += int(not value <= rcond * values[0])  # NaN counts, so that it reaches the result
    return rank


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a, b = as_matrix(a), np.asarray(b)
    if b.ndim not in (1, 2):
        unsupported("`np.linalg.lstsq` takes a vector or a matrix on the right")
    require_equal(len(a), len(b), "the matrix and the right-hand side differ in length", np.linalg.LinAlgError)
    dtype = np.result_type(floating(a.dtype), floating(b.dtype))
    wide, (m, n) = accumulating(dtype), a.shape
    values, unit, long, short = decomposed(a, wide, True, _NO_FIT)
    if np.any(np.isnan(values)):
        raise np.linalg.LinAlgError(_NO_FIT)
    rank = _rank(values, EPSILON * max(m, n) if rcond is None else rcond if 0 < rcond < 1 else EPSILON / 2)
    targets = np.array(b[None] if b.ndim == 1 else b.T, wide)
    if differentiating():
        x = (targets @ followed_inverse(a, min(rank, len(values)), values, unit, long, short).T).copy()
        residuals = squared(targets - x @ a.T).sum(axis=1)
        values = followed_singular(a, values, unit, long, short)[0]
    else:
        x, residuals = _fitted(a, targets, rank, values, unit, long, short)
    real = real_part(dtype)
    known = len(residuals) if rank == n and m > n else 0
    solution = (x[0] if b.ndim == 1 else x.T).astype(dtype)
    return solution, residuals.astype(real)[:known], np.int32(rank), (values * unit).astype(real)


def _fitted(a: Any, targets: Any, rank: int, values: Any, unit: Any, long: Any, short: Any) -> tuple[Any, Any]:
    """A solution and a residual for each row of `targets`, which it uses up."""
    m, n = a.shape
    left, right = left_and_right(a, long, short, (len(values), len(values)))
    x, residuals = np.zeros((len(targets), n), targets.dtype), np.zeros(len(targets))
    for c in range(len(targets)):
        own_unit = power_of_two_near(largest_part(targets[c]))  # so that only a result can overflow
        for i in range(m):
            targets[c, i] *= 1 / own_unit
        for j in range(min(rank, len(values))):
            share = _take_share(targets[c], left[j]) / values[j]
            for i in range(n):
                x[c, i] += share * right[j, i].conjugate()
        for i in range(n):
            x[c, i] = _rescaled(x[c, i], own_unit, unit)
        for rest in targets[c]:
            residuals[c] += squared(rest * own_unit)
    return x, residuals


def _rescaled(x: Any, factor: Any, divisor: Any) -> Any:
    """By two powers of two, whose quotient may be out of range where the result is not."""
    return x * (factor / divisor) if (factor < 1) == (divisor < 1) else x * factor * (1 / divisor)


def _take_share(target: Any, direction: Any) -> Any:
    """Removes from `target` what lies along a vector of length 1, and says how much that was."""
    share = target.dtype.type(0)
    for i in range(len(direction)):
        share += direction[i].conjugate() * target[i]
    share = share if np.isfinite(share) else np.nan * share
    for i in range(len(direction)):
        target[i] -= share * direction[i]
    return share


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, *, rtol: Any = _UNSET) -> Any:
    a = as_matrix(a)
    dtype = floating(a.dtype)
    if isinstance(rtol, str):
        limit = 1e-15 if rcond is None else rcond
    elif rcond is None:
        limit = max(a.shape) * np.finfo(dtype).eps if rtol is None else rtol
    else:
        unsupported("`rtol` and `rcond` cannot both be given")
    values, unit, long, short = decomposed(a, accumulating(dtype), True, "SVD did not converge")
    rank = min(_rank(values, limit), len(values))
    if differentiating():
        return followed_inverse(a, rank, values, unit, long, short).astype(dtype)
    left, right = left_and_right(a, long, short, (len(values), len(values)))
    result = np.empty(a.shape[::-1], dtype)
    for i, k in np.ndindex(result.shape):
        total = long.dtype.type(0)
        for j in range(rank):
            total += (right[j, i] * left[j, k]).conjugate() * (1 / values[j])
        result[i, k] = total / unit
    return result


def _inexact_vector(values: Any, length: int, name: str) -> Any:
    require_equal(length, len(values), name, TypeError)
    return np.asarray(values) + 0.0


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False) -> Any:
    if np.ndim(x) != 1 or np.ndim(y) not in (1, 2) or (w is not None and np.ndim(w) != 1):
        unsupported("`np.polyfit` takes vectors for `x` and `w`, and a vector or a matrix for `y`")
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if len(x) == 0:
        raise TypeError("expected non-empty vector for x")
    x, order = np.asarray(x) + 0.0, max(int(deg), 0) + 1
    y = _inexact_vector(y, len(x), "x and y differ in length")
    rcond = x.real.dtype.type(len(x) * np.finfo(x.dtype).eps) if rcond is None else rcond
    powers = np.vander(x, order)
    if w is not None:
        w = _inexact_vector(w, len(x), "x and w differ in length")
        powers *= w[:, None]
        y *= w if y.ndim == 1 else w[:, None]
    scale = np.sqrt((powers * powers).sum(axis=0))
    powers /= scale
    scaled, residuals, rank, values = lstsq(powers, y, rcond)
    coefficients = (scaled.T / scale).T
    if flag_of(full):
        return coefficients, residuals, rank, values, rcond
    if cov == "unscaled" if isinstance(cov, str) else not flag_of(cov):
        return (coefficients, _covariance(powers, scale, y.ndim, 1.0)) if cov else coefficients
    if len(x) <= order:
        raise ValueError("the number of data points must exceed order to scale the covariance matrix")
    if len(residuals) == 0 and y.size > 0:
        raise np.linalg.LinAlgError("a fit of deficient rank has no covariance")
    variance = (residuals[0] if y.ndim == 1 else residuals) / (len(x) - order)
    return coefficients, _covariance(powers, scale, y.ndim, variance)


def _covariance(powers: Any, scale: Any, ndim: int, variance: Any) -> Any:
    unscaled = np.linalg.inv(powers.T @ powers) / np.outer(scale, scale)
    return (unscaled if ndim == 1 else unscaled[:, :, None]) * variance
