"""Reductions. None leaves its loop early, so that the lanes of a device can share each."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.axes import across, first, normalized, require_elements
from gufunc.frontend.library.checks import require_equal, unsupported
from gufunc.frontend.library.derivatives import root_of_sum
from gufunc.frontend.library.dtypes import accumulating, computing, floating, real_part, summing
from gufunc.frontend.library.registry import implements


def _sum(a: Any, dtype: Any, skip_nan: bool) -> Any:
    result = summing(a.dtype) if dtype is None else np.dtype(dtype)
    total = accumulating(result).type(0)
    for x in a.flat:
        if not (skip_nan and np.isnan(x)):
            total += result.type(x)
    return result.type(total)


def _prod(a: Any, dtype: Any, skip_nan: bool) -> Any:
    result = summing(a.dtype) if dtype is None else np.dtype(dtype)
    product = computing(summing(result)).type(1)
    for x in a.flat:
        if not (skip_nan and np.isnan(x)):
            product *= result.type(x)
    return result.type(product)


def _wide_mean(a: Any, skip_nan: bool) -> tuple[Any, int]:
    """The mean before it is rounded, and the number of values."""
    total = accumulating(floating(a.dtype)).type(0)
    count = 0
    for x in a.flat:
        if not (skip_nan and np.isnan(x)):
            total += x
            count += 1
    count = count if skip_nan else a.size
    return total / count if total.dtype.kind != "c" else complex(total.real / count, total.imag / count), count


def _mean(a: Any, dtype: Any, skip_nan: bool) -> Any:
    result = floating(a.dtype) if dtype is None else np.dtype(dtype)
    if result.kind in "biu":  # the sum wraps before it is divided
        return result.type(_sum(a, result, False) / a.size)
    return result.type(_wide_mean(a, skip_nan)[0])


def squared(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _var(a: Any, dtype: Any, ddof: Any, skip_nan: bool, root: bool) -> Any:
    inexact = floating(a.dtype) if dtype is None else np.dtype(dtype)
    if inexact.kind in "biu":
        return _whole_var(a, inexact, ddof, root)
    skip_nan = skip_nan and a.dtype.kind in "fc"
    mean, count = _wide_mean(a, skip_nan)
    centre = computing(inexact).type(mean)
    total = 0.0
    for x in a.flat:
        if not (skip_nan and np.isnan(x)):
            total += squared(x - centre)
    variance = np.nan if skip_nan and count <= ddof else total / max(count - ddof, 0)
    return real_part(inexact).type(root_of_sum(variance) if root else variance)


def _whole_var(a: Any, dtype: Any, ddof: Any, root: bool) -> Any:
    """In an integer type, to which NumPy converts after every step."""
    deviations = a - _mean(a, dtype, False)
    variance = dtype.type(_sum(deviations * deviations, dtype, False) / max(a.size - ddof, 0))
    return dtype.type(np.sqrt(variance)) if root else variance


def _extreme(a: Any, axis: Any, keepdims: bool, choose: Any, initial: Any) -> Any:
    if initial is None:
        require_elements(a, axis, "a zero-size array has no minimum or maximum")
    return across(_best, a, axis, keepdims, choose, initial)


def _best(a: Any, choose: Any, initial: Any) -> Any:
    best = first(a) if initial is None else a.dtype.type(initial)
    for x in a.flat:
        best = choose(best, x)
    return best


def _arg_extreme(search: Any, a: Any, axis: Any, keepdims: bool, largest: bool) -> Any:
    require_elements(a, axis, "attempt to get argmin or argmax of an empty sequence")
    return across(search, a, axis, keepdims, largest)


def _arg_best(a: Any, largest: bool) -> Any:
    best = first(a)
    where = 0
    for i, x in enumerate(a.flat):
        if (x > best if largest else x < best) or (np.isnan(x) and not np.isnan(best)):
            best = x
            where = i
    return np.int64(where)


def _nan_arg_best(a: Any, largest: bool) -> Any:
    if a.dtype.kind != "f":
        return _arg_best(a, largest)
    best = a.dtype.type(-np.inf if largest else np.inf)
    where = 0
    found = False
    for i, x in enumerate(a.flat):
        if not np.isnan(x):
            found = True
        if x > best if largest else x < best:
            best = x
            where = i
    if not found:
        raise ValueError("All-NaN slice encountered")
    return np.int64(where)


def _count(a: Any) -> Any:
    count = 0
    for x in a.flat:
        if x:
            count += 1
    return np.int64(count)


@implements(np.sum, method="sum")
def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return across(_sum, a, axis, keepdims, dtype, False)


@implements(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return across(_sum, a, axis, keepdims, dtype, True)


@implements(np.prod, method="prod")
def prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return across(_prod, a, axis, keepdims, dtype, False)


@implements(np.nanprod)
def nanprod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return across(_prod, a, axis, keepdims, dtype, True)


@implements(np.mean, method="mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return across(_mean, a, axis, keepdims, dtype, False)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return across(_mean, a, axis, keepdims, dtype, True)


@implements(np.var, method="var")
def var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return across(_var, a, axis, keepdims, dtype, ddof, False, False)


@implements(np.nanvar)
def nanvar(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return across(_var, a, axis, keepdims, dtype, ddof, True, False)


@implements(np.std, method="std")
def std(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return across(_var, a, axis, keepdims, dtype, ddof, False, True)


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return across(_var, a, axis, keepdims, dtype, ddof, True, True)


@implements(np.max, np.amax, method="max")
def amax(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    return _extreme(a, axis, keepdims, np.maximum, initial)


@implements(np.min, np.amin, method="min")
def amin(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    return _extreme(a, axis, keepdims, np.minimum, initial)


@implements(np.nanmax)
def nanmax(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    return _extreme(a, axis, keepdims, np.fmax, initial)


@implements(np.nanmin)
def nanmin(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    return _extreme(a, axis, keepdims, np.fmin, initial)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.subtract(amax(a, axis, keepdims=keepdims), amin(a, axis, keepdims=keepdims))


@implements(np.argmax, method="argmax")
def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _arg_extreme(_arg_best, a, axis, keepdims, True)


@implements(np.argmin, method="argmin")
def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _arg_extreme(_arg_best, a, axis, keepdims, False)


@implements(np.nanargmax)
def nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _arg_extreme(_nan_arg_best, a, axis, keepdims, True)


@implements(np.nanargmin)
def nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _arg_extreme(_nan_arg_best, a, axis, keepdims, False)


@implements(np.any, method="any")
def any_true(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return across(lambda part: any(part.flat), a, axis, keepdims)


@implements(np.all, method="all")
def all_true(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return across(lambda part: all(part.flat), a, axis, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return across(_count, a, axis, keepdims)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(a, axis)
    weights = _fitted(np.asarray(weights), np.asarray(a), axis)
    inexact = np.result_type(floating(np.asarray(a).dtype), np.asarray(weights))
    scale = total(weights, axis, inexact)
    if np.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return total(np.asarray(a, inexact) * weights, axis) / scale


def _fitted(weights: Any, a: Any, axis: Any) -> Any:
    """Weights of the shape of `a`, from those that have it or that run along `axis`."""
    if weights.ndim == a.ndim:
        for p, q in zip(a.shape, weights.shape):
            require_equal(p, q, "the array and its weights differ in shape", TypeError if axis is None else ValueError)
        return weights
    if weights.ndim != 1 or axis is None:
        unsupported("`np.average` needs weights of the array's own shape, or a vector of them and an axis")
    along = normalized(axis, a)
    require_equal(a.shape[along], len(weights), "the axis and its weights differ in length")
    spread = weights[(slice(None),) + (None,) * (a.ndim - 1 - along)]
    return np.broadcast_to(spread, a.shape)
