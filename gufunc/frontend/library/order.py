"""Sorting and order statistics. NaN sorts last, and nothing here is recursive."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gufunc.frontend.library.axes import across, lines, require_elements
from gufunc.frontend.library.checks import checking, unsupported
from gufunc.frontend.library.dtypes import floating, is_weak
from gufunc.frontend.library.registry import implements


def precedes(p: Any, q: Any) -> Any:
    if p.dtype.kind == "c":
        if _missing_parts(p) != _missing_parts(q):
            return _missing_parts(p) < _missing_parts(q)
        return p.real < q.real or (not p.real > q.real and p.imag < q.imag)
    return p < q or (np.isnan(q) and not np.isnan(p))


def _missing_parts(z: Any) -> int:
    """Complex numbers sort in four groups: no NaN, NaN in the imaginary part, in the real part, and in both."""
    return 2 * np.isnan(z.real) + np.isnan(z.imag)


def _heapsort(a: Any, before: Any) -> None:
    """O(n log n) on any data, with no stack. One loop both builds the heap and empties it."""
    start, end = len(a) // 2, len(a)
    while end > 1:
        if start > 0:
            start -= 1
            item = a[start]
        else:
            end -= 1
            item = a[end]
            a[end] = a[0]
        root = start
        while 2 * root + 1 < end:
            child = 2 * root + 1
            if child + 1 < end and before(a[child], a[child + 1]):
                child += 1
            if not before(item, a[child]):
                break
            a[root] = a[child]
            root = child
        a[root] = item


def _select(a: Any, k: int) -> None:
    """Partitions around position `k`. Bad pivots use up the budget, and what is left is then sorted."""
    low, high = 0, len(a) - 1
    budget = 8 * len(a)
    while low < high and budget > 0:
        budget -= high - low
        pivot = _middle(a[low], a[(low + high) // 2], a[high])
        i, j = low, high
        while i <= j:
            while precedes(a[i], pivot):
                i += 1
            while precedes(pivot, a[j]):
                j -= 1
            if i <= j:
                a[i], a[j] = a[j], a[i]
                i, j = i + 1, j - 1
        low, high = (low, j) if k <= j else (i, high) if k >= i else (k, k)
    _heapsort(a[low : high + 1], precedes)


def _middle(p: Any, q: Any, r: Any) -> Any:
    if precedes(q, p):
        p, q = q, p
    return q if precedes(q, r) else p if precedes(r, p) else r


@implements(method="sort")
def sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    for line in lines(a, axis):
        _heapsort(line, precedes)


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    result = np.array(np.ravel(a) if axis is None else a)
    sort_in_place(result, 0 if axis is None else axis)
    return result


@implements(np.argsort, method="argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Always stable: ties go by position."""
    source = np.ravel(a) if axis is None else np.asarray(a)
    along = 0 if axis is None else axis
    result = np.empty(source.shape, np.int64)
    for line, order in zip(lines(source, along), lines(result, along)):
        _order_of(line, order)
    return result


def _order_of(line: Any, order: Any) -> None:
    for i in range(len(order)):
        order[i] = i
    _heapsort(order, lambda i, j: precedes(line[i], line[j]) or (i < j and not precedes(line[j], line[i])))


def _check_kth(kth: Any, length: int) -> None:
    for k in np.asarray(kth).flat:
        if length > 0 and not -length <= k < length:
            raise ValueError(f"kth(={k}) out of bounds ({length})")


@implements(method="partition")
def partition_in_place(a: Any, kth: Any, axis: int = -1) -> None:
    _check_kth(kth, a.shape[axis])
    for line in lines(a, axis):
        if np.ndim(kth) == 0:
            _select(line, kth % len(line))
        else:
            _heapsort(line, precedes)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    result = np.array(np.ravel(a) if axis is None else a)
    partition_in_place(result, kth, 0 if axis is None else axis)
    return result


