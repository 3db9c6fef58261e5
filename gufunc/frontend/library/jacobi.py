"""Eigenvalues and singular values of small matrices, by Jacobi's rotations in double precision."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gufunc.frontend.library.axes import flag_of, tabulate
from gufunc.frontend.library.checks import differentiating, unsupported
from gufunc.frontend.library.derivatives import detached
from gufunc.frontend.library.dtypes import accumulating, floating, real_part
from gufunc.frontend.library.perturbation import followed_eigen, followed_singular
from gufunc.frontend.library.qr import (
    EPSILON,
    as_matrix,
    largest_part,
    length_of,
    named,
    orthonormal_columns,
    power_of_two_near,
    rotate,
    triangularize,
)
from gufunc.frontend.library.reductions import squared
from gufunc.frontend.library.registry import implements

_MOST_SWEEPS = 60  # convergence is quadratic, and takes about ten
_NEGLIGIBLE = 1e-100  # beside entries near 1: no rotation is spent on it, and its inverse can be squared


def _rotation(first: Any, second: Any, between: Any) -> tuple[Any, Any, Any]:
    """The cosine and the sine that make `[[first, between], [conj(between), second]]` diagonal.

    The third number is what that takes from `first`, and adds to `second`.
    """
    size = abs(between)
    cotangent = (second - first) / (2 * size)  # of twice the angle
    tangent = math.copysign(1.0, cotangent) / (abs(cotangent) + np.sqrt(1 + cotangent * cotangent))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    return cosine, between / size * (cosine * tangent), tangent * size


def _sort(values: Any, sign: int, *followers: Any) -> None:
    """By `sign * values`. The rows of each of `followers` move with them."""
    for p in range(len(values)):
        q = p
        for later in range(p + 1, len(values)):
            if sign * values[later] < sign * values[q]:
                q = later
        values[p], values[q] = values[q], values[p]
        for rows in followers:
            if rows is not None:
                for i in range(rows.shape[1]):
                    rows[p, i], rows[q, i] = rows[q, i], rows[p, i]


def _diagonalize(work: Any, vectors: Any) -> None:
    for _ in range(_MOST_SWEEPS):
        is_done = True
        for p in range(len(work)):
            for q in range(p + 1, len(work)):
                first, second, between = work[p, p].real, work[q, q].real, work[p, q]
                if abs(between) > max(EPSILON / 2 * np.sqrt(abs(first * second)), _NEGLIGIBLE):
                    is_done = False
                    cosine, sine, shift = _rotation(first, second, between)
                    rotate(work.T, p, q, cosine, sine)
                    rotate(work, p, q, cosine, sine.conjugate())
                    rotate(vectors, p, q, cosine, sine)
                    work[p, p], work[q, q] = first - shift, second + shift
                    work[p, q] = work[q, p] = 0
        if is_done:
            break


def _eigen(a: Any, triangle: str, with_vectors: bool) -> tuple[Any, Any]:
    if triangle not in ("L", "U", "l", "u"):
        unsupported("`UPLO` must be 'L' or 'U'")
    n, wide = len(a), accumulating(floating(a.dtype))
    if n != a.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    work, is_hopeless = np.empty((n, n), wide), False
    for i, j in np.ndindex(n, n):
        is_given = i > j if triangle in ("L", "l") else i < j
        entry = wide.type(a[i, j] if is_given else a[j, i])
        entry = wide.type(entry.real) if i == j else entry if is_given else entry.conjugate()
        work[i, j] = entry
        is_hopeless |= np.isnan(entry) or (i != j and np.isinf(entry))
    if is_hopeless and n > 2:  # NumPy solves smaller ones by a formula, which cannot fail
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    if differentiating():
        values, vectors = followed_eigen(work, *_eigenpairs(detached(work).copy(), True))
    else:
        values, vectors = _eigenpairs(work, with_vectors)
    return values.astype(real_part(floating(a.dtype))), vectors


def _eigenpairs(work: Any, with_vectors: bool) -> tuple[Any, Any]:
    n, largest = len(work), largest_part(work)
    unit = power_of_two_near(largest)
    values, vectors = np.empty(n), np.eye(n, n, 0, work.dtype) if with_vectors else None
    if n > 1:
        work *= 1 / unit if np.isfinite(largest) else np.nan
        _diagonalize(work, vectors)
    for i in range(n):
        values[i] = work[i, i].real * (unit if n > 1 else 1)
    _sort(values, 1, vectors)
    if vectors is not None and n > 1 and not np.isfinite(largest):
        vectors[:] = np.nan
    return values, vectors


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    a = as_matrix(a)
    values, vectors = _eigen(a, UPLO, True)
    return named(eigenvalues=values, eigenvectors=vectors.T.astype(floating(a.dtype)))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _eigen(as_matrix(a), UPLO, False)[0]


def _orthogonalize(long: Any, short: Any) -> None:
    """Rotates pairs of rows of `long` until all are orthogonal, and keeps `short.T @ long` as it is."""
    tolerance = EPSILON * np.sqrt(np.float64(long.shape[1]))
    for _ in range(_MOST_SWEEPS):
        is_done = True
        for p in range(len(long)):
            for q in range(p + 1, len(long)):
                first, second, between = np.float64(0), np.float64(0), long.dtype.type(0)
                for i in range(long.shape[1]):
                    first += squared(long[p, i])
                    second += squared(long[q, i])
                    between += long[p, i].conjugate() * long[q, i]
                if min(first, second) > _NEGLIGIBLE and abs(between) > tolerance * np.sqrt(first * second):
                    is_done = False
                    cosine, sine, _shift = _rotation(first, second, between)
                    rotate(long, p, q, cosine, sine)
                    rotate(short, p, q, cosine, sine.conjugate())
        if is_done:
            break


def decomposed(a: Any, wide: Any, with_vectors: bool, failure: str) -> tuple[Any, ...]:
    """The singular values in falling order, the unit that they are in, and the vectors of the long and the short side.

    A long vector has length 1, unless its value is 0. A NaN in `a` raises `failure`, and an infinity makes all NaN.
    Nothing here has a derivative before `perturbation.py` gives it one.
    """
    count, is_tall = min(a.shape), a.shape[0] >= a.shape[1]
    long = np.empty((count, max(a.shape)), wide)
    for j, i in np.ndindex(long.shape):
        long[j, i] = detached(a[i, j] if is_tall else a[j, i])
    largest = largest_part(long)
    if np.isnan(largest):
        raise np.linalg.LinAlgError(failure)
    unit = power_of_two_near(largest)
    long *= 1 / unit if np.isfinite(largest) else np.nan
    values, short = np.empty(count), np.eye(count, count, 0, wide) if with_vectors else None
    _orthogonalize(long, short)
    for j in range(count):
        values[j] = value = length_of(long[j])
        if with_vectors and value > 0:
            for i in range(long.shape[1]):
                long[j, i] /= value
    _sort(values, -1, long if with_vectors else None, short)
    return values, unit, long, short


def left_and_right(a: Any, long: Any, short: Any, counts: tuple[int, int]) -> tuple[Any, Any]:
    """So many singular vectors of each side of `a`, as rows."""
    m, n = a.shape
    return tabulate(_either, (counts[0], m), m >= n, long, short), tabulate(_either, (counts[1], n), m < n, long, short)


def _either(index: tuple[int, int], is_long: bool, long: Any, short: Any) -> Any:
    return long[index] if is_long else short[index]


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    a = as_matrix(a)
    dtype = floating(a.dtype)
    parts = decomposed(a, accumulating(dtype), flag_of(compute_uv) or differentiating(), "SVD did not converge")
    values, unit, long, short = followed_singular(a, *parts) if differentiating() else parts
    s = (values * unit).astype(real_part(dtype))
    if not compute_uv:
        return s
    # The long vectors are orthogonal, so their Q has them but for signs. It also has those that a low rank leaves open.
    weights = triangularize(long)
    complete = orthonormal_columns(long, weights, long.shape[1] if full_matrices else len(long))
    for j in range(len(long)):
        if long[j, j].real < 0 or (differentiating() and long[j, j] == 0):  # which reflects a zero too
            for i in range(complete.shape[1]):
                complete[j, i] = -complete[j, i]
    left, right = left_and_right(a, complete, short, a.shape if full_matrices else (len(long), len(long)))
    return named(U=left.T.astype(dtype), S=s, Vh=right.astype(dtype))
