"""Finding elements: by a mask, or by bisection of a sorted array."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend import arrays, scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.axes import tabulate
from gufunc.frontend.library.checks import checking, differentiating, require_equal, unsupported
from gufunc.frontend.library.order import precedes
from gufunc.frontend.library.registry import implements, intrinsic
from gufunc.frontend.values import Array, Scalar


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    source = np.asarray(arr)
    if checking() and np.size(condition) > source.size and np.any(np.ravel(condition)[source.size :]):
        raise IndexError(f"the condition picks an element beyond an array of size {source.size}")
    result = np.empty(source.size, source.dtype)
    count = 0
    for chosen, x in zip(np.asarray(condition).flat, source.flat):
        if chosen:
            result[count] = x
            count += 1
    return result[:count]


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return extract(np.ravel(a), np.arange(np.size(a)))


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    source = np.asarray(a)
    result = np.empty((source.size, source.ndim), np.int64)
    count = 0
    for index, x in np.ndenumerate(source):
        if x:
            result[count] = index
            count += 1
    return result[:count]


@implements(np.nonzero, method="nonzero")
def nonzero(a: Any) -> tuple[Any, ...]:
    return tuple(argwhere(a).T)


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side != "left" and side != "right":
        unsupported("`side` must be 'left' or 'right'")
    return tabulate(
        lambda i, a, v, right: _bisect(a, v[i], right), np.shape(v), np.asarray(a), np.asarray(v), side == "right"
    )


def _bisect(a: Any, x: Any, right: bool) -> Any:
    common = np.result_type(a.dtype, x.dtype).type
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        if not precedes(common(x), common(a[middle])) if right else precedes(common(a[middle]), common(x)):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = np.asarray(bins)
    if edges.dtype.kind == "c" or np.iscomplexobj(x):
        unsupported("`np.digitize` takes only real numbers")
    if checking() or _is_known_to_be_unsorted(edges):
        if np.any(edges[1:] < edges[:-1]) and np.any(edges[1:] > edges[:-1]):
            raise ValueError("bins must be monotonically increasing or decreasing")
    last = len(edges) - 1
    rising = last < 1 or edges[0] == edges[last] or precedes(edges[0], edges[last])
    return tabulate(_bin, np.shape(x), np.asarray(x), edges, rising, right)


@intrinsic()
def _is_known_to_be_unsorted(code: Emitter, edges: Array) -> Scalar:
    known = arrays.constant_elements(code, edges)
    return scalars.number(known is not None and bool(any(known[1:] < known[:-1]) and any(known[1:] > known[:-1])))


def _bin(index: tuple[int, ...], x: Any, edges: Any, rising: bool, right: bool) -> Any:
    return _bisect(edges, x[index], not right) if rising else len(edges) - _bisect(edges[::-1], x[index], not right)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    require_equal(len(xp), len(fp), "xp and fp differ in length")
    if len(xp) == 0:
        raise ValueError("array of sample points is empty")
    return tabulate(_interpolated, np.shape(x), np.asarray(x), np.asarray(xp), np.asarray(fp), left, right)


def _interpolated(index: tuple[int, ...], points: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    wide = np.result_type(fp, np.float64).type
    x, last = np.float64(points[index]), len(xp) - 1
    if np.isnan(x) and last > 0:
        return wide(x)
    if x < xp[0]:
        return wide(fp[0] if left is None else left)
    if x > xp[last]:
        return wide(fp[last] if right is None else right)
    j = max(_bisect(xp, x, True) - 1, 0)
    if j == last or x == xp[j]:
        if differentiating() and last > 0:  # a sample has the slope to its right, and the last that to its left
            k = min(j, last - 1)
            slope = (wide(fp[k + 1]) - wide(fp[k])) / (np.float64(xp[k + 1]) - np.float64(xp[k]))
            if np.isfinite(slope):
                return wide(fp[j]) + slope * (x - xp[j])
        return wide(fp[j])
    slope = (wide(fp[j + 1]) - wide(fp[j])) / (np.float64(xp[j + 1]) - np.float64(xp[j]))
    value = slope * (x - xp[j]) + fp[j]
    # An infinite sample gives NaN from one end and may not from the other.
    if np.isnan(value):
        value = slope * (x - xp[j + 1]) + fp[j + 1]
    return wide(fp[j]) if np.isnan(value) and fp[j] == fp[j + 1] else value


@implements(np.isin)
def isin(element: Any, test_elements: Any) -> Any:
    return tabulate(
        lambda i, x, tests: np.any(tests == x[i]), np.shape(element), np.asarray(element), np.ravel(test_elements)
    )
