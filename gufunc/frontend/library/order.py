"""Sorting. NaN sorts last. Real numbers become keys for the IR's `Sort`, and complex ones take a heapsort."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.axes import lines, normalized
from gufunc.frontend.library.checks import differentiating
from gufunc.frontend.library.keys import key_of, key_type, sort_keys, tied_key_of, values_of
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


def keys_of(a: Any, tied: bool = False) -> tuple[Any, Any]:
    """A key for each element, and how many of them are not NaN. With `tied`, all that sort alike get one key."""
    if differentiating() and a.dtype.kind == "f" and not tied:  # a derivative cannot follow bits
        return a.flatten(), np.count_nonzero(~np.isnan(a))
    keys = np.empty(a.size, key_type(a.dtype))
    valid = 0
    for i, x in enumerate(a.flat):
        keys[i] = tied_key_of(x, a.dtype) if tied else key_of(x, a.dtype)
        valid += not np.isnan(x)
    return keys, valid if a.dtype.kind in "fc" else a.size


def sort_all(keys: Any) -> None:
    if keys.dtype.kind == "c":
        _heapsort(keys, precedes)
    elif keys.dtype.kind == "f":
        keys[:] = _sorted(keys, True)
    else:
        sort_keys(keys)


def _order_of(line: Any) -> Any:
    """The positions of its elements in their stable order."""
    keys, order = keys_of(line, True)[0], np.empty(len(line), np.int64)
    if keys.dtype.kind == "c":
        order[:] = np.arange(len(order))
        _heapsort(order, lambda i, j: precedes(keys[i], keys[j]) or (i < j and not precedes(keys[j], keys[i])))
    else:
        sort_keys(keys, order)
    return order


def _sorted(line: Any, stable: Any) -> Any:
    """Only floats can show whether a sort is stable: by the signs of zeros and of NaN."""
    if line.dtype.kind in "fc" and (stable or differentiating()):
        order, values = _order_of(line), np.empty(len(line), line.dtype)
        for i in range(len(values)):
            values[i] = line[order[i]]
        return values
    keys = keys_of(line)[0]
    sort_all(keys)
    return values_of(keys, line.dtype)


def _is_stable(kind: Any, stable: Any) -> Any:
    return (kind is not None and kind in ("stable", "mergesort")) or (stable is not None and stable)


@implements(method="sort")
def sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    for line in lines(a, axis):
        line[:] = _sorted(line, _is_stable(kind, stable))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _along(_sorted, a, axis, np.asarray(a).dtype, _is_stable(kind, stable))


@implements(np.argsort, method="argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Always stable: ties go by position."""
    return _along(_order_of, a, axis, np.int64)


def _along(function: Any, a: Any, axis: Any, dtype: Any, *extra: Any) -> Any:
    """An array like `a` that has `function(line, *extra)` in place of each line."""
    source = np.ravel(a) if axis is None else np.asarray(a)
    along = normalized(0 if axis is None else axis, source)
    if source.ndim == 1:
        return function(source, *extra)
    result = np.empty(source.shape, dtype)
    for line, target in zip(lines(source, along), lines(result, along)):
        target[:] = function(line, *extra)
    return result


def _check_kth(kth: Any, length: int) -> None:
    for k in np.asarray(kth).flat:
        if length > 0 and not -length <= k < length:
            raise ValueError(f"kth(={k}) out of bounds ({length})")


@implements(method="partition")
def partition_in_place(a: Any, kth: Any, axis: int = -1) -> None:
    _check_kth(kth, a.shape[axis])
    sort_in_place(a, axis)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    _check_kth(kth, np.size(a) if axis is None else np.shape(a)[axis])
    return sort(a, axis)


@implements(np.argpartition, method="argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    _check_kth(kth, np.size(a) if axis is None else np.shape(a)[axis])
    return argsort(a, axis)


@implements(np.unique)
def unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    flat = np.ravel(ar)
    order: Any = argsort(flat) if return_index or return_inverse else None
    ordered = sort(flat) if order is None else flat[order]
    values = np.empty(len(flat), flat.dtype)
    starts, inverse = np.empty(len(flat), np.int64), np.empty(len(flat), np.int64)
    count = 0
    for i in range(len(flat)):
        previous, x = ordered[max(i - 1, 0)], ordered[i]
        if i == 0 or (precedes(previous, x) and not np.isnan(previous)):
            values[count] = x
            if return_index or return_counts:
                starts[count] = i
            count += 1
        if return_inverse:
            inverse[order[i]] = count - 1
    extras: tuple[Any, ...] = (order[starts[:count]],) if return_index else ()
    extras += (inverse.reshape(np.shape(ar)),) if return_inverse else ()
    extras += (_run_lengths(starts[:count], len(flat)),) if return_counts else ()
    return (values[:count], *extras) if extras else values[:count]


def _run_lengths(starts: Any, end: int) -> Any:
    lengths = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        lengths[i] = (starts[i + 1] if i + 1 < len(starts) else end) - starts[i]
    return lengths