@implements(np.argpartition, method="argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    _check_kth(kth, np.size(a) if axis is None else np.shape(a)[axis])
    return argsort(a, axis)


@implements(np.unique)
def unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    flat = np.ravel(ar)
    order: Any = argsort(flat) if return_index or return_inverse else None
    values = sort(flat) if order is None else flat[order]
    index, inverse, counts = np.empty(len(flat), np.int64), np.empty(len(flat), np.int64), np.empty(len(flat), np.int64)
    count = 0
    for i in range(len(values)):
        if count == 0 or (precedes(values[count - 1], values[i]) and not np.isnan(values[count - 1])):
            values[count] = values[i]
            if return_index:
                index[count] = order[i]
            if return_counts:
                counts[count] = 0
            count += 1
        if return_inverse:
            inverse[order[i]] = count - 1
        if return_counts:
            counts[count - 1] += 1
    extras: tuple[Any, ...] = (index[:count],) if return_index else ()
    extras += (inverse.reshape(np.shape(ar)),) if return_inverse else ()
    extras += (counts[:count],) if return_counts else ()
    return (values[:count], *extras) if extras else values[:count]


def _ranked(a: Any, skip_nan: bool) -> Any:
    """A copy of the values that have a rank. It is empty if a NaN makes every statistic NaN."""
    values = np.empty(a.size, a.dtype)
    count = 0
    for x in a.flat:
        if not np.isnan(x):
            values[count] = x
            count += 1
    return values[: count if skip_nan or count == a.size else 0]


def _pair_at(values: Any, k: int, is_sorted: bool) -> tuple[Any, Any]:
    """The values of rank `k` and the next, or the last value twice."""
    if is_sorted:
        return values[k], values[min(k + 1, len(values) - 1)]
    _select(values, k)
    following = values[len(values) - 1]
    for i in range(k + 1, len(values)):
        following = min(following, values[i])
    return values[k], following


def _median(a: Any, skip_nan: bool) -> Any:
    values, inexact = _ranked(a, skip_nan), floating(a.dtype)
    if len(values) == 0:
        return inexact.type(np.nan)
    low, high = _pair_at(values, (len(values) - 1) // 2, False)
    return inexact.type(low if len(values) % 2 else (inexact.type(low) + inexact.type(high)) / 2)


def _quantile_of(values: Any, q: Any, method: str, dtype: Any, is_sorted: bool) -> Any:
    if not 0 <= q <= 1:
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    if len(values) == 0:
        return dtype.type(np.nan)
    # In the type of `q`, as in NumPy: that decides the rank where the position is close to a whole number.
    precision = floating(q.dtype).type
    position = min(np.float64(precision(precision(len(values) - 1) * precision(q))), len(values) - 1)
    if method != "linear" and method != "midpoint":
        rank = (
            math.floor(position)
            if method == "lower"
            else math.ceil(position)
            if method == "higher"
            else round(position)
        )
        return dtype.type(_pair_at(values, rank, is_sorted)[0])
    low, high = _pair_at(values, math.floor(position), is_sorted)
    fraction = position % 1 if method == "linear" else 0.5 * (position % 1 > 0)
    gap = np.float64(high) - np.float64(low)
    return dtype.type(low + gap * fraction if fraction < 0.5 else high - gap * (1 - fraction))


def _one_quantile(a: Any, q: Any, method: str, dtype: Any, skip_nan: bool) -> Any:
    return _quantile_of(_ranked(a, skip_nan), q, method, dtype, False)


def _quantile(a: Any, q: Any, axis: Any, method: str, keepdims: bool, skip_nan: bool) -> Any:
    if method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        unsupported("a quantile's method must be 'linear', 'lower', 'higher', 'nearest' or 'midpoint' in a kernel")
    source = np.asarray(a)
    if checking() and not skip_nan:
        require_elements(source, axis, "an empty array has no quantile", IndexError)
    is_whole = np.asarray(q).dtype.kind in "biu"
    method = "lower" if is_whole and method == "linear" else method
    dtype = source.dtype
    if method in ("linear", "midpoint"):
        dtype = np.result_type(dtype, 1.0 if is_weak(q) else floating(np.asarray(q).dtype))
    if np.ndim(q) == 0:
        return across(_one_quantile, source, axis, keepdims, q, method, dtype, skip_nan)
    if keepdims or (axis is not None and source.ndim > 1):
        unsupported("several quantiles are taken only over a whole array in a kernel")
    values = _ranked(source, skip_nan)
    _heapsort(values, precedes)
    return np.array([_quantile_of(values, each, method, dtype, True) for each in np.asarray(q).flat]).reshape(
        np.shape(q)
    )


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return across(_median, a, axis, keepdims, False)


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return across(_median, a, axis, keepdims, True)


@implements(np.quantile)
def quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    return _quantile(a, q, axis, method, keepdims, False)


@implements(np.nanquantile)
def nanquantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    return _quantile(a, q, axis, method, keepdims, True)


def _fraction(percent: Any) -> Any:
    if is_weak(percent):
        return percent / 100
    return floating(np.asarray(percent).dtype).type(np.asarray(percent) / 100)


@implements(np.percentile)
def percentile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    return _quantile(a, _fraction(q), axis, method, keepdims, False)


@implements(np.nanpercentile)
def nanpercentile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    return _quantile(a, _fraction(q), axis, method, keepdims, True)
