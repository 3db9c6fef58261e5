"""The QR factorization by Householder's reflections, with LAPACK's signs, and what other factorizations share of it.

Vectors are the rows of a working copy in double precision, so that the inner loops walk along memory.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.checks import differentiating, unsupported
from gufunc.frontend.library.derivatives import root_of_sum, steep
from gufunc.frontend.library.dtypes import accumulating, floating
from gufunc.frontend.library.reductions import squared
from gufunc.frontend.library.registry import implements, intrinsic
from gufunc.frontend.values import Fields, Value

EPSILON = 2.0**-52
_LARGEST_EXPONENT = 1000  # of a power of two whose inverse is an ordinary number too


@intrinsic()
def named(code: Emitter, **values: Value) -> Fields:
    """A named tuple."""
    fields = Fields(values.values())
    fields.names = values
    return fields


def as_matrix(a: Any) -> Any:
    if np.ndim(a) != 2:
        unsupported("`np.linalg` takes one matrix at a time in a kernel")
    return np.asarray(a)


def largest_part(a: Any) -> Any:
    """The greatest magnitude of a real or an imaginary part, or NaN if there is one."""
    largest = np.float64(0)
    for x in a.flat:
        largest = np.maximum(largest, np.maximum(abs(x.real), abs(x.imag)))
    return largest


def power_of_two_near(x: Any) -> Any:
    """Dividing by it brings `x` close to 1, where squares neither overflow nor vanish, and rounds nothing."""
    exponent = math.frexp(x)[1] if np.isfinite(x) else 0
    return np.float64(math.ldexp(1.0, min(max(exponent, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)))


def length_of(vector: Any, measure: Any = 1.0) -> Any:
    """In multiples of `measure`, a power of two."""
    unit = power_of_two_near(largest_part(vector))
    total = np.float64(0)
    for x in vector:
        total += squared(x * (1 / unit))
    return root_of_sum(total) * (unit / measure)


def rotate(rows: Any, p: int, q: int, cosine: Any, sine: Any) -> None:
    if rows is not None:
        for i in range(rows.shape[1]):
            x, y = rows[p, i], rows[q, i]
            rows[p, i], rows[q, i] = cosine * x - sine.conjugate() * y, sine * x + cosine * y


def _reflect(x: Any, mirror: Any, j: int, weight: Any) -> None:
    """`x -= weight * v * vdot(v, x)`, where `v` is 0 before element `j`, 1 there, and `mirror` after it."""
    share = x[j]
    for i in range(j + 1, len(x)):
        share += mirror[i].conjugate() * x[i]
    share *= weight
    x[j] -= share
    for i in range(j + 1, len(x)):
        x[i] -= share * mirror[i]


def triangularize(columns: Any, signs: Any = None) -> Any:
    """Leaves R up to the diagonal of each column, and a mirror after it. Gives the weights of the reflections.

    A derivative needs even those that would only change a sign, which LAPACK skips. `signs` gets a -1 for each.
    """
    weights = np.zeros(min(columns.shape), columns.dtype)
    for j in range(len(weights)):
        column = columns[j]
        # A low rank leaves tiny rests. With the few digits of a subnormal length, no reflection would be orthogonal.
        unit = power_of_two_near(largest_part(column[j:]))
        head, rest = column[j] * (1 / unit), length_of(column[j + 1 :], unit)
        is_needed = rest != 0 or head.imag != 0
        if is_needed or differentiating():
            length = length_of(column[j:], unit) if differentiating() else math.hypot(abs(head), rest)
            diagonal = -math.copysign(length, head.real)
            if differentiating() and length == 0:  # a column that adds nothing to the rank leaves its mirror open
                weights[j], column[j] = 2, -column[j]
                for i in range(j + 1, len(column)):
                    column[i] = steep(column[i], 1)
            else:
                weights[j] = 1 - head / diagonal
                for i in range(j + 1, len(column)):
                    column[i] = -(column[i] * (1 / unit) / diagonal) / weights[j]
                column[j] = diagonal * unit
            if signs is not None and not is_needed:
                signs[j] = -1
            for later in range(j + 1, len(columns)):
                _reflect(columns[later], column, j, weights[j].conjugate())
    return weights


def orthonormal_columns(columns: Any, weights: Any, count: int) -> Any:
    """The first `count` columns of Q, from what `triangularize` left."""
    q = np.eye(count, columns.shape[1], 0, columns.dtype)
    for c in range(len(q)):
        for j in range(min(c + 1, len(weights)) - 1, -1, -1):
            if weights[j] != 0:
                _reflect(q[c], columns[j], j, weights[j])
    return q


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        unsupported("the mode of `np.linalg.qr` must be 'reduced', 'complete' or 'r' in a kernel")
    a = as_matrix(a)
    dtype = floating(a.dtype)
    columns = np.array(a.T, accumulating(dtype))
    signs = np.ones(len(a)) if differentiating() else None
    weights = triangularize(columns, signs)
    count = len(a) if mode == "complete" else min(a.shape)
    r = np.empty((count, a.shape[1]), dtype)
    for i, j in np.ndindex(r.shape):
        r[i, j] = _signed(columns[j, i], signs, i) if i <= j else 0
    if mode == "r":
        return r
    q = orthonormal_columns(columns, weights, count).T
    return named(Q=_signed(q, signs, slice(count)).astype(dtype), R=r)


def _signed(x: Any, signs: Any, index: Any) -> Any:
    return x if signs is None else x * signs[index]
