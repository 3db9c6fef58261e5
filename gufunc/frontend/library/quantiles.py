"""Medians and quantiles: one is selected, and several are read from a sort."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gufunc.frontend.library.axes import across, lines, parts, require_elements, shape_without
from gufunc.frontend.library.checks import checking, unsupported
from gufunc.frontend.library.dtypes import floating, is_weak
from gufunc.frontend.library.keys import select_keys, values_of
from gufunc.frontend.library.order import keys_of, sort_all
from gufunc.frontend.library.registry import implements


def _pair_at(keys: Any, rank: int, dtype: Any, is_sorted: bool) -> tuple[Any, Any]:
    """The values of this rank and the next, or the last value twice. They mean nothing if there are no keys."""
    if not is_sorted and keys.dtype.kind == "u":
        pair = values_of(select_keys(keys, rank), dtype)
        return pair[0], pair[1]
    if not is_sorted:
        sort_all(keys)
    if len(keys) == 0:
        return dtype.type(0), dtype.type(0)
    values = values_of(keys, dtype)
    return values[rank], values[min(rank + 1, len(keys) - 1)]


def _median(a: Any, skip_nan: bool) -> Any:
    keys, valid = keys_of(a)
    count, inexact = valid if skip_nan else len(keys), floating(a.dtype)
    low, high = _pair_at(keys, max(count - 1, 0) // 2, a.dtype, False)
    if valid == 0 or valid < count:
        return inexact.type(np.nan)
    return inexact.type(low if count % 2 else (inexact.type(low) + inexact.type(high)) / 2)


def _check_quantile(q: Any) -> None:
    if not 0 <= q <= 1:
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")


def _position(q: Any, count: int) -> Any:
    """In the type of `q`, as in NumPy: that decides the rank where the position is close to a whole number."""
    precision, last = floating(q.dtype).type, max(count - 1, 0)
    return min(np.float64(precision(precision(last) * precision(q))), last)


def _rank(position: Any, method: str) -> Any:
    if method == "higher":
        return math.ceil(position)
    return round(position) if method == "nearest" else math.floor(position)


def _between(low: Any, high: Any, position: Any, method: str) -> Any:
    if method != "linear" and method != "midpoint":
        return low
    fraction = position % 1 if method == "linear" else 0.5 * (position % 1 > 0)
    gap = np.float64(high) - np.float64(low)
    return low + gap * fraction if fraction < 0.5 else high - gap * (1 - fraction)


def _quantile_of(
    keys: Any, valid: int, q: Any, method: str, source: Any, dtype: Any, skip_nan: bool, is_sorted: bool
) -> Any:
    """`valid` of the keys stand for numbers of type `source`, and the others for NaN."""
    count = valid if skip_nan else len(keys)
    position = _position(q, count)
    rank = _rank(position, method)
    low, high = _pair_at(keys, rank, source, is_sorted)
    if valid == 0 or valid < count:
        return dtype.type(np.nan)
    return dtype.type(_between(low, high if rank + 1 < count else low, position, method))


def _one_quantile(a: Any, q: Any, method: str, dtype: Any, skip_nan: bool) -> Any:
    keys, valid = keys_of(a)
    return _quantile_of(keys, valid, q, method, a.dtype, dtype, skip_nan, False)


def _several_quantiles(a: Any, q: Any, method: str, skip_nan: bool, result: Any) -> None:
    keys, valid = keys_of(a)
    sort_all(keys)
    for i in range(len(q)):
        result[i] = _quantile_of(keys, valid, q[i], method, a.dtype, result.dtype, skip_nan, True)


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
        _check_quantile(q)
        return across(_one_quantile, source, axis, keepdims, q, method, dtype, skip_nan)
    each = np.ravel(np.asarray(q))
    for i in range(len(each)):
        _check_quantile(each[i])
    result = np.empty((len(each), *shape_without(source, axis, False)), dtype)
    for part, line in zip(parts(source, axis), lines(result, 0)):
        _several_quantiles(part, each, method, skip_nan, line)
    return result.reshape((*np.shape(q), *shape_without(source, axis, keepdims)))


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
