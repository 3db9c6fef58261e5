"""Products, norms and the factorizations of small matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gufunc.frontend.library.axes import across, tabulate
from gufunc.frontend.library.checks import differentiating, require_equal, unsupported
from gufunc.frontend.library.derivatives import detached, root_of_sum
from gufunc.frontend.library.dtypes import accumulating, computing, floating, real_part
from gufunc.frontend.library.reductions import squared
from gufunc.frontend.library.registry import implements
from gufunc.frontend.library.ufuncs import deliver, from_parts

_SMALL = 1e-300  # a running product that stays between this and its inverse neither overflows nor loses digits


def _inner(p: Any, q: Any) -> Any:
    result = np.result_type(p, q)
    total = accumulating(result).type(0)
    for i in range(len(p)):
        total += result.type(p[i]) * result.type(q[i])
    return result.type(total)


def _entry(index: tuple[int, ...], a: Any, b: Any) -> Any:
    row = a if a.ndim == 1 else a[index[: a.ndim - 1]]
    return _inner(row, b if b.ndim == 1 else b[:, index[-1]])


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, out: Any = None) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim not in (1, 2):
        unsupported("a matrix product takes a vector or a matrix on its right in a kernel")
    require_equal(a.shape[-1], b.shape[0], "the inner lengths of a matrix product differ")
    return deliver(tabulate(_entry, a.shape[:-1] + b.shape[1:], a, b), out)


@implements(np.dot, method="dot")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim > 0 and b.ndim > 0:
        return matmul(a, b, out)
    return deliver(np.multiply(a, b, dtype=np.result_type(a.dtype, b.dtype)), out)


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    return dot(a, b if np.ndim(a) == 0 else np.asarray(b).T)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return matmul(np.ravel(a).conj(), np.ravel(b))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any) -> Any:
    require_equal(x1.shape[-1], x2.shape[-1], "the vectors differ in length")
    return np.sum(x1.conj() * x2, -1, np.result_type(x1, x2))


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@implements(np.trace, method="trace")
def trace(a: Any, offset: int = 0) -> Any:
    return np.diagonal(a, offset).sum()


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    require_equal(a.shape[-1], 3, "a cross product takes vectors of length 3")
    require_equal(b.shape[-1], 3, "a cross product takes vectors of length 3")
    x, y, z = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    result = np.empty((*np.shape(x), 3), np.result_type(a, b))
    result[..., 0], result[..., 1], result[..., 2] = x, y, z
    return result


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    rows = _variables(m, rowvar) if y is None else np.concatenate((_variables(m, rowvar), _variables(y, rowvar)))
    centred = rows - rows.mean(axis=1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    result = centred @ centred.T.conj() * (1.0 / max(freedom, 0))
    return result[0, 0] if y is None and np.ndim(m) == 1 else result


def _variables(m: Any, rowvar: bool) -> Any:
    wide = np.asarray(m, np.result_type(np.asarray(m), np.float64))
    return np.atleast_2d(wide) if rowvar or wide.ndim == 1 else wide.T


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if np.ndim(covariance) == 0:
        return covariance / covariance
    deviation = np.sqrt(np.diagonal(covariance).real)
    scaled = covariance / deviation[:, None] / deviation
    real = np.clip(scaled.real, -1, 1)
    return from_parts(real, np.clip(scaled.imag, -1, 1)) if scaled.dtype.kind == "c" else real


def _euclidean(x: Any) -> Any:
    total = 0.0
    for each in x.flat:
        total += squared(accumulating(x.dtype).type(each))
    return real_part(x.dtype).type(root_of_sum(total))


def _vector_norm(x: Any, order: Any) -> Any:
    real = real_part(x.dtype).type
    if order == 2:
        return _euclidean(x)
    if order == np.inf:
        return np.abs(x).max(initial=0)
    if order == -np.inf:
        return np.abs(x).min()
    if order == 0:
        return real(np.count_nonzero(x))
    if order == 1:
        return np.abs(x).sum()
    total = np.sum(np.abs(x) ** computing(real)(order))
    if differentiating() and (total == 0 or np.isinf(total)):  # the tip of a cone, as for the order 2
        return real(detached(total) ** (1.0 / order))
    return real(total ** (1.0 / order))


def _norm(x: Any, order: Any) -> Any:
    if order is None or order == "fro":
        return _euclidean(x)
    if x.ndim == 1:
        return _vector_norm(x, order)
    if x.ndim != 2 or abs(order) not in (1, np.inf):
        unsupported("a matrix norm must have the order 'fro', 1, -1, inf or -inf in a kernel")
    sums = np.abs(x).sum(axis=0 if abs(order) == 1 else 1)
    return sums.max(initial=0) if order > 0 else sums.min()


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None and np.ndim(axis if axis is not None else 0) != 0:
        unsupported("a norm of a given order takes a single axis in a kernel")
    return across(_norm, np.asarray(x, floating(np.asarray(x).dtype)), axis, keepdims, ord)


def _working_copy(a: Any, dtype: Any) -> Any:
    """NumPy factorizes in double precision, whatever the type of the result."""
    if np.ndim(a) != 2:
        unsupported("`np.linalg` takes one matrix at a time in a kernel")
    rows, columns = np.shape(a)
    if rows != columns:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return np.array(a, accumulating(dtype))


def _eliminate(u: Any, b: Any) -> int:
    """Makes `u` upper triangular by row operations, which `b` shares. Gives the sign of the row permutation."""
    n = len(u)
    sign = 1
    for k in range(n):
        pivot = k
        for i in range(k + 1, n):
            if abs(u[i, k]) > abs(u[pivot, k]):
                pivot = i
        if pivot != k:
            sign = -sign
            _swap_rows(u, k, pivot)
            _swap_rows(b, k, pivot)
        if u[k, k] != 0:
            for i in range(k + 1, n):
                factor = u[i, k] / u[k, k]
                for j in range(k + 1, n):
                    u[i, j] -= factor * u[k, j]
                if b is not None:
                    for j in range(b.shape[1]):
                        b[i, j] -= factor * b[k, j]
    return sign


def _swap_rows(a: Any, p: int, q: int) -> None:
    if a is not None:
        for j in range(a.shape[1]):
            a[p, j], a[q, j] = a[q, j], a[p, j]


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    if np.ndim(b) not in (1, 2):
        unsupported("`np.linalg.solve` takes a vector or a matrix on the right in a kernel")
    dtype = np.result_type(floating(np.asarray(a).dtype), floating(np.asarray(b).dtype))
    u = _working_copy(a, dtype)
    require_equal(len(u), len(b), "the matrix and the right-hand side differ in length")
    solution = np.array(b, u.dtype)
    x = solution if solution.ndim == 2 else solution[:, None]
    _eliminate(u, x)
    for i in range(len(u) - 1, -1, -1):
        if u[i, i] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for j in range(x.shape[1]):
            rest = x[i, j]
            for k in range(i + 1, len(u)):
                rest -= u[i, k] * x[k, j]
            x[i, j] = rest / u[i, i]
    return solution.astype(dtype)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a), dtype=np.asarray(a).dtype))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    dtype = floating(np.asarray(a).dtype)
    u = _working_copy(a, dtype)
    if differentiating():
        return dtype.type(_smooth_determinant(u))
    sign = _eliminate(u, None)
    product = u.dtype.type(sign)
    in_range = True
    for pivot in np.diagonal(u):
        product *= pivot
        in_range &= _SMALL < abs(product) < 1 / _SMALL
    if not in_range:
        direction, logarithm = _logarithm_of_product(np.diagonal(u), sign)
        product = direction * np.exp(logarithm)
    return dtype.type(product)


def _smooth_determinant(u: Any) -> Any:
    """With complete pivoting, which leaves the zeros of a singular matrix for last, where nothing is divided by them.

    The last two rows take the formula. If more are zero, so are the first two derivatives.
    """
    n, product, exponent = len(u), u.dtype.type(1), 0
    for k in range(n - 2):
        row, column = k, k
        for i in range(k, n):
            for j in range(k, n):
                if abs(u[i, j]) > abs(u[row, column]):
                    row, column = i, j
        _swap_rows(u, k, row)
        _swap_rows(u.T, k, column)
        if u[k, k] != 0:
            for i in range(k + 1, n):
                factor = u[i, k] / u[k, k]
                for j in range(k + 1, n):
                    u[i, j] -= factor * u[k, j]
        product *= u[k, k] if (row == k) == (column == k) else -u[k, k]
        shift = math.frexp(abs(product))[1]  # so that only the result can be out of range
        product, exponent = _shifted(product, -shift), exponent + shift
    if n < 2:
        return u[0, 0] if n == 1 else product
    corner = u[n - 2 :, n - 2 :]
    shift = math.frexp(np.abs(corner).max(initial=0))[1]
    p, q, r, s = [_shifted(corner[i, j], -shift) for i, j in ((0, 0), (0, 1), (1, 0), (1, 1))]
    return _shifted(product * (p * s - q * r), exponent + 2 * shift)


def _shifted(x: Any, exponent: int) -> Any:
    if x.dtype.kind == "c":
        return from_parts(np.ldexp(x.real, exponent), np.ldexp(x.imag, exponent))
    return np.ldexp(x, exponent)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> tuple[Any, Any]:
    dtype = floating(np.asarray(a).dtype)
    u = _working_copy(a, dtype)
    sign = _eliminate(u, None)
    direction, logarithm = _logarithm_of_product(np.diagonal(u), sign)
    return dtype.type(direction), real_part(dtype).type(logarithm)


def _logarithm_of_product(pivots: Any, sign: int) -> tuple[Any, Any]:
    """The product's sign, and the logarithm of its magnitude."""
    direction, logarithm = pivots.dtype.type(sign), 0.0
    for pivot in pivots:
        direction *= pivot / abs(pivot) if pivots.dtype.kind == "c" else -1 if pivot < 0 else 1
        logarithm += np.log(abs(pivot))
    if differentiating():  # the logarithm of a singular matrix must not pass for a constant
        return pivots.dtype.type(0) if np.any(pivots == 0) else direction, logarithm
    return (pivots.dtype.type(0), -np.inf) if np.any(pivots == 0) else (direction, logarithm)


@implements(np.linalg.cholesky)
def cholesky(a: Any) -> Any:
    dtype = floating(np.asarray(a).dtype)
    lower = _working_copy(a, dtype)
    n = len(lower)
    for j in range(n):  # by columns, whose elements do not depend on each other
        square = _less_earlier_columns(lower, j, j).real
        if square <= 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        lower[j, j] = np.sqrt(square)
        for i in range(j + 1, n):
            lower[i, j] = _less_earlier_columns(lower, i, j) / lower[j, j]
            lower[j, i] = 0
    return lower.astype(dtype)


def _less_earlier_columns(lower: Any, i: int, j: int) -> Any:
    rest = lower[i, j]
    for k in range(j):
        rest -= lower[i, k] * lower[j, k].conjugate()
    return rest
