"""Running totals, differences and the other functions of neighbouring elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.axes import lines, normalized, tabulate
from gufunc.frontend.library.checks import unsupported
from gufunc.frontend.library.dtypes import floating, summing
from gufunc.frontend.library.registry import implements
from gufunc.frontend.library.ufuncs import deliver


def _running(a: Any, axis: Any, dtype: Any, out: Any, combine: Any, start: int, skip_nan: bool) -> Any:
    source = np.ravel(a) if axis is None else np.asarray(a)
    along = 0 if axis is None else axis
    result = np.empty(source.shape, summing(source.dtype) if dtype is None else dtype)
    for line, totals in zip(lines(source, along), lines(result, along)):
        total = result.dtype.type(start)
        for i in range(len(line)):
            if not (skip_nan and np.isnan(line[i])):
                total = combine(total, result.dtype.type(line[i]))
            totals[i] = total
    return deliver(result, out)


@implements(np.cumsum, method="cumsum")
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _running(a, axis, dtype, out, np.add, 0, False)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _running(a, axis, dtype, out, np.add, 0, True)


@implements(np.cumprod, method="cumprod")
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _running(a, axis, dtype, out, np.multiply, 1, False)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _running(a, axis, dtype, out, np.multiply, 1, True)


def accumulate(ufunc: Any, array: Any, axis: int = 0) -> Any:
    """`np.maximum.accumulate` and its like."""
    result = np.array(array, _reducing_type(ufunc, np.asarray(array).dtype))
    for line in lines(result, axis):
        for i in range(1, len(line)):
            line[i] = ufunc(line[i - 1], line[i])
    return result


def _reducing_type(ufunc: Any, dtype: Any) -> Any:
    if ufunc is np.add or ufunc is np.multiply:
        return summing(dtype)
    nothing = np.empty(0, dtype)
    return ufunc(nothing, nothing).dtype


def _neighbours(a: Any, axis: int) -> tuple[Any, Any]:
    before = (slice(None),) * normalized(axis, a)
    return a[(*before, slice(1, None))], a[(*before, slice(None, -1))]


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    result = np.asarray(a)
    if prepend is not None or append is not None:
        if result.ndim != 1:
            unsupported("`np.diff` extends only one-dimensional arrays in a kernel")
        if n != 0:
            result = result if prepend is None else np.append(prepend, result)
            result = result if append is None else np.append(result, append)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 1:
        return _difference(result, axis)
    for _ in range(n):
        result = _difference(result, axis)
    return result


def _difference(a: Any, axis: int) -> Any:
    later, earlier = _neighbours(a, axis)
    return later != earlier if a.dtype.kind == "b" else later - earlier


@implements(np.ediff1d)
def ediff1d(ary: Any) -> Any:
    return diff(np.ravel(ary))


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    later, earlier = _neighbours(np.asarray(y), -1)
    return np.sum((dx if x is None else diff(x)) * (later + earlier) / 2.0, axis=-1)


@implements(np.gradient)
def gradient(f: Any, spacing: Any = 1.0) -> Any:
    if f.ndim != 1 or np.ndim(spacing) != 0:
        unsupported("`np.gradient` takes one dimension and an even spacing in a kernel")
    if len(f) < 2:
        raise ValueError("a gradient needs at least 2 elements")
    return tabulate(_slope, f.shape, f, spacing)


def _slope(index: tuple[int], f: Any, spacing: Any) -> Any:
    low, high = max(index[0] - 1, 0), min(index[0] + 1, len(f) - 1)
    inexact = floating(f.dtype)
    return inexact.type((inexact.type(f[high]) - inexact.type(f[low])) / (spacing * (high - low)))


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _convolved(np.asarray(a), np.asarray(v), mode, False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    return _convolved(np.asarray(a), np.asarray(v).conj()[::-1], mode, len(v) > len(a))


def _convolved(a: Any, v: Any, mode: str, round_up: bool) -> Any:
    if mode not in ("full", "same", "valid") or a.ndim != 1 or v.ndim != 1:
        unsupported("a convolution takes two vectors and the mode 'full', 'same' or 'valid'")
    if len(a) == 0 or len(v) == 0:
        raise ValueError("a convolution's operands cannot be empty")
    short, long = min(len(a), len(v)), max(len(a), len(v))
    if mode == "full":
        return tabulate(_overlap, (max(len(a) + len(v) - 1, 0),), a, v, 0)
    if mode == "same":
        return tabulate(_overlap, (long,), a, v, (short - 1 + int(round_up)) // 2)
    return tabulate(_overlap, (long - short + 1,), a, v, short - 1)


def _overlap(index: tuple[int], a: Any, v: Any, skipped: int) -> Any:
    k = index[0] + skipped
    total = np.result_type(a, v).type(0)
    for i in range(max(k - len(v) + 1, 0), min(k + 1, len(a))):
        total += a[i] * v[k - i]
    return np.result_type(a, v).type(total)
