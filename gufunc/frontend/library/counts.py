"""Histograms. Each is a group-by, which lanes can share."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend import arrays, scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.axes import flag_of
from gufunc.frontend.library.checks import checking, require_equal, require_integer, unsupported
from gufunc.frontend.library.dtypes import accumulating, floating
from gufunc.frontend.library.registry import implements, intrinsic
from gufunc.frontend.values import Array, Scalar


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    labels = np.asarray(x)
    if labels.ndim != 1 or labels.dtype.kind not in "biu":
        unsupported("`np.bincount` takes a vector of integers")
    require_integer(minlength, "`minlength`")
    if minlength < 0:
        raise ValueError("'minlength' must not be negative")
    if weights is not None:
        if np.ndim(weights) != 1 or np.iscomplexobj(weights):
            unsupported("the weights of `np.bincount` must be a vector of real numbers")
        require_equal(len(weights), len(labels), "the weights and the list differ in length")
    if labels.dtype.kind == "i" or labels.itemsize == 8:
        if np.any(labels.astype(np.int64) < 0):
            raise ValueError("'list' argument must have no negative elements")
    needed = np.int64(labels.max(initial=0)) + int(len(labels) > 0)
    if labels.itemsize == 8 and needed < 0:
        raise ValueError("array is too big")
    counts = np.zeros(max(int(needed), int(np.int64(minlength)), 0), np.int64 if weights is None else np.float64)
    for i in range(len(labels)):
        counts[np.int64(labels[i])] += 1 if weights is None else np.float64(weights[i])
    return counts


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> tuple[Any, Any]:
    if isinstance(bins, str) or np.ndim(bins) > 1:
        unsupported("`bins` must be a count or a vector of edges in a kernel")
    if np.iscomplexobj(a) or np.iscomplexobj(bins):
        unsupported("`np.histogram` takes only real numbers")
    if weights is not None:
        if np.ndim(weights) != np.ndim(a):
            unsupported("the weights must have the shape of the values")
        for given, wanted in zip(np.shape(weights), np.shape(a)):
            require_equal(given, wanted, "the weights and the values differ in shape")
    values = np.ravel(a)
    if np.ndim(bins) == 0:
        edges = _even_edges(values.astype(np.uint8) if values.dtype.kind == "b" else values, bins, range)
        counts = _tally(values, weights, edges, edges.dtype, _even_bin)
    else:
        edges = np.asarray(bins)
        if not _is_known_to_be_sorted(edges) and np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        counts = _tally(values, weights, edges, np.result_type(values, edges), _searched_bin)
    if density is not None and flag_of(density):
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges


@intrinsic()
def _is_known_to_be_sorted(code: Emitter, edges: Array) -> Scalar:
    known = arrays.constant_elements(code, edges)
    return scalars.number(known is not None and not any(known[:-1] > known[1:]))


def _even_edges(values: Any, count: int, limits: Any) -> Any:
    require_integer(count, "a number of bins")
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is None:
        first, last = (values.min(), values.max()) if len(values) else (values.dtype.type(0), values.dtype.type(1))
    else:
        first, last = limits
        if first > last:
            raise ValueError("max must be larger than min in range parameter.")
    if not (np.isfinite(first) and np.isfinite(last)):
        raise ValueError(f"the range of the histogram, [{first}, {last}], is not finite")
    inexact, margin = floating(np.result_type(first, last, 1.0)).type, 0.5 if first == last else 0.0
    ends = inexact(inexact(first) - inexact(margin)), inexact(inexact(last) + inexact(margin))
    dtype = floating(np.result_type(first, last, values))
    if not (np.isfinite(inexact(ends[1] - ends[0])) and np.isfinite(dtype.type(max(-ends[0], ends[1])))):
        raise ValueError(f"the range of the histogram, [{first}, {last}], is too wide for the type of its edges")
    edges = np.linspace(*ends, max(int(np.int64(count)), 1) + 1).astype(dtype)
    if (limits is None or checking()) and not np.all(edges[:-1] < edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges


def _even_bin(x: Any, edges: Any, count: int) -> int:
    """Rounding may put the quotient in the next bin, so the edges have the last word."""
    first, last = np.float64(edges[0]), np.float64(edges[count])
    guess = min(max(int((x - first) / (last - first) * count), 0), count - 1)
    return guess - int(x < edges[guess]) + int(x >= edges[guess + 1])


def _searched_bin(x: Any, edges: Any, count: int) -> int:
    return np.searchsorted(edges, x, "right") - 1


def _tally(values: Any, weights: Any, edges: Any, common: Any, find: Any) -> Any:
    """Every bin holds its lower edge, and the last its upper one too."""
    count = max(len(edges) - 1, 0)
    terms = None if weights is None else np.ravel(weights)
    counts = np.zeros(count, np.int64 if terms is None else accumulating(terms.dtype))
    if count > 0:
        first, last = common.type(edges[0]), common.type(edges[count])
        for i in range(len(values)):
            x = common.type(values[i])
            if first <= x <= last:
                counts[max(min(find(x, edges, count), count - 1), 0)] += 1 if terms is None else terms[i]
    return counts if terms is None else counts.astype(terms.dtype)
