"""The derivatives of Jacobi's factorizations.

Those of the iteration would be wrong, since it stops when its values are right, and a diagonal matrix needs no rotation
at all. So it runs on a detached matrix, and the matrix's variation is then rotated away, by angles of zero whose
derivatives are not.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.derivatives import steep, variation
from gufunc.frontend.library.qr import EPSILON, largest_part, length_of, rotate
from gufunc.frontend.library.reductions import squared

_ORDER = 3  # each sweep, and each term of a series, makes at least one more order of derivatives right


def _small_rotation(gap: Any, between: Any) -> tuple[Any, Any]:
    """The cosine and the sine that remove the variation of `between`."""
    tangent = variation(between) * (1 / gap)
    cosine = 1 / np.sqrt(1 + squared(tangent))
    return cosine, cosine * tangent


def _resolution(values: Any) -> Any:
    """Values that lie closer than this are one that repeats."""
    return 4 * len(values) * EPSILON * largest_part(values)


def followed_eigen(matrix: Any, values: Any, vectors: Any) -> tuple[Any, Any]:
    """The `values` and `vectors` of the detached `matrix`, with their derivatives.

    A value that repeats has a first derivative, as at any tie, but no second. Its vectors have none.
    """
    work, moved, resolution = vectors.conj() @ variation(matrix) @ vectors.T, vectors.copy(), _resolution(values)
    for p in range(len(values)):
        work[p, p] += values[p]
    for _ in range(_ORDER):
        for p in range(len(values)):
            for q in range(p + 1, len(values)):
                if not values[q] - values[p] <= resolution:
                    cosine, sine = _small_rotation(work[q, q].real - work[p, p].real, work[p, q])
                    rotate(work.T, p, q, cosine, sine)
                    rotate(work, p, q, cosine, sine.conjugate())
                    rotate(moved, p, q, cosine, sine)
    found = np.diagonal(work).real.copy()
    for p in range(len(values)):
        for q in range(p + 1, len(values)):
            if values[q] - values[p] <= resolution:
                _mark_repeated(p, q, work[p, q], found, moved)
    return found, moved


def _mark_repeated(p: int, q: int, between: Any, values: Any, *sides: Any) -> None:
    for row in p, q:
        values[row] += steep(between, 2)
        for vectors in sides:
            for i in range(vectors.shape[1]):
                vectors[row, i] += steep(between, 1)


def _varying_rows(a: Any, values: Any, unit: Any, long: Any, short: Any) -> Any:
    """The long vectors at their full lengths, as they vary with `a` while the short ones stand still."""
    change = np.empty(long.shape, long.dtype)
    for j, i in np.ndindex(long.shape):
        change[j, i] = variation(long.dtype.type(a[i, j] if a.shape[0] >= a.shape[1] else a[j, i])) * (1 / unit)
    rows = short.conj() @ change
    for j, i in np.ndindex(long.shape):
        rows[j, i] += long[j, i] * values[j]
    return rows


def _keep_orthogonal(rows: Any, short: Any, p: int, q: int) -> None:
    gap, between = np.float64(0), rows.dtype.type(0)
    for i in range(rows.shape[1]):
        gap += squared(rows[q, i]) - squared(rows[p, i])
        between += rows[p, i].conjugate() * rows[q, i]
    cosine, sine = _small_rotation(gap, between)
    rotate(rows, p, q, cosine, sine)
    rotate(short, p, q, cosine, sine.conjugate())


def followed_singular(a: Any, values: Any, unit: Any, long: Any, short: Any) -> tuple[Any, ...]:
    """What `decomposed` gives for the detached `a`, with derivatives. Repeated values are as for `followed_eigen`."""
    rows, moved, resolution = _varying_rows(a, values, unit, long, short), short.copy(), _resolution(values)
    for _ in range(_ORDER):
        for p in range(len(values)):
            for q in range(p + 1, len(values)):
                if not values[p] - values[q] <= resolution:
                    _keep_orthogonal(rows, moved, p, q)
    found, directions = np.empty(len(values)), np.empty(rows.shape, rows.dtype)
    for j in range(len(values)):
        found[j] = length = length_of(rows[j])
        for i in range(rows.shape[1]):
            directions[j, i] = rows[j, i] / length if length > 0 else rows[j, i]
    for p in range(len(values)):
        for q in range(p + 1, len(values)):
            if values[p] - values[q] <= resolution:
                _mark_repeated(p, q, np.vdot(rows[p], rows[q]), found, directions, moved)
    return found, unit, directions, moved


def followed_inverse(a: Any, rank: int, values: Any, unit: Any, long: Any, short: Any) -> Any:
    """The pseudo-inverse of `a` at a constant `rank`. It is smooth where values repeat, so those are not told apart."""
    rows, moved = _varying_rows(a, values, unit, long, short), short.copy()
    for _ in range(_ORDER):
        for p in range(rank):
            for q in range(rank, len(values)):
                _keep_orthogonal(rows, moved, p, q)
    for j in range(len(values)):
        weight = 1 / values[j] if j < rank else 0.0
        for i in range(rows.shape[1]):
            rows[j, i] *= weight
        for i in range(len(values)):
            moved[j, i] = moved[j, i].conjugate() * weight
    # The rows that count are orthonormal but for their variation, so a series inverts their Gram matrix.
    excess, series = variation(rows @ rows.conj().T).copy(), moved.copy()
    for _ in range(_ORDER):
        series[:] = moved - excess @ series
    tall, inverse = rows.conj().T @ series, np.empty(a.shape[::-1], rows.dtype)
    for i, k in np.ndindex(inverse.shape):
        inverse[i, k] = (tall[k, i] if a.shape[0] >= a.shape[1] else tall[i, k]) * (1 / unit)
    return inverse
